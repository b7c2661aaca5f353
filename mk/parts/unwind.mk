NEEDED_HEADERS += libunwind-ptrace.h:libunwind-dev
LIBRARIES += -lunwind-ptrace -lunwind-generic -lunwind -llzma
TEST_PACKAGES += lld gcc-multilib musl-tools
TEST_ALL_PACKAGES += golang-go rustc nodejs python3 redis-server nginx postgresql
