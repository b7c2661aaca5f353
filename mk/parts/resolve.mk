NEEDED_HEADERS += gelf.h:libelf-dev elfutils/libdw.h:libdw-dev capstone/capstone.h:libcapstone-dev \
	libiberty/demangle.h:libiberty-dev libdeflate.h:libdeflate-dev zlib.h:zlib1g-dev \
	zstd.h:libzstd-dev lzma.h:liblzma-dev
OPTIONAL_HEADERS += elfutils/debuginfod.h:libdebuginfod-dev
LIBRARIES += -ldw -lelf -lcapstone -liberty -ldeflate -lz -lzstd -llzma
TEST_PACKAGES += lld
TEST_ALL_PACKAGES += llvm dwz xz-utils gcc-multilib musl-tools rustc golang-go debuginfod \
	libc6-dbg
BENCH_PACKAGES += llvm python3.11-dbg libstdc++6-12-dbg libc6-dbg
