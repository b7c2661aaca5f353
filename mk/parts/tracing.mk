TEST_PACKAGES += strace gcc-multilib util-linux
BENCH_PACKAGES += strace ltrace linux-perf redis-server redis-tools iproute2

# The kernel's side of --syscalls. One object serves every processor, and psample embeds it. libbpf
# is linked in, so that a host needs nothing more to take a dump.
NEEDED_HEADERS += bpf/libbpf.h:libbpf-dev
BUILD_PACKAGES += clang
LIBRARIES += -l:libbpf.a -lelf -lz
BPF_CC ?= clang
BPF_SOURCE := sampler/engine/trace/tracepoints/kernel/program.c
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu $(filter-out -Wmissing-prototypes,$(WARNINGS))
SOURCES := $(filter-out $(BPF_SOURCE),$(SOURCES))
GENERATED_HEADERS += $(BUILD)/generated/trace_program.inc

# -g gives the BTF. The DWARF that comes with it is not needed, but only LLVM can strip it.
$(BUILD)/obj/trace_program.bpf.o: $(BPF_SOURCE) | $(BUILD)/.libraries-found
	@command -v $(BPF_CC) >/dev/null || \
		{ echo "$(BPF_CC) is missing: run 'make deps', or install clang" >&2; false; }
	@mkdir -p $(@D)
	$(QUIET)$(BPF_CC) $(BPF_FLAGS) -O2 -g -fdebug-prefix-map=$(CURDIR)=. -MMD -MP -c $< -o $@

$(BUILD)/generated/trace_program.inc: $(BUILD)/obj/trace_program.bpf.o
	@mkdir -p $(@D)
	$(QUIET)od -An -v -tu1 $< | sed 's/ *\([0-9][0-9]*\)/\1,/g' >$@

$(BUILD)/lint/$(BPF_SOURCE).ok: private override CC = $(BPF_CC)
$(BUILD)/lint/$(BPF_SOURCE).ok: private PROJECT_FLAGS = $(BPF_FLAGS)
