NEEDED_HEADERS += zlib.h:zlib1g-dev zstd.h:libzstd-dev
LIBRARIES += -lz -lzstd
TEST_PACKAGES += gzip zstd util-linux
BENCH_PACKAGES += linux-perf
BENCH_PACKAGES += iproute2
