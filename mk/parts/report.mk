BENCH_PACKAGES += mawk
TEST_PACKAGES += bsdutils gzip
