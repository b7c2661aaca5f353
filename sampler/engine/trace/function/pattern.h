/* The argument of --func: [MODULE:]NAME, each of which may be a glob. */
#pragma once

#include <stdbool.h>

struct function_pattern {
    const char *text; /* as given */
    char *module;     /* NULL for any */
    const char *name;
    bool module_seen, matched;
    char *obstacle; /* why a function with that name cannot be traced, or NULL */
};

/* The names by which one symbol goes. */
struct function_names {
    const char *symbol;
    char *base;         /* without the suffix of a compiler's clone */
    char *brief, *full; /* the base demangled; NULL when it is not mangled */
    bool is_cold;       /* the rarely run part of a function, reached by a jump */
    bool is_part;       /* split from a function, which calls it */
};

/* Borrows the text. */
void function_pattern_init(struct function_pattern *pattern, const char *text);
void function_pattern_deinit(struct function_pattern *pattern);
/* "libc" and "libc.so" stand for libc.so.6 too. */
bool function_pattern_takes_module(const struct function_pattern *pattern, const char *path);
bool function_pattern_takes_name(const struct function_pattern *pattern, const char *name);
bool function_pattern_takes(const struct function_pattern *pattern,
                            const struct function_names *names);

/* Borrows the symbol. */
void function_names_init(struct function_names *names, const char *symbol);
void function_names_deinit(struct function_names *names);
/* A new string: the name in records. Clones share it; a part keeps its suffix, or a call that goes
 * through both would count twice. */
char *function_names_shown(const struct function_names *names);
