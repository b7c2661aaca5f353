/* What the files about glibc share. */
#pragma once

#include "sampler/inspect/locks/futex.h"
#include "sampler/target/host_view.h"

/* The first version with each. */
enum {
    GLIBC_NEW_SEMAPHORE = LIBC_VERSION(2, 21, 0), /* also in Red Hat's 2.17 */
    GLIBC_NEW_BARRIER = LIBC_VERSION(2, 23, 0),
    GLIBC_NEW_LOCKS = LIBC_VERSION(2, 25, 0), /* rwlocks and condition variables */
    GLIBC_REFUSED_ON_FUTEX = LIBC_VERSION(2, 31, 0),
    GLIBC_THREADS_IN_LIBC = LIBC_VERSION(2, 34, 0),
    GLIBC_SHORT_CONDVAR = LIBC_VERSION(2, 41, 0), /* also in updates of older ones */
    GLIBC_JOIN_STATE = LIBC_VERSION(2, 43, 0),
    /* Raise it once tests/versions/test_libc_versions.c passes with a newer one. */
    GLIBC_NEWEST = LIBC_VERSION(2, 43, 0),
};

enum { WAITER_LIMIT = TID_LIMIT, GLIBC_SHARED = 128 };
enum { LONG_CONDVAR_FLAGS = 36, SHORT_CONDVAR_FLAGS = 28 };

/* One instruction, in the bits of the mask. */
struct code_pattern {
    uint8_t bytes[8], mask[8];
    unsigned size;
};

/* What differs between machines. A field of an object is given as an index of 32-bit words. */
struct glibc_layout {
    unsigned mutex_users, mutex_kind;
    unsigned rwlock_writer;
    unsigned rwlock_sharing; /* in bytes */
    unsigned semaphore_waiters, semaphore_sharing;
    uint32_t empty_semaphore;   /* the value that its waiters sleep on */
    unsigned thread_id;         /* in bytes, from the start of a thread's descriptor */
    unsigned thread_link;       /* the same for its place in a list, if it lacks its own address */
    unsigned thread_join_state; /* and for the word that its joiner sleeps on */
    struct code_pattern expects_two;    /* loads 2 as the third argument of a syscall */
    struct code_pattern tests_deadlock; /* compares a register with -EDEADLK */
};

extern const struct glibc_layout glibc_layouts[MACHINE_COUNT];

bool glibc_read_held_mutex(const struct target *target, uint64_t address,
                           struct futex_object *object);
bool glibc_identify_try(const struct target *target, const struct libc_code *libc,
                        const struct lock_try *tried, struct futex_object *object);

/* In glibc_old.c. */
bool glibc_identify_old(const struct futex_wait *wait, const struct libc_code *libc,
                        struct futex_object *object);
bool glibc_identify_old_try(const struct target *target, const struct lock_try *tried,
                            struct futex_object *object);

/* In glibc_code.c. */
bool glibc_has_file(const char *name);
bool glibc_read_file(const struct libc_file *file, struct libc_code *libc);
/* Whether the thread sleeps in the code of a plain lock, and not in that of another object. */
enum answer glibc_waits_in_lock_code(const struct futex_wait *wait);
/* Of the function around an ELF address. Only the one that locks a mutex does so, and pauses. */
bool glibc_function_tests_deadlock(enum machine machine, struct image *image, uint64_t address);
