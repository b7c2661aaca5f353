# What the benchmark of locks compares psample with.
$(BUILD)/tests/bench/bench_locks: | $(BUILD)/psample-without-locks
$(BUILD)/psample-without-locks: $(call objects_of,sampler/cli/main.c tests/bench/without_locks.c) $(LIBRARY)
	$(QUIET)$(LINK) $^ $(LIBRARIES) -o $@
