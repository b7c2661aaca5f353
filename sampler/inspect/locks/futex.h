/* Tells which pthread object a futex is part of, from the memory around it. No debug info is
 * needed, since these layouts are part of each C library's ABI. What fits none of them stays
 * WAIT_FUTEX. A library has one file here, and one row in the table in futex.c. */
#pragma once

#include "sampler/inspect/locks/ownerless.h"
#include "sampler/target/target.h"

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
    pid_t owner;  /* in the owner's pid namespace; 0 when none is recorded */
    struct lock_guesses guesses;
};

struct lock_library {
    /* By the base name of a mapped file. */
    bool (*has_file)(const char *name);
    /* `object` starts as a plain futex, and is changed only if the result is true. In a static
     * program there is nothing but the layout to say that the caller is this library. */
    bool (*identify)(const struct futex_wait *wait, bool is_static, struct futex_object *object);
};

extern const struct lock_library glibc_locks, musl_locks;

struct address_range {
    uint64_t start, end;
};

/* Only libc's own futexes are known to be pthread objects. A zeroed one is read at first use. */
struct libc_code {
    bool known;
    const struct lock_library *library; /* NULL in a static program */
    ARRAY(struct address_range) ranges;
};

void futex_identify(const struct futex_wait *wait, struct libc_code *libc,
                    struct futex_object *object);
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
bool lock_try_identify(const struct target *target, const struct lock_try *tried,
                       struct futex_object *object);
bool glibc_identify_try(const struct target *target, const struct lock_try *tried,
                        struct futex_object *object);

/* For finding a refused mutex again, which only glibc loses. */
bool glibc_read_refused_mutex(const struct target *target, uint64_t address,
                              struct futex_object *object);

/* What the libraries share. */
enum { TID_LIMIT = 1 << 22, LOCKED_WITH_WAITERS = 2 };

/* 0 unless the value can be a thread's id. */
static inline pid_t as_tid(uint32_t value)
{
    return value <= TID_LIMIT ? (pid_t)value : 0;
}

/* False unless the address is aligned as a pthread object is, and all the bytes are there. */
bool read_lock_object(const struct target *target, uint64_t address, void *out, size_t size);
/* 0 when it cannot be read. */
uint64_t read_pointer(const struct target *target, uint64_t address);
