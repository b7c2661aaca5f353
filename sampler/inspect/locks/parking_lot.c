/* The locks of Rust's parking_lot crate. A thread sleeps on a futex of its own, which lies beside
 * the address that it waits for. */
#include "sampler/inspect/locks/futex.h"

#include <linux/futex.h>

/* Unoptimised, the crate's calls go this deep. */
enum { FRAMES = 16 };

static const struct lock_family mutex = {
    WAIT_MUTEX,           "parking_lot", 1, WRITE_COMPARE_EXCHANGE, .has_conditions = true,
    .wait_frames = FRAMES};
static const struct lock_family once = {WAIT_ONCE, "call_once", 1, WRITE_EXCHANGE,
                                        .wait_frames = FRAMES};
static const struct lock_family written_rwlock = {WAIT_RWLOCK, "parking_lot", 8,
                                                  WRITE_COMPARE_EXCHANGE, .wait_frames = FRAMES};
static const struct lock_family read_rwlock = {WAIT_RWLOCK, "parking_lot", 8, WRITE_ADD,
                                               .wait_frames = FRAMES};

enum { MUTEX_CONTENDED = 3, ONCE_POISONED = 2, ONCE_CONTENDED = 12 };
enum { PARKED = 1, WRITER_PARKED = 2, UPGRADABLE = 4, WRITER = 8, ONE_READER = 16 };

/* What comes before the futex. */
struct parked_thread {
    uint64_t key, next, unpark_token;
    uint64_t park_token; /* for a rwlock, what the thread would add to it */
};

/* A writer claims the lock first, and then waits for the readers under the key after the lock's. */
static void guess_rwlock(const struct futex_wait *wait, const struct parked_thread *thread,
                         struct lock_guesses *guesses)
{
    bool waits_for_readers = thread->key & 1;
    uint64_t address = thread->key - waits_for_readers, state = read_pointer(wait->target, address);
    uint64_t readers = state / ONE_READER;
    if (address % sizeof state || !(state & WRITER) || readers > TID_LIMIT ||
        (waits_for_readers ? !readers || !(state & WRITER_PARKED) : !(state & PARKED)))
        return;
    add_guess(guesses,
              (struct ownerless_lock){readers ? &read_rwlock : &written_rwlock, address,
                                      thread->park_token == WRITER ? ACCESS_WRITE : ACCESS_READ,
                                      (uint32_t)readers, readers ? ONE_READER : WRITER,
                                      thread->park_token, true});
}

void guess_parking_lot(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    struct parked_thread thread;
    uint8_t state;
    if (wait->command != FUTEX_WAIT || !wait->private || wait->expected != 1 ||
        machine_info(wait->target->machine)->word_size != sizeof thread.key ||
        !read_lock_object(wait->target, wait->address - sizeof thread, &thread, sizeof thread) ||
        !target_is_resident(wait->target, thread.key, sizeof state) ||
        !target_read_memory(wait->target, thread.key, &state, sizeof state))
        return;
    uint64_t token = thread.park_token;
    if (token == WRITER || token == ONE_READER || token == (ONE_READER | UPGRADABLE))
        guess_rwlock(wait, &thread, guesses);
    if (token)
        return;
    /* A condition variable is the address of its mutex. */
    guesses->released_mutex = read_pointer(wait->target, thread.key);
    bool may_be_condition =
        guesses->released_mutex >= SMALLEST_PAGE &&
        target_is_resident(wait->target, guesses->released_mutex, 1) &&
        target_read_memory(wait->target, guesses->released_mutex, &(uint8_t){0}, 1);
    if (state == MUTEX_CONTENDED)
        add_guess(guesses,
                  (struct ownerless_lock){&mutex, thread.key, .held_share = 1, .wanted_share = 1,
                                          .is_certain = !may_be_condition});
    if ((state & ~ONCE_POISONED) == ONCE_CONTENDED)
        add_guess(guesses, (struct ownerless_lock){&once, .address = thread.key,
                                                   .is_certain = !may_be_condition &&
                                                                 state == ONCE_CONTENDED});
}
