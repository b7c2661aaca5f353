TEST_PACKAGES += procps util-linux bsdutils
BENCH_PACKAGES += linux-perf redis-server redis-tools sqlite3 postgresql
