# Installing, and the three things to hand out: a source archive, a .deb and a static psample.
VERSION := $(shell sed -n 's/.*PSAMPLE_VERSION "\(.*\)"/\1/p' base/version.h)
NAMES := $(notdir $(PROGRAMS))
COMPLETIONS := $(NAMES:%=$(BUILD)/completions/%) $(NAMES:%=$(BUILD)/completions/_%)
DOCUMENTS := $(wildcard README.md docs/*.md)
# Where dist, deb and static leave their results.
OUT ?= $(BUILD)

BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/psample
BASH_COMPLETION_DIR ?= $(PREFIX)/share/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(PREFIX)/share/zsh/site-functions

DEB_PACKAGES := dpkg-dev binutils xz-utils
STATIC_PACKAGES := libbz2-dev
TEST_PACKAGES += mandoc
TEST_ALL_PACKAGES += $(DEB_PACKAGES) $(STATIC_PACKAGES) git zsh lintian busybox-static musl-tools
EXTRA_LINT += lint-packaging

.PHONY: install uninstall dist deb static test-fresh lint-packaging

# Completions are made from each program's --help, so from programs that run here.
ifdef CROSS
HOST_BUILD ?= build
.PHONY: host-programs
$(NAMES:%=$(HOST_BUILD)/%): host-programs ;
host-programs:
	@$(MAKE) CROSS= BUILD='$(HOST_BUILD)' all
else
HOST_BUILD := $(BUILD)
endif

$(BUILD)/completions/_%: $(HOST_BUILD)/% packaging/make-completion
	@mkdir -p $(@D)
	$(QUIET)packaging/make-completion zsh $< >$@

$(BUILD)/completions/%: $(HOST_BUILD)/% packaging/make-completion
	@mkdir -p $(@D)
	$(QUIET)packaging/make-completion bash $< >$@

# Calls $(1) with a mode, a directory and the files that go there.
define for_each_installed
$(call $(1),755,$(BINDIR),$(PROGRAMS))
$(call $(1),644,$(MANDIR)/man1,$(wildcard man/*.1))
$(call $(1),644,$(MANDIR)/man5,$(wildcard man/*.5))
$(call $(1),644,$(BASH_COMPLETION_DIR),$(NAMES:%=$(BUILD)/completions/%))
$(call $(1),644,$(ZSH_COMPLETION_DIR),$(NAMES:%=$(BUILD)/completions/_%))
$(call $(1),644,$(DOCDIR),$(filter-out docs/%,$(DOCUMENTS)))
$(call $(1),644,$(DOCDIR)/docs,$(filter docs/%,$(DOCUMENTS)))
endef
install_files = $(if $(3),install -D -m $(1) -t '$(DESTDIR)$(2)' $(3))
remove_files = rm -f $(foreach file,$(notdir $(3)),'$(DESTDIR)$(2)/$(file)')

install: all $(COMPLETIONS)
	$(call for_each_installed,install_files)

uninstall:
	$(call for_each_installed,remove_files)
	@rmdir '$(DESTDIR)$(DOCDIR)/docs' '$(DESTDIR)$(DOCDIR)' 2>/dev/null || true

dist:
	@packaging/make-dist $(VERSION) '$(OUT)'

deb: all $(COMPLETIONS)
	@scripts/install-packages $(DEB_PACKAGES)
	@MAKE='$(MAKE)' packaging/make-deb $(VERSION) '$(OUT)' $(if $(CROSS),'$(GUESTS)/arm64/root')

# An archive that is searched last, so it is used only where elfutils lacks these functions.
ELFUTILS_SEARCH := $(BUILD)/libelfutils_search.a
$(ELFUTILS_SEARCH): $(call objects_of,packaging/elfutils_search.c)
	$(QUIET)rm -f $@ && $(AR) qcsT $@ $^

static: $(BUILD)/obj/sampler/cli/main.o $(LIBRARY) | $(ELFUTILS_SEARCH)
	@scripts/install-packages $(STATIC_PACKAGES)
	@mkdir -p '$(OUT)/static'
	$(QUIET)$(LINK) -static -s $^ -Wl,--start-group $(LIBRARIES) -lbz2 -Wl,--end-group \
		$(ELFUTILS_SEARCH) -o '$(OUT)/static/psample'
	@echo '$(OUT)/static/psample'

# Debian 12 and 13. SUITE=trixie picks one.
SUITE ?= bookworm trixie
FRESH_GOALS ?= demo test deb
test-fresh:
	@scripts/install-packages debootstrap git
	@for suite in $(SUITE); do packaging/test-fresh $$suite $(FRESH_GOALS) || exit; done

lint-packaging:
	shellcheck $$(grep -lE '^#!.*sh$$' packaging/*)
