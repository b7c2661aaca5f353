# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target, seeded from tests/fuzz/seeds/NAME/.
# ONLY selects among them, and each runs for FUZZ_SECONDS.
FUZZ_SECONDS ?= 600
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*$(ONLY)*.c))
FUZZING := BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' \
	VARIANT_FLAGS='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'

.PHONY: fuzz run-fuzzers
fuzz: deps
	@scripts/install-packages libclang-rt-dev
	@$(MAKE) $(FUZZING) run-fuzzers

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(LIBRARY)
	$(QUIET)$(LINK) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

run-fuzzers: $(addprefix run-fuzzer-,$(FUZZ_NAMES))

run-fuzzer-%: $(BUILD)/fuzz_%
	@mkdir -p $(BUILD)/corpus/$*
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=20 -close_fd_mask=3 -artifact_prefix=$<- \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$<.log 2>&1 || { tail -60 $<.log; false; }
	@echo "$*: $$(tail -1 $<.log)"
