TEST_ALL_PACKAGES += libsqlite3-dev mariadb-server-core mariadb-client-core
LINT_PACKAGES += libsqlite3-dev
