/* Holds the resolver against what the call_sites fixtures print about themselves. */
#pragma once

#include "resolve/resolver.h"
#include "tests/support/test.h"

/* Runs a shell script that builds ./program. In it $S is fixtures/programs, and
 * `build FIRST_COMPILER SECOND_COMPILER LINKER` builds the two units of call_sites.c. Returns what
 * the program prints. */
char *call_sites_build(const char *script);

enum call_sites_detail {
    EXPECT_FRAMES,    /* every function, file and line */
    EXPECT_LINES,     /* the outermost function, with the innermost line */
    EXPECT_OUTERMOST, /* every frame, but only the last has a sure name */
    EXPECT_SYMBOLS,   /* the outermost function only */
    EXPECT_NOTHING,
};

/* An expected function may be a glob. */
void call_sites_check(struct resolved_module *module, const char *printed,
                      enum call_sites_detail detail);

/* A module that lasts until the next call, or until call_sites_release. NULL settings are the
 * defaults. */
struct resolved_module *call_sites_module(const struct resolver_settings *settings,
                                          struct module_identity identity);
void call_sites_release(void);

/* The build-id that readelf shows. */
char *build_id_of(const char *path);

struct build_variant {
    const char *name, *script;
    enum call_sites_detail detail;
    const char *problem; /* part of the one expected; NULL for none */
};

/* Runs each as a test, and returns the number of failures. */
int call_sites_run_variants(const struct build_variant *variants, size_t count);
