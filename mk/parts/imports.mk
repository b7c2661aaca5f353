# The tools whose profiles psample-report reads, and the Firefox Profiler, whose format it writes.
TEST_ALL_PACKAGES += linux-perf golang-go nodejs

# Its makers' command-line build, which holds the same loader as the web page.
FIREFOX_PROFILER_VERSION := 0.10.0
FIREFOX_PROFILER := build/firefox-profiler/profiler-cli.js
$(BUILD)/tests/integration/test_firefox_export: | $(FIREFOX_PROFILER)
$(FIREFOX_PROFILER):
	@mkdir -p $(@D)
	cd $(@D) && npm pack --silent --ignore-scripts \
		@firefox-devtools/profiler-cli@$(FIREFOX_PROFILER_VERSION) >/dev/null
	tar -xzf $(@D)/*-$(FIREFOX_PROFILER_VERSION).tgz -C $(@D) --strip-components 1 package/package.json
	tar -xmzf $(@D)/*-$(FIREFOX_PROFILER_VERSION).tgz -C $(@D) --strip-components 2 package/dist
