TEST_PACKAGES += gdb elfutils zstd lld gcc-multilib musl-tools
BENCH_PACKAGES += elfutils gdb
