TEST_PACKAGES += strace gcc-multilib util-linux
BENCH_PACKAGES += strace ltrace
