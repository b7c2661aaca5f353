# What each goal needs, as Debian packages. Only the deps goals install anything.
package_of = $(lastword $(subst :, ,$(1)))
BUILD_PACKAGES += gcc libc6-dev \
	$(foreach pair,$(NEEDED_HEADERS) $(OPTIONAL_HEADERS),$(call package_of,$(pair)))
TEST_PACKAGES += libcmocka-dev g++ clang binutils binutils-gold
LINT_PACKAGES += clang-format clang-tidy shellcheck mandoc

.PHONY: deps deps-all deps-lint deps-bench
deps:
	@scripts/install-packages $(sort $(BUILD_PACKAGES) $(TEST_PACKAGES))
deps-all: deps
	@scripts/install-packages $(sort $(TEST_ALL_PACKAGES))
deps-lint: deps
	@scripts/install-packages $(sort $(LINT_PACKAGES))
deps-bench: deps
	@scripts/install-packages $(sort $(BENCH_PACKAGES))

$(BUILD)/.libraries-found:
	@CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/check-headers $(sort $(NEEDED_HEADERS))
	@mkdir -p $(@D) && touch $@
