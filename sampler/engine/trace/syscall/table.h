/* The rows' types and the user's list, compiled for lookup by number. */
#pragma once

#include "base/error.h"
#include "sampler/common/syscall_row.h"
#include "sampler/engine/trace/syscall/arguments.h"

struct syscall_argument {
    const struct argument_type *type; /* NULL for a constant set */
    const struct constant_set *constants;
};

struct syscall_kind {
    const char *name; /* NULL for an unknown number */
    const struct syscall_row *row;
    bool wanted;
    unsigned argument_count;
    struct syscall_argument arguments[SYSCALL_ARGUMENT_COUNT];
    const struct argument_type *result; /* NULL for a plain number */
};

struct syscall_table;

/* `list` is names and %classes with commas between, or "!" and those to leave out; NULL for all. */
MUST_CHECK struct error *syscall_table_create(const char *list, struct syscall_table **table);
void syscall_table_destroy(struct syscall_table *table);
DEFINE_DESTROY(syscall_table)

/* Never NULL. */
const struct syscall_kind *syscall_table_find(const struct syscall_table *table,
                                              enum machine machine, int64_t number);

static inline bool syscall_kind_is(const struct syscall_kind *kind, const char *name)
{
    return kind->name && strcmp(kind->name, name) == 0;
}
