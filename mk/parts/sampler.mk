TEST_PACKAGES += procps util-linux bsdutils
BENCH_PACKAGES += linux-perf
