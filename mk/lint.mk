CHECKED_FOLDERS := base format resolve sampler report tests fixtures packaging
FORMATTED := $(sort $(shell find $(CHECKED_FOLDERS) -name '*.[ch]' -o -name '*.cc' 2>/dev/null))
# LINT_FILES=... limits clang-tidy and the compiler's warnings to some files.
LINT_FILES ?= $(filter %.c %.cc,$(FORMATTED))
LINT_STAMPS := $(patsubst %,$(BUILD)/lint/%.ok,$(LINT_FILES))

.PHONY: lint run-lint lint-code format
lint: deps-lint
	@$(MAKE) --keep-going --output-sync run-lint

run-lint: lint-code $(EXTRA_LINT)
	clang-format --dry-run --Werror $$(find $(CHECKED_FOLDERS) -name '*.[ch]' -o -name '*.cc')
	scripts/check-layers
	shellcheck .ci/run $$(grep -rlE '^#!.*sh$$' scripts tests)
	mandoc -T lint -W warning man/*.[0-9]

lint-code: $(LINT_STAMPS)

# Fixtures stand for other people's programs, so they get the common warnings only.
FIXTURE_LINT_FLAGS := -D_GNU_SOURCE -Wall -Wextra
$(BUILD)/lint/fixtures/%.ok: PROJECT_FLAGS = $(FIXTURE_LINT_FLAGS)
$(BUILD)/lint/fixtures/%.cc.ok: PROJECT_FLAGS = -std=c++17 $(FIXTURE_LINT_FLAGS)

# What only an aarch64 host compiles is checked as for one.
LINT_PACKAGES += libc6-dev-arm64-cross
AARCH64_TARGET := --target=aarch64-linux-gnu -isystem /usr/aarch64-linux-gnu/include
AARCH64_HOST_LINT := $(BUILD)/lint/sampler/engine/host/aarch64_%.ok
AARCH64_FIXTURE_LINT := $(BUILD)/lint/fixtures/programs/bare_holders.cc.ok
$(AARCH64_HOST_LINT): private override CC = clang
$(AARCH64_HOST_LINT): private FEATURES += $(AARCH64_TARGET)
$(AARCH64_FIXTURE_LINT): private override CC = clang
$(AARCH64_FIXTURE_LINT): private FIXTURE_LINT_FLAGS += $(AARCH64_TARGET)

$(BUILD)/lint/%.ok: % .clang-tidy | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(QUIET)$(CC) $(PROJECT_FLAGS) -Werror -fsyntax-only -MMD -MP -MT $@ -MF $@.d $<
	$(QUIET)clang-tidy --quiet $< -- $(PROJECT_FLAGS) >$@.log 2>&1 || { cat $@.log; false; }
	@touch $@

format:
	@clang-format -i $(FORMATTED)

-include $(shell find $(BUILD)/lint -name '*.d' 2>/dev/null)
