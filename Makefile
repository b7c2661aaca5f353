# Each part of the project adds its libraries, packages and rules in a file under mk/.
GUESTS ?= $(abspath build/guests)
export GUESTS
# CROSS=aarch64 builds for that machine.
ifeq ($(CROSS),aarch64)
BUILD ?= build/aarch64
CROSS_TOOL := $(abspath scripts/aarch64-tool)
override CC := $(filter ccache,$(CC)) $(CROSS_TOOL) gcc
override AR := $(CROSS_TOOL) ar
else ifneq ($(CROSS),)
$(error CROSS can only be aarch64)
endif
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(JOBS)
endif
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wundef -Wwrite-strings -Wpointer-arith -Wconversion
PROJECT_FLAGS = -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)/generated -pthread $(WARNINGS) $(FEATURES)
COMPILE = $(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(CFLAGS) $(VARIANT_FLAGS) -MMD -MP
LINK = $(CC) -pthread $(CFLAGS) $(VARIANT_FLAGS) -Wl,--as-needed $(LDFLAGS)
QUIET := $(if $(V),,@)

sources_in = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

MAINS := $(wildcard sampler/cli/main.c report/cli/main.c resolve/main.c)
SOURCES := $(call sources_in,base format resolve sampler report)
LIBRARY := $(BUILD)/libpsample.a
PROGRAMS := $(addprefix $(BUILD)/,psample psample-report psample-resolve)

include $(sort $(wildcard mk/parts/*.mk))
include mk/deps.mk mk/test.mk mk/fuzz.mk mk/lint.mk mk/install.mk mk/demo.mk mk/guest.mk

.PHONY: all clean
all: $(PROGRAMS) $(LIBRARY)

$(BUILD)/obj/%.o: %.c | $(BUILD)/.libraries-found $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(QUIET)$(COMPILE) -c $< -o $@

# The list is a prerequisite so that the library loses the object of a removed source.
LIBRARY_OBJECTS := $(call objects_of,$(filter-out $(MAINS),$(SOURCES))) $(GENERATED_OBJECTS)
$(BUILD)/objects.list: FORCE
	@mkdir -p $(@D)
	@echo $(LIBRARY_OBJECTS) | cmp -s - $@ || echo $(LIBRARY_OBJECTS) >$@
FORCE:

$(LIBRARY): $(LIBRARY_OBJECTS) $(BUILD)/objects.list
	$(QUIET)rm -f $@ && $(AR) qcsT $@ $(LIBRARY_OBJECTS)

$(BUILD)/psample: $(BUILD)/obj/sampler/cli/main.o $(LIBRARY)
	$(QUIET)$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/psample-report: $(BUILD)/obj/report/cli/main.o $(LIBRARY)
	$(QUIET)$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/psample-resolve: $(BUILD)/obj/resolve/main.o $(LIBRARY)
	$(QUIET)$(LINK) $^ $(LIBRARIES) -o $@

clean:
	rm -rf $(BUILD)

.SECONDARY:
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
