/* The C library's own locks, which people know by what they guard. */
#pragma once

#include "report/model/profile.h"

struct library_lock {
    const char *name;          /* "the dynamic loader's lock" */
    const char *symbol;        /* a glob for the object's name; may be NULL */
    const char *functions[10]; /* globs for those that take it, less any leading underscores */
};

/* The one that the thread waits for, or NULL. `object` may be NULL. */
const struct library_lock *library_lock_find(const struct profile *profile, uint32_t stack,
                                             const char *object);
/* If a signal handler on stack `id` interrupted code that takes the same lock: the function that
 * the handler has called. Otherwise NULL. */
const char *library_lock_reentry(const struct library_lock *lock, const struct profile *profile,
                                 uint32_t id);
