TEST_ALL_PACKAGES += golang-go gdb
BENCH_PACKAGES += golang-go delve
LINT_PACKAGES += golang-go
EXTRA_LINT += lint-go

.PHONY: lint-go
lint-go:
	@test -z "$$(gofmt -l fixtures | tee /dev/stderr)"
