TEST_LIBRARIES += -ljson-c
TEST_PACKAGES += libjson-c-dev g++ gcc-multilib musl-tools util-linux libc6-dbg
TEST_ALL_PACKAGES += tmux redis-server redis-tools python3 nodejs rustc postgresql
BENCH_PACKAGES += elfutils gdb
