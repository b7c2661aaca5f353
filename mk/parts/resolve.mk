NEEDED_HEADERS += gelf.h:libelf-dev elfutils/libdw.h:libdw-dev capstone/capstone.h:libcapstone-dev \
	libiberty/demangle.h:libiberty-dev zlib.h:zlib1g-dev zstd.h:libzstd-dev lzma.h:liblzma-dev
OPTIONAL_HEADERS += elfutils/debuginfod.h:libdebuginfod-dev
LIBRARIES += -ldw -lelf -lcapstone -liberty -lz -lzstd -llzma
