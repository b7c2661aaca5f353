# Python, Go and Java on aarch64, in a guest of their own. The host builds the programs for it.
RUNTIMES_GUEST := $(GUESTS)/arm64-runtimes
RUNTIMES_TEST := $(BUILD)/tests/aarch64/test_runtimes
GIVEN := $(BUILD)/given
GO_FOR_GUEST = GOARCH=arm64 GOCACHE=$(abspath build/go-cache) go build

.PHONY: test-aarch64-runtimes runtimes-programs run-runtimes-test
ifneq ($(findstring $(or $(ONLY),test_),test_runtimes),)
test-aarch64: test-aarch64-runtimes
endif

test-aarch64-runtimes: deps $(RUNTIMES_GUEST)/image
	@scripts/install-packages golang-go default-jdk-headless
	@$(MAKE) CROSS=aarch64 run-runtimes-test

runtimes-programs: all $(RUNTIMES_TEST) $(addprefix $(GIVEN)/,goroutines go_ladder go_switches classes)

run-runtimes-test: runtimes-programs
	@tests/guest/run -c 'GIVEN_FIXTURES=$(abspath $(GIVEN)) $(RUNTIMES_TEST)' \
		$(RUNTIMES_GUEST) $(BUILD) $(RUNTIMES_TEST) $(GIVEN)

$(GIVEN)/goroutines: fixtures/corpus/goroutines.go
	$(QUIET)CGO_ENABLED=0 $(GO_FOR_GUEST) -ldflags='-s -w' -o $@ $<

$(GIVEN)/go_%: fixtures/programs/go_%.go | $(BUILD)/.libraries-found
	$(QUIET)CGO_ENABLED=1 CC='$(CROSS_TOOL) gcc' $(GO_FOR_GUEST) -ldflags=-w -o $@ $<

$(GIVEN)/classes: fixtures/corpus/Hangs.java fixtures/programs/Work.java fixtures/programs/Ladder.java
	$(QUIET)mkdir -p $@ && javac -g -Xlint:-options --release 8 -d $@ $^ && touch $@

$(RUNTIMES_GUEST)/root/.unpacked:
	@scripts/unpack-packages arm64 $(@D) $(sort $(GUEST_PACKAGES)) python3 default-jre-headless
	@touch $@

$(RUNTIMES_GUEST)/kernel/.unpacked:
	@scripts/unpack-packages arm64 $(@D) linux-image-arm64
	@touch $@
