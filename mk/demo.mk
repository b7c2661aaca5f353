.PHONY: demo run-demo
demo: deps
	@$(MAKE) run-demo

run-demo: $(PROGRAMS) $(BUILD)/demo/bank
	@scripts/demo $(BUILD)

$(BUILD)/demo/bank: fixtures/programs/bank.c fixtures/programs/fixture.h
	@mkdir -p $(@D)
	$(QUIET)$(CC) -O2 -g -D_GNU_SOURCE -pthread $< -o $@
