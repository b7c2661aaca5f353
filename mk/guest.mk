# The live tests under Debian's own kernels, in QEMU. See docs/aarch64.md.
GUEST_HOST_PACKAGES := qemu-system-arm qemu-system-x86 cpio kmod e2fsprogs
GUEST_PACKAGES := $(filter-out gcc protobuf-c-compiler,$(BUILD_PACKAGES)) $(STATIC_PACKAGES) \
	libcmocka-dev libjson-c-dev base-files busybox-static bash dash coreutils diffutils findutils \
	grep sed gzip zstd util-linux mount bsdutils procps libc-bin binutils elfutils gdb-minimal strace \
	musl-dev
GUEST_PACKAGES_amd64 := libc6-dbg libc6-i386 lib32gcc-s1
GUEST_PACKAGES_arm64 := libc6-dbg
GUEST_TOOL_arm64 := scripts/aarch64-tool $()
GUEST_TESTS = $(call selected,$(call tests_in,tests/live))
YAMA ?= 0 1

.PHONY: test-aarch64 test-kernel guest-programs run-guest-tests
# All run with pages of 16 KiB, which are quicker to emulate. Those that depend most on the kernel
# run again on an older one, with pages of 4 KiB and signed return addresses.
SIGNING_CPU := max,sve=off,sme=off,pauth-impdef=on
SIGNING_TESTS := test_unwind_steps test_hidden_interrupts test_hang_dump test_core_files
test-aarch64: export GUEST_JOBS ?= 2
test-aarch64: deps $(GUESTS)/arm64/image $(GUESTS)/arm64-16k/image
	@$(MAKE) CROSS=aarch64 GUEST=arm64-16k run-guest-tests
ifneq ($(call selected,$(SIGNING_TESTS)),)
	@GUEST_CPU=$(SIGNING_CPU) $(MAKE) CROSS=aarch64 GUEST=arm64 run-guest-tests \
		GUEST_TESTS='$$(addprefix $$(BUILD)/tests/live/,$(call selected,$(SIGNING_TESTS)))'
endif

test-kernel: deps $(GUESTS)/amd64/image
	@status=0; for scope in $(YAMA); do \
		$(MAKE) GUEST=amd64 GUEST_OPTIONS="-u -y $$scope" run-guest-tests || status=1; \
	done; exit $$status

guest-programs: $(PROGRAMS) $(GUEST_TESTS)

run-guest-tests: guest-programs
	@tests/guest/run $(GUEST_OPTIONS) $(GUESTS)/$(GUEST) $(BUILD) $(GUEST_TESTS)

$(GUESTS)/%/root/.unpacked:
	@scripts/unpack-packages $* $(@D) $(sort $(GUEST_PACKAGES) $(GUEST_PACKAGES_$*))
	@# The C library's own names are enough, and its DWARF would take seconds to inflate.
	@find $(@D)/usr/lib -name '*.debug' -exec $(GUEST_TOOL_$*)strip --strip-debug {} +
	@touch $@

$(GUESTS)/%/kernel/.unpacked:
	@scripts/unpack-packages $* $(@D) linux-image-$*
	@touch $@

$(GUESTS)/arm64-16k/root/.unpacked: | $(GUESTS)/arm64/root/.unpacked
	@mkdir -p $(GUESTS)/arm64-16k && ln -sfn ../arm64/root $(@D)

# Debian 12 has it only for its newer kernel.
$(GUESTS)/arm64-16k/kernel/.unpacked:
	@scripts/unpack-packages arm64 $(@D) \
		linux-image-$(if $(shell grep -x VERSION_CODENAME=bookworm /etc/os-release),6.12-)arm64-16k
	@touch $@

$(GUESTS)/%/image: $(GUESTS)/%/root/.unpacked $(GUESTS)/%/kernel/.unpacked tests/guest/make-image \
		tests/guest/init
	@scripts/install-packages $(GUEST_HOST_PACKAGES)
	@tests/guest/make-image $(@D)

$(GUESTS)/arm64/root/.unpacked: | $(GUESTS)/cross/.unpacked

# Debian's cross compilers conflict with gcc-multilib, so they are unpacked and not installed.
$(GUESTS)/cross/.unpacked:
	@scripts/unpack-packages host $(@D) gcc-aarch64-linux-gnu g++-aarch64-linux-gnu
	@touch $@

ifeq ($(CROSS),aarch64)
$(BUILD)/.libraries-found: | $(GUESTS)/cross/.unpacked $(GUESTS)/arm64/root/.unpacked
endif

ifeq ($(shell uname -m),aarch64)
TEST_PACKAGES := $(filter-out gcc-multilib,$(TEST_PACKAGES))
TEST_ALL_PACKAGES := $(filter-out gcc-multilib,$(TEST_ALL_PACKAGES))
endif
