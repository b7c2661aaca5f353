/* Tells which pthread object a futex is part of, from the memory around it. No debug info is
 * needed, since these layouts are part of each C library's ABI. What fits none of them stays
 * WAIT_FUTEX. */
#pragma once

#include "sampler/inspect/wait/call.h"

/* Whose code made the futex call. Only libc's own futexes are known to be pthread objects. */
enum futex_caller {
    CALLER_GLIBC,
    CALLER_MUSL,
    CALLER_STATIC, /* a program with no shared libc */
    CALLER_OTHER,
};

struct futex_object {
    enum wait_kind kind;
    enum wait_access access;
    uint64_t address;
    const char *type; /* "recursive"; NULL for a plain one */
    bool robust, inherits_priority, shared, read_locked;
    bool refused; /* the kernel would not queue the thread, and the address is lost */
    pid_t owner;  /* in the owner's pid namespace; 0 when none is recorded */
};

void futex_identify(const struct wait_call *call, enum futex_caller caller,
                    struct memory_source memory, struct futex_object *object);

/* For finding a refused mutex again: a quick test of its first word, and then a full one. */
static inline bool futex_word_is_contended(uint32_t word)
{
    return word >> 23 == 0x100;
}
bool futex_read_refused(const struct wait_call *call, uint64_t address, struct memory_source memory,
                        struct futex_object *object);
bool futex_inherits_priority(uint64_t operation);

/* Whether the call is of the kind that a contended lock makes, in any library or language. */
bool futex_may_be_lock(const struct wait_call *call);
