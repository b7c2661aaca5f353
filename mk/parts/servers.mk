TEST_ALL_PACKAGES += libsqlite3-dev mariadb-server-core mariadb-client-core nginx curl
LINT_PACKAGES += libsqlite3-dev
