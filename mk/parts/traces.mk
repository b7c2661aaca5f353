# libbabeltrace2 is loaded when a trace is read, so it is not among the LIBRARIES.
# CPPFLAGS=-DWITHOUT_BABELTRACE builds as if its headers were absent.
OPTIONAL_HEADERS += babeltrace2/babeltrace.h:libbabeltrace2-dev
TEST_PACKAGES += strace xz-utils libjson-c-dev
TEST_LIBRARIES += -ljson-c
BENCH_PACKAGES += babeltrace2 python3-bt2
LINT_PACKAGES += mypy
EXTRA_LINT += lint-trace-fixtures

# bt2 has no type annotations.
.PHONY: lint-trace-fixtures
lint-trace-fixtures:
	mypy --strict --ignore-missing-imports --allow-subclassing-any --disable-error-code call-arg \
		--cache-dir $(BUILD)/mypy fixtures/ctf/write_trace.py
	shellcheck fixtures/strace/record
