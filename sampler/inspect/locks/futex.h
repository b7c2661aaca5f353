/* Tells which pthread object a futex is part of, from the memory around it and the layouts that the
 * C library's version has. No debug info is needed. What fits none of them stays WAIT_FUTEX. */
#pragma once

#include "sampler/inspect/locks/libc.h"
#include "sampler/inspect/locks/ownerless.h"

/* A thread's futex call. */
struct futex_wait {
    const struct target *target;
    uint64_t address, sp, pc;
    uint32_t expected; /* the value that it sleeps on */
    unsigned command;  /* with no flags */
    bool private, timed;
};

struct futex_object {
    enum wait_kind kind;
    enum wait_access access;
    uint64_t address;
    const char *type; /* "recursive"; NULL for a plain one */
    bool robust, inherits_priority, shared, read_locked;
    bool refused; /* the kernel would not queue the thread, and the address is lost */
    bool unread;  /* it is the C library's, and that is too new */
    pid_t owner;  /* in the owner's pid namespace; 0 when none is recorded */
    struct lock_guesses guesses;
};

void futex_identify(const struct futex_wait *wait, const struct libc_code *libc,
                    struct futex_object *object);
/* Appends what does not change of it: "process-shared recursive". */
void futex_append_type(const struct futex_object *object, struct buffer *type);
bool futex_inherits_priority(uint64_t operation);
/* Whether the call is of the kind that a contended lock makes, in any library or language. */
bool futex_may_be_lock(uint64_t operation, uint32_t expected);

/* A call that takes a lock only if it is free. */
struct lock_try {
    enum {
        TRY_NONE,
        TRY_MUTEX,
        TRY_RWLOCK,
        TRY_WORD,
        TRY_FLOCK,
        TRY_POSIX_LOCK,
        TRY_OFD_LOCK
    } kind;
    enum wait_access access;
    uint64_t address; /* 0, or a descriptor of -1, if it was only in a register that was lost */
    int32_t fd;
    uint64_t first_byte, last_byte;
};

static inline bool lock_try_is_on_file(const struct lock_try *tried)
{
    return tried->kind >= TRY_FLOCK;
}

static inline bool lock_try_is_same(const struct lock_try *left, const struct lock_try *right)
{
    return left->kind == right->kind && left->address == right->address && left->fd == right->fd;
}

/* For one in memory. False if the try would succeed, or if that cannot be told. */
bool lock_try_identify_in(const struct target *target, const struct libc_code *libc,
                          const struct lock_try *tried, struct futex_object *object);
/* The same by the layouts of every version: only to decide what is worth that question. */
bool lock_try_identify(const struct target *target, const struct lock_try *tried,
                       struct futex_object *object);

/* What the libraries share. */
enum { TID_LIMIT = 1 << 22, LOCKED_WITH_WAITERS = 2 };

/* 0 unless the value can be a thread's id. */
static inline pid_t as_tid(uint32_t value)
{
    return value <= TID_LIMIT ? (pid_t)value : 0;
}

static inline bool found_object(struct futex_object *object, enum wait_kind kind, uint64_t address)
{
    object->kind = kind;
    object->address = address;
    return true;
}

/* A sleep for ever on a zero on the stack; see wait/refused.c. */
bool is_refused_mutex(const struct futex_wait *wait, struct futex_object *object);
/* False unless the address is aligned as a pthread object is, and all the bytes are there. */
bool read_lock_object(const struct target *target, uint64_t address, void *out, size_t size);
/* 0 when it cannot be read. */
uint64_t read_pointer(const struct target *target, uint64_t address);
