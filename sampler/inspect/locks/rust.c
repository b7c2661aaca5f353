/* The locks of Rust's standard library, from 1.62 on. */
#include "sampler/inspect/locks/futex.h"

#include <linux/futex.h>

static const struct lock_family mutex = {WAIT_MUTEX, NULL, 4, WRITE_EXCHANGE, .has_conditions = true, .wait_frames = 4};
static const struct lock_family rwlock = {WAIT_RWLOCK, NULL, 4, WRITE_ADD, .wait_frames = 4};
static const struct lock_family once = {WAIT_ONCE, "call_once", 4, WRITE_EXCHANGE, .wait_frames = 4};
static const struct lock_family queued_once = {WAIT_ONCE, "call_once", 8, WRITE_EXCHANGE, .is_certain = true};

#define HOLDERS ((UINT32_C(1) << 30) - 1) /* the count of readers, or all ones for a writer */
#define READERS_WAIT (UINT32_C(1) << 30)
#define WRITERS_WAIT (UINT32_C(1) << 31)
#define PARKED UINT32_MAX

static void guess_rwlock(uint64_t address, uint32_t state, enum wait_access access,
                         struct lock_guesses *guesses)
{
    uint32_t count = state & HOLDERS;
    bool is_written = count == HOLDERS;
    bool has_mark = access == ACCESS_WRITE ? state & WRITERS_WAIT
                                           : (state & READERS_WAIT) && (is_written || state & WRITERS_WAIT);
    if (has_mark && count && (is_written || count <= TID_LIMIT))
        add_guess(guesses, (struct ownerless_lock){&rwlock, address, access, is_written ? 0 : count,
                                                   is_written ? HOLDERS : 1,
                                                   access == ACCESS_WRITE ? HOLDERS : 1});
}

enum { NEAR_SP = 256, RUNNING = 1, STATE = 3 };

static bool queue_leads_to(const struct target *target, uint64_t node, uint64_t own_node)
{
    enum { NEXT = 8, QUEUE_LIMIT = 1024 };
    for (unsigned i = 0; node && node % sizeof node == 0 && i < QUEUE_LIMIT; i++) {
        if (node == own_node)
            return true;
        node = read_pointer(target, node + NEXT);
    }
    return false;
}

/* Before 1.66, a Once points to a list of its waiters, and each parks with its node on its stack:
 * {its thread, the next node, whether it was woken}. The Once's address is nearby. */
static void guess_queued_once(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    enum { THREAD_SIZE = 64 };
    uint64_t words[NEAR_SP / sizeof(uint64_t)];
    if (machine_info(wait->target->machine)->word_size != sizeof *words ||
        !read_lock_object(wait->target, wait->sp, words, sizeof words))
        return;
    for (size_t node = 0; node + 2 < COUNT_OF(words); node++) {
        if (wait->address - words[node] >= THREAD_SIZE || words[node + 1] % sizeof *words ||
            (uint8_t)words[node + 2])
            continue;
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            bool may_be_once = words[i] >= SMALLEST_PAGE && words[i] % sizeof *words == 0 &&
                               target_is_resident(wait->target, words[i], sizeof *words);
            uint64_t state = may_be_once ? read_pointer(wait->target, words[i]) : 0;
            if ((state & STATE) == RUNNING &&
                queue_leads_to(wait->target, state - RUNNING, wait->sp + node * sizeof *words)) {
                add_guess(guesses, (struct ownerless_lock){&queued_once, .address = words[i]});
                return;
            }
        }
    }
}

void guess_rust_lock(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    if (wait->command != FUTEX_WAIT_BITSET || !wait->private || wait->timed)
        return;
    uint32_t value = wait->expected, before;
    if (value == PARKED)
        guess_queued_once(wait, guesses);
    if (value == LOCKED_WITH_WAITERS)
        add_guess(guesses, (struct ownerless_lock){&mutex, wait->address, .held_share = 1, .wanted_share = 1});
    /* "Running, with waiters" has had three numbers. */
    if (value == 3 || value == 5 || value == 6)
        add_guess(guesses, (struct ownerless_lock){&once, .address = wait->address});
    guess_rwlock(wait->address, value, ACCESS_READ, guesses);
    /* Writers sleep on a counter that follows the state. */
    uint64_t state = wait->address - sizeof before;
    if (target_read_memory(wait->target, state, &before, sizeof before) == sizeof before)
        guess_rwlock(state, before, ACCESS_WRITE, guesses);
}
