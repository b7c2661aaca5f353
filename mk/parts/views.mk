# The views that need generated code: pprof's messages, and the files of the HTML page and the SVG.
NEEDED_HEADERS += protobuf-c/protobuf-c.h:libprotobuf-c-dev
BUILD_PACKAGES += protobuf-c-compiler
LIBRARIES += -lprotobuf-c -lm
TEST_ALL_PACKAGES += chromium firefox-esr fonts-dejavu-core golang-go valgrind nodejs node-ajv
BENCH_PACKAGES += chromium fonts-dejavu-core
TEST_PACKAGES += libjson-c-dev bsdutils
TEST_LIBRARIES += -ljson-c
LINT_PACKAGES += nodejs node-typescript node-css-tree

GENERATED := $(BUILD)/generated
GENERATED_HEADERS += $(GENERATED)/pprof.pb-c.h
GENERATED_OBJECTS += $(GENERATED)/pprof.pb-c.o

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: report/view/export/%.proto | $(BUILD)/.libraries-found
	@command -v protoc-c >/dev/null || \
		{ echo "protoc-c is missing: run 'make deps', or install protobuf-c-compiler" >&2; false; }
	@mkdir -p $(@D)
	$(QUIET)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(GENERATED)/pprof.pb-c.o: $(GENERATED)/pprof.pb-c.c
	$(QUIET)$(CC) $(CPPFLAGS) $(CFLAGS) $(VARIANT_FLAGS) -c $< -o $@

# Each .inc is its files joined in this order, as the bytes of a C string. The scripts of the page
# share one scope, and main.js starts them.
WEB := report/view/html/web
PAGE_SCRIPTS := $(WEB)/match.js $(filter-out %/main.js,$(sort $(wildcard $(WEB)/page/*.js))) \
	$(WEB)/page/main.js
PAGE_STYLES := $(addprefix $(WEB)/page/,theme.css layout.css panels.css)
EMBEDDED := $(addprefix $(GENERATED)/web/,page.js.inc page.css.inc page.html.inc svg.js.inc svg.css.inc)
GENERATED_HEADERS += $(EMBEDDED)

$(GENERATED)/web/page.js.inc: $(PAGE_SCRIPTS)
$(GENERATED)/web/page.css.inc: $(PAGE_STYLES)
$(GENERATED)/web/page.html.inc: $(WEB)/page/body.html
$(GENERATED)/web/svg.js.inc: $(WEB)/match.js $(WEB)/svg/flamegraph.js
$(GENERATED)/web/svg.css.inc: $(WEB)/svg/flamegraph.css
$(EMBEDDED):
	@mkdir -p $(@D)
	$(QUIET){ od -An -v -tu1 $^ | sed 's/ *\([0-9][0-9]*\)/\1,/g' && echo 0; } >$@

# Debian's modules are found even by a node that is not Debian's.
export NODE_PATH := $(if $(NODE_PATH),$(NODE_PATH):)/usr/share/nodejs

EXTRA_LINT += lint-web
.PHONY: lint-web
lint-web:
	tsc --project $(WEB)/page
	tsc --project $(WEB)/svg
	tsc --project scripts
	node scripts/check-styles.js $(PAGE_STYLES) $(PAGE_SCRIPTS)
	node scripts/check-styles.js $(WEB)/svg/flamegraph.css

# speedscope's own schema, from its makers' package, against which the export is tested.
# A node that is not Debian's brings its own npm, with which Debian's conflicts.
TEST_ALL_PACKAGES += $(if $(shell command -v npm),,npm)
SPEEDSCOPE_VERSION := 1.25.0
SPEEDSCOPE_SCHEMA := build/speedscope/file-format-schema.json
$(BUILD)/tests/integration/test_export_readers: | $(SPEEDSCOPE_SCHEMA)
$(SPEEDSCOPE_SCHEMA):
	@mkdir -p $(@D)
	cd $(@D) && npm pack --silent --ignore-scripts speedscope@$(SPEEDSCOPE_VERSION) >/dev/null
	tar -xzOf $(@D)/speedscope-$(SPEEDSCOPE_VERSION).tgz package/dist/release/$(@F) >$@
