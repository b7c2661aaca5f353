/* C++ and Rust (legacy and v0) names. */
#pragma once

#include <stdbool.h>

enum demangle_style {
    DEMANGLE_FULL,  /* as addr2line -C prints it: ns::Queue<int>::push(int const&) [clone .cold] */
    DEMANGLE_SHORT, /* no parameters, return type or clone suffix: ns::Queue<int>::push */
};

/* By its start alone. */
bool demangle_is_mangled(const char *name);

/* A new string, or NULL if the name is not mangled. A final @plt is kept. */
char *demangle_name(const char *name, enum demangle_style style);

/* Rewrites a C++ name in place as its author would write it: std::string, and no ABI tags or
 * default allocators. DEMANGLE_SHORT includes this. */
void demangle_simplify(char *name);
