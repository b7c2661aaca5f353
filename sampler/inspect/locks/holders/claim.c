#include "sampler/inspect/locks/holders/claim.h"

#include "base/hash.h"
#include "sampler/inspect/locks/holders/lock_use.h"

#include <sys/param.h>

enum { STEPS_PER_WAIT_FRAME = 1000, STEPS_OF_CLEANUP = 10000, STEPS_OF_CONTINUATION = 50000 };
/* Of a pool of threads with one stack, only the first few get a long search. */
enum { LONG_SEARCHES_PER_STACK = 4, STEPS_IN_A_POOL = 1000 };
enum { PAD_LIMIT = 64, FRAME_LIMIT = 64 };

static uint64_t pc_of(const struct program *program, const struct view_frame *frame)
{
    return frame->registers.value[machine_info(program_machine(program))->pc];
}

static struct call_notes *stack_notes(struct program *program, const struct thread_view *thread,
                                      uint64_t subject)
{
    uint64_t pair[] = {subject, 0};
    ARRAY_FOR_EACH(frame, &thread->frames) {
        pair[1] = pc_of(program, frame);
        pair[0] = hash_bytes(pair, sizeof pair);
    }
    return program_call_notes(program, pair[0]);
}

bool waiter_confirms(struct program *program, const struct thread_view *waiter,
                     const struct ownerless_lock *guess)
{
    unsigned frames = guess->family->wait_frames;
    struct lock_use use = lock_use_create(guess, frames, frames * STEPS_PER_WAIT_FRAME);
    lock_use_set_waiting(&use, guess->wanted_share);
    use.wants_only_attempt = use.watcher.risks_overrun = true;
    uint64_t subject = (uintptr_t)guess->family + guess->access;
    if (!waiter->frames.count ||
        stack_notes(program, waiter, subject)->refutations >= LONG_SEARCHES_PER_STACK)
        return false;
    explore_continuation(program, waiter, &use.watcher);
    stack_notes(program, waiter, subject)->refutations += !use.attempts;
    return use.attempts && (!waiter->rival || waiter_confirms(program, waiter->rival, guess));
}

/* Some path releases it, none takes it first, and none gets further without releasing it, or may.
 */
static bool must_release(const struct lock_use *found)
{
    return found->released_at != NO_LEVEL && found->acquired_at == NO_LEVEL &&
           !found->watcher.met_unknown && found->watcher.reached <= found->released_at;
}

static struct lock_use run_on(struct program *program, const struct thread_view *thread,
                              const struct ownerless_lock *lock, struct own_wait wait,
                              unsigned frame_limit, unsigned step_limit)
{
    struct lock_use use = lock_use_create(lock, frame_limit, step_limit);
    if (wait.is_for_lock)
        lock_use_set_waiting(&use, wait.share);
    explore_continuation(program, thread, &use.watcher);
    return use;
}

/* A function that is taking a lock may have been handed it already, or may yet give up. */
static bool is_in_lock_function(struct program *program, const struct thread_view *thread)
{
    uint64_t pc = pc_of(program, thread->frames.items), start, end;
    return program_function(program, pc, &start, &end) &&
           callee_acquires(
               program_callee(program, pc, &(struct step){STEP_CALL, .target = datum_of(start)}));
}

static bool goes_on_to_release(struct program *program, const struct thread_view *thread,
                               const struct ownerless_lock *lock, struct own_wait wait,
                               unsigned step_limit)
{
    /* The C library's frames around a thread's own code release nothing. */
    unsigned frames = (unsigned)MIN(thread->frames.count, FRAME_LIMIT);
    while (frames > 1 &&
           program_is_in_system_library(program, pc_of(program, &thread->frames.items[frames - 1])))
        frames--;
    struct lock_use found = run_on(program, thread, lock, wait, frames, step_limit);
    return must_release(&found) && (!lock->family->has_conditions || found.lost_at == NO_LEVEL);
}

bool holds_by_continuation(struct program *program, const struct thread_view *thread,
                           const struct ownerless_lock *lock, struct own_wait wait)
{
    if (!thread->frames.count || lock->family->needs_landing_pad ||
        (!wait.is_on_futex && is_in_lock_function(program, thread)))
        return false;
    bool is_in_pool =
        stack_notes(program, thread, lock->address)->searches++ >= LONG_SEARCHES_PER_STACK;
    return goes_on_to_release(program, thread, lock, wait,
                              is_in_pool ? STEPS_IN_A_POOL : STEPS_OF_CONTINUATION) &&
           (!thread->rival || holds_by_continuation(program, thread->rival, lock, wait));
}

/* A guard outlives the release of its mutex by a condition wait, which takes the mutex again on its
 * way back to the guard's frame. It may be waiting for just that. */
static bool may_be_in_condition_wait(struct program *program, const struct thread_view *thread,
                                     const struct ownerless_lock *lock, struct own_wait wait,
                                     unsigned guard_level)
{
    if (!lock->family->has_conditions)
        return false;
    if (wait.is_for_lock)
        return !goes_on_to_release(program, thread, lock, wait, STEPS_OF_CONTINUATION);
    struct lock_use found = run_on(program, thread, lock, wait, guard_level, STEPS_OF_CLEANUP);
    return found.acquired_at != NO_LEVEL || found.lost_at != NO_LEVEL ||
           found.watcher.met_unknown ||
           (found.watcher.is_cut_short && found.watcher.reached < guard_level &&
            !thread->is_in_syscall);
}

bool holds_by_cleanup(struct program *program, const struct thread_view *thread,
                      const struct ownerless_lock *lock, struct own_wait wait)
{
    for (unsigned level = 1, pads = 0; level < thread->frames.count && pads < PAD_LIMIT; level++) {
        const struct view_frame *frame = &thread->frames.items[level];
        uint64_t pc = pc_of(program, frame),
                 pad = frame->is_return ? program_landing_pad(program, pc - 1) : 0;
        if (!pad || program_call_notes(program, pc)->has_endless_pad)
            continue;
        pads++;
        struct lock_use found = lock_use_create(lock, 0, STEPS_OF_CLEANUP);
        explore_landing_pad(program, thread, &found.watcher, level, pad);
        /* This frame has let go of the lock for a while, and would put that right. */
        if (found.acquired_at != NO_LEVEL)
            return false;
        if (must_release(&found))
            return !may_be_in_condition_wait(program, thread, lock, wait, level) &&
                   (!thread->rival || holds_by_cleanup(program, thread->rival, lock, wait));
        /* Every Rust thread has one that aborts with a message. */
        program_call_notes(program, pc)->has_endless_pad =
            found.watcher.is_cut_short && found.watcher.reached == level;
    }
    return false;
}
