# Each test_*.c is one cmocka program. unit/ and live/ need only the compilers; integration/ needs
# servers, a browser or other languages; versions/ needs conda-forge.
tests_in = $(patsubst %.c,$(BUILD)/%,$(wildcard $(addsuffix /test_*.c,$(1))))
CORE_TESTS := $(call tests_in,tests/unit tests/live)
# make test leaves these to make test-all. They go first, longest first, so that the rest fill in.
LONG_TESTS := $(addprefix $(BUILD)/tests/,live/test_hung_mount live/test_core_against_live \
	live/test_harmless live/test_hang_partial_view unit/test_limits live/test_fair_samples \
	live/test_hang_alarms)
QUICK_TESTS := $(filter-out $(LONG_TESTS),$(CORE_TESTS))
INTEGRATION_TESTS := $(call tests_in,tests/integration)
VERSION_TESTS := $(call tests_in,tests/versions)
# Each test has a home of its own, but they share what they download.
export PSAMPLE_VERSIONS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/psample-versions
SUPPORT_LIBRARY := $(BUILD)/libsupport.a
SANITIZED := BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g' \
	VARIANT_FLAGS='-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'

.PHONY: test test-all test-versions run-version-tests
.PHONY: test-sanitized test-programs run-core-tests run-integration-tests
.PHONY: run-quick-tests run-long-tests
test: deps
	@$(MAKE) $(if $(ONLY),run-core-tests,run-quick-tests)

test-all: deps-all
	@$(MAKE) run-long-tests
	@$(MAKE) test-sanitized

test-versions: deps-all
	@$(MAKE) run-version-tests

test-sanitized:
	@$(MAKE) $(SANITIZED) run-core-tests

test-programs: $(PROGRAMS) $(CORE_TESTS) $(INTEGRATION_TESTS)

# ONLY=word runs the test programs with that word in their name.
selected = $(foreach test,$(1),$(if $(findstring $(or $(ONLY),test_),$(notdir $(test))),$(test)))

# These judge where a thread spends its time, which other tests' busy threads disturb.
export RUN_ALONE := test_fair_samples|test_hang_alarms
# A test spends much of its time waiting.
TEST_JOBS ?= $(shell echo $$(($(JOBS) * 3 / 2)))

define test_goal
run-$(1)-tests: $$(PROGRAMS) $(call selected,$(2))
	@scripts/run-tests $$(TEST_JOBS) $(call selected,$(2))
endef
$(eval $(call test_goal,quick,$(QUICK_TESTS)))
$(eval $(call test_goal,core,$(LONG_TESTS) $(QUICK_TESTS)))
$(eval $(call test_goal,integration,$(INTEGRATION_TESTS)))
$(eval $(call test_goal,long,$(LONG_TESTS) $(INTEGRATION_TESTS)))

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
