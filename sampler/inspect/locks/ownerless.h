/* Locks that record no holder. Their layouts are no library's promise, so most are only guessed
 * here, and holders/ confirms a guess by what the waiter does when it wakes. */
#pragma once

#include "format/record_wait.h"
#include "sampler/inspect/locks/holders/emulator.h"

struct futex_wait;

struct lock_family {
    enum wait_kind kind;
    const char *type;
    unsigned word_size;
    enum write_kind release; /* of the word */
    bool has_conditions;     /* a condition wait releases it behind the back of its guard */
    bool needs_landing_pad;  /* its release looks like any other store */
    unsigned futex_span;     /* the bytes that hold its futexes, if more than the word */
    unsigned writer_offset;  /* of a field that only a writer sets, or 0 */
    unsigned wait_frames;    /* the most that can lie between the syscall and the locking code */
};

struct ownerless_lock {
    const struct lock_family *family;
    uint64_t address; /* of the word */
    enum wait_access access;
    uint32_t readers; /* that hold it; 0 when it is held by one thread alone */
    /* What a holder takes out of the word, and what the waiter will. 0 if any value is a release.
     */
    uint64_t held_share, wanted_share;
    bool is_certain; /* its memory leaves no doubt */
};

/* What one futex may be, the likeliest first. */
struct lock_guesses {
    struct ownerless_lock locks[3];
    unsigned count;
    uint64_t released_mutex; /* by a condition wait that is known as one; else 0 */
};

/* Each adds its guesses. The first is for a futex of the C library. */
void guess_glibc_once(const struct futex_wait *wait, struct lock_guesses *guesses);
void guess_static_guard(const struct futex_wait *wait, struct lock_guesses *guesses);
void guess_rust_lock(const struct futex_wait *wait, struct lock_guesses *guesses);
void guess_parking_lot(const struct futex_wait *wait, struct lock_guesses *guesses);

/* For a word that is known to be a held mutex. */
void add_rust_mutex(uint64_t address, struct lock_guesses *guesses);

static inline void add_guess(struct lock_guesses *guesses, struct ownerless_lock lock)
{
    if (guesses->count < COUNT_OF(guesses->locks))
        guesses->locks[guesses->count++] = lock;
}
