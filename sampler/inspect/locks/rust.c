/* The locks of Rust's standard library, from 1.62 on. */
#include "sampler/inspect/locks/futex.h"

#include <linux/futex.h>

static const struct lock_family mutex = {
    WAIT_MUTEX, NULL, 4, WRITE_EXCHANGE, .has_conditions = true, .wait_frames = 4};
static const struct lock_family rwlock = {WAIT_RWLOCK,     NULL, 4, WRITE_ADD, .futex_span = 8,
                                          .wait_frames = 4};
static const struct lock_family once = {WAIT_ONCE, "call_once", 4, WRITE_EXCHANGE,
                                        .wait_frames = 4};
static const struct lock_family queued_once = {WAIT_ONCE, "call_once", 8, WRITE_EXCHANGE,
                                               .wait_frames = 0};

#define HOLDERS ((UINT32_C(1) << 30) - 1) /* the count of readers, or all ones for a writer */
#define READERS_WAIT (UINT32_C(1) << 30)
#define WRITERS_WAIT (UINT32_C(1) << 31)
#define PARKED UINT32_MAX

static void guess_rwlock(uint64_t address, uint32_t state, enum wait_access access,
                         struct lock_guesses *guesses)
{
    uint32_t count = state & HOLDERS;
    bool is_written = count == HOLDERS;
    bool has_mark = access == ACCESS_WRITE
                        ? state & WRITERS_WAIT
                        : (state & READERS_WAIT) && (is_written || state & WRITERS_WAIT);
    if (has_mark && count && (is_written || count <= TID_LIMIT))
        add_guess(guesses, (struct ownerless_lock){&rwlock, address, access, is_written ? 0 : count,
                                                   is_written ? HOLDERS : 1,
                                                   access == ACCESS_WRITE ? HOLDERS : 1, false});
}

/* Before 1.66, a Once points to a list of its waiters, and each parks with its node on its stack:
 * {its thread, the next node, whether it was woken}. The Once's address is nearby. */
enum { NEAR_SP = 32, NODE_WORDS = 3, WORD = 8, RUNNING = 2 };

static bool is_own_node(const struct futex_wait *wait, const uint64_t *words, uint64_t index)
{
    enum { THREAD_SIZE = 64 };
    return index + NODE_WORDS <= NEAR_SP && wait->address - words[index] < THREAD_SIZE &&
           words[index + 1] % WORD == 0 && !(uint8_t)words[index + 2];
}

static bool is_queued_on(const struct futex_wait *wait, const uint64_t *words, uint64_t address)
{
    enum { QUEUE_LIMIT = 1024 };
    if (address < SMALLEST_PAGE || address % WORD ||
        !target_is_resident(wait->target, address, WORD))
        return false;
    uint64_t node = read_pointer(wait->target, address) - RUNNING;
    for (unsigned i = 0; node && node % WORD == 0 && i < QUEUE_LIMIT; i++) {
        if (is_own_node(wait, words, (node - wait->sp) / WORD))
            return true;
        node = read_pointer(wait->target, node + WORD);
    }
    return false;
}

static void guess_queued_once(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    uint64_t words[NEAR_SP];
    if (machine_info(wait->target->machine)->word_size != WORD ||
        !read_lock_object(wait->target, wait->sp, words, sizeof words))
        return;
    bool has_node = false;
    for (size_t i = 0; i < NEAR_SP; i++)
        has_node |= is_own_node(wait, words, i);
    for (size_t i = 0; has_node && i < NEAR_SP; i++) {
        if (is_queued_on(wait, words, words[i])) {
            add_guess(guesses, (struct ownerless_lock){&queued_once, .address = words[i],
                                                       .is_certain = true});
            return;
        }
    }
}

void add_rust_mutex(uint64_t address, struct lock_guesses *guesses)
{
    add_guess(guesses, (struct ownerless_lock){&mutex, address, .held_share = 1, .wanted_share = 1,
                                               .is_certain = true});
}

void guess_rust_lock(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    if (wait->command != FUTEX_WAIT_BITSET || !wait->private || wait->timed)
        return;
    uint32_t value = wait->expected, before;
    if (value == PARKED)
        guess_queued_once(wait, guesses);
    if (value == LOCKED_WITH_WAITERS)
        add_guess(guesses, (struct ownerless_lock){&mutex, wait->address, .held_share = 1,
                                                   .wanted_share = 1});
    /* "Running, with waiters" has had three numbers. */
    if (value == 3 || value == 5 || value == 6)
        add_guess(guesses, (struct ownerless_lock){&once, .address = wait->address});
    guess_rwlock(wait->address, value, ACCESS_READ, guesses);
    /* Writers sleep on a counter that follows the state. */
    uint64_t state = wait->address - sizeof before;
    if (target_read_memory(wait->target, state, &before, sizeof before) == sizeof before)
        guess_rwlock(state, before, ACCESS_WRITE, guesses);
}
