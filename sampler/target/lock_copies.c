#include "sampler/target/lock_copies.h"

#include "base/clock.h"
#include "sampler/common/syscall_row.h"
#include "sampler/target/snapshot.h"

#include <linux/futex.h>

#define QUIET_AFTER (100 * NS_PER_MS)
/* A later second look says nothing of how long holds are. */
#define SECOND_LOOK_WITHIN (400 * NS_PER_US)
/* A prompt stack costs a tenth of a round, so after a burst they are spaced out. */
#define PROMPT_INTERVAL (100 * NS_PER_MS)
enum { PROMPT_BURST = 16, OUTLASTS_LIMIT = 8 };

/* The futex of a wait that may be for a lock with its owner's id in it; else 0. Such a word is 2 or
 * 3, or has a flag in its top bits, or is the kernel's to interpret. */
static uint64_t awaited_futex(const struct snapshot *snapshot, uint32_t *value)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    const uint64_t *registers = snapshot->registers.value;
    if (!snapshot->blocked ||
        syscall_row_of(snapshot->machine, snapshot->syscall)->shape != SHAPE_FUTEX)
        return 0;
    uint64_t command = registers[machine->syscall_arguments[1]] & (FUTEX_PRIVATE_FLAG - 1);
    *value = (uint32_t)registers[machine->syscall_arguments[2]];
    bool sleeps_on_value = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET;
    return !sleeps_on_value || *value == 2 || *value == 3 || *value > FUTEX_TID_MASK
               ? registers[machine->syscall_arguments[0]]
               : 0;
}

static struct contended_lock *find_lock(struct contended_locks *locks, uint64_t futex)
{
    for (size_t i = 0; i < LOCK_COPY_LIMIT; i++) {
        if (locks->items[i].futex == futex)
            return &locks->items[i];
    }
    return NULL;
}

static void note_waiter(struct contended_locks *locks, uint64_t futex, uint32_t value, int64_t now)
{
    struct contended_lock *lock = find_lock(locks, futex);
    if (!lock) {
        lock = locks->items;
        for (size_t i = 1; i < LOCK_COPY_LIMIT; i++) {
            if (locks->items[i].last_waiter < lock->last_waiter)
                lock = &locks->items[i];
        }
        *lock = (struct contended_lock){.futex = futex};
    }
    lock->busy_value = value;
    lock->last_waiter = lock->last_busy = now;
}

static bool read_copy(const struct lock_holder *holder, uint64_t futex, struct lock_copy *copy)
{
    *copy = (struct lock_copy){.futex = futex};
    return target_read_memory(holder->process, lock_copy_start(futex), copy->words,
                              sizeof copy->words) == sizeof copy->words;
}

static bool names_holder(const struct lock_holder *holder, const struct lock_copy *copy)
{
    for (size_t i = LOCK_COPY_FUTEX_WORD; i < LOCK_COPY_WORDS; i++) {
        if ((copy->words[i] & FUTEX_TID_MASK) == (uint32_t)holder->inner_tid)
            return true;
    }
    return false;
}

static void copy_locks(const struct lock_holder *holder, uint64_t awaited,
                       struct lock_copies *copies)
{
    copies->count = 0;
    copies->time = clock_monotonic();
    for (size_t i = 0; i < LOCK_COPY_LIMIT; i++) {
        struct contended_lock *lock = &holder->locks->items[i];
        struct lock_copy *copy = &copies->items[copies->count];
        if (!lock->futex || lock->futex == awaited ||
            copies->time - lock->last_busy > QUIET_AFTER || !read_copy(holder, lock->futex, copy))
            continue;
        /* A waiter that sleeps on has no more samples. */
        uint32_t word = copy->words[LOCK_COPY_FUTEX_WORD];
        if (word && (word == lock->busy_value || word & FUTEX_WAITERS))
            lock->last_busy = copies->time;
        copies->count += names_holder(holder, copy);
    }
}

void lock_copies_take(const struct lock_holder *holder, struct snapshot *snapshot)
{
    uint32_t value = 0;
    uint64_t awaited = awaited_futex(snapshot, &value);
    copy_locks(holder, awaited, &snapshot->locks);
    if (awaited)
        note_waiter(holder->locks, awaited, value, snapshot->locks.time);
}

bool lock_copies_prepare(const struct lock_holder *holder, struct lock_copies *copies)
{
    copy_locks(holder, 0, copies);
    int64_t *paid = &holder->locks->prompts_paid_until;
    bool wants_prompt = copies->count && *paid - copies->time < PROMPT_BURST * PROMPT_INTERVAL;
    if (wants_prompt)
        *paid = (*paid > copies->time ? *paid : copies->time) + PROMPT_INTERVAL;
    for (size_t i = 0; i < copies->count; i++)
        copies->items[i].timing = wants_prompt ? LOCK_APART : LOCK_SKIPPED;
    return wants_prompt;
}

/* A hold that has ended may have done so before the stack was taken. And where most end so soon,
 * one that seems to go on is likely to be another. */
static bool outlasts_stack(const struct lock_holder *holder, uint64_t futex, int64_t age)
{
    struct contended_lock *lock = find_lock(holder->locks, futex);
    struct lock_copy again;
    if (!lock || !read_copy(holder, futex, &again))
        return false;
    bool goes_on = names_holder(holder, &again);
    if (age > SECOND_LOOK_WITHIN)
        return goes_on && lock->outlasts >= 0;
    if (goes_on)
        lock->outlasts += lock->outlasts < OUTLASTS_LIMIT;
    else
        lock->outlasts -= lock->outlasts > -OUTLASTS_LIMIT;
    return goes_on && lock->outlasts >= 0;
}

bool lock_copies_confirm(const struct lock_holder *holder, const struct lock_copies *copies,
                         struct snapshot *snapshot)
{
    /* Far from both looks, the stack may lie between two holds. */
    int64_t after_first_look = clock_monotonic() - snapshot->age - copies->time;
    if (after_first_look > SECOND_LOOK_WITHIN && snapshot->age > SECOND_LOOK_WITHIN)
        return false;
    for (size_t i = 0; i < copies->count; i++) {
        struct lock_copy copy = copies->items[i];
        copy.timing = LOCK_BEFORE_STACK;
        if (outlasts_stack(holder, copy.futex, snapshot->age))
            snapshot->locks.items[snapshot->locks.count++] = copy;
    }
    return snapshot->locks.count;
}
