# libbabeltrace2 is loaded when a trace is read, so it is not among the LIBRARIES.
# CPPFLAGS=-DWITHOUT_BABELTRACE builds as if its headers were absent.
OPTIONAL_HEADERS += babeltrace2/babeltrace.h:libbabeltrace2-dev
TEST_PACKAGES += strace xz-utils
TEST_ALL_PACKAGES += python3-bt2
BENCH_PACKAGES += babeltrace2 python3-bt2
