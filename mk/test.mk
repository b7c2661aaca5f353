# Each test_*.c is one cmocka program. unit/ and live/ need only the compilers; integration/ needs
# servers, a browser or other languages; versions/ needs conda-forge.
tests_in = $(patsubst %.c,$(BUILD)/%,$(wildcard $(addsuffix /test_*.c,$(1))))
CORE_TESTS := $(call tests_in,tests/unit tests/live)
INTEGRATION_TESTS := $(call tests_in,tests/integration)
VERSION_TESTS := $(call tests_in,tests/versions)
# Each test has a home of its own, but they share what they download.
export PSAMPLE_VERSIONS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/psample-versions
SUPPORT_LIBRARY := $(BUILD)/libsupport.a
SANITIZED := BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g' \
	VARIANT_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'

.PHONY: test test-all test-versions run-version-tests
.PHONY: test-sanitized test-programs run-core-tests run-integration-tests
test: deps
	@$(MAKE) run-core-tests

test-all: deps-all
	@$(MAKE) run-integration-tests
	@$(MAKE) test-sanitized

test-versions: deps-all
	@$(MAKE) run-version-tests

test-sanitized:
	@$(MAKE) $(SANITIZED) run-core-tests

test-programs: $(PROGRAMS) $(CORE_TESTS) $(INTEGRATION_TESTS)

# ONLY=word runs the test programs with that word in their name.
selected = $(foreach test,$(1),$(if $(findstring $(or $(ONLY),test_),$(notdir $(test))),$(test)))

# These judge where a thread spends its time, which other tests' busy threads disturb.
run-core-tests: export RUN_ALONE := test_fair_samples|test_hang_alarms
run-core-tests: $(PROGRAMS) $(call selected,$(CORE_TESTS))
	@scripts/run-tests $(JOBS) $(call selected,$(CORE_TESTS))

run-integration-tests: $(PROGRAMS) $(call selected,$(INTEGRATION_TESTS))
	@scripts/run-tests $(JOBS) $(call selected,$(INTEGRATION_TESTS))

run-version-tests: $(PROGRAMS) $(call selected,$(VERSION_TESTS))
	@TEST_TIME_LIMIT=3600 scripts/run-tests $(JOBS) $(call selected,$(VERSION_TESTS))

$(SUPPORT_LIBRARY): $(call objects_of,$(call sources_in,tests/support))
	$(QUIET)rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(SUPPORT_LIBRARY) $(LIBRARY)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) $^ $(LIBRARIES) $(TEST_LIBRARIES) -lcmocka -lm -o $@

# Benchmarks run one at a time, each beside its peer. ONLY selects among them too.
BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/bench_*$(ONLY)*.c))

.PHONY: bench run-benchmarks
bench: deps-bench
	@$(MAKE) run-benchmarks

run-benchmarks: $(PROGRAMS) $(BENCHMARKS)
	@for benchmark in $(BENCHMARKS); do $$benchmark || exit; done
