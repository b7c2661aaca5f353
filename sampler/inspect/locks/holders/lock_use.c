#include "sampler/inspect/locks/holders/lock_use.h"

#include <sys/param.h>

enum phase { PHASE_FREE, PHASE_WAITING /* it has yet to get the lock and release it again */ };

static bool touches(const struct ownerless_lock *lock, struct datum address, unsigned size)
{
    return datum_is_known(address) && address.number + size > lock->address &&
           address.number < lock->address + lock->family->word_size;
}

static bool hides(const struct path_watcher *watcher, const struct path *path, struct datum address,
                  unsigned size)
{
    return path->phase == PHASE_WAITING &&
           touches(((const struct lock_use *)watcher)->lock, address, size);
}

static void note_release(struct lock_use *use, struct path *path)
{
    if (path->phase == PHASE_WAITING) {
        path->phase = PHASE_FREE;
        return;
    }
    use->released_at =
        use->released_at == NO_LEVEL ? path->level : MAX(use->released_at, path->level);
    path->has_ended = true;
}

static void note_acquisition(struct lock_use *use, struct path *path)
{
    if (path->phase == PHASE_WAITING)
        return;
    use->acquired_at = MIN(use->acquired_at, path->level);
    path->has_ended = true;
}

static bool takes_out(const struct memory_write *write, uint64_t share)
{

    switch (write->kind) {
    case WRITE_ADD:
        return datum_is(write->operand, -share & mask_of_size(write->size));
    case WRITE_COMPARE_EXCHANGE:
        /* The bits below a share are flags, which the last to leave may change. */
        return share && datum_is_known(write->expected) && datum_is_known(write->operand) &&
               write->operand.number / share + 1 == write->expected.number / share;
    default:
        return datum_is_known(write->operand) && (!share || !write->operand.number);
    }
}

/* A lock is taken by a compare-and-exchange, or by storing "contended". A condition variable only
 * counts. A parked thread looks like a reader, but moves between fixed values. */
static bool is_attempt(const struct lock_family *family, const struct memory_write *write)
{
    if (family->kind == WAIT_MUTEX && family->release == WRITE_EXCHANGE)
        return write->kind == WRITE_EXCHANGE && datum_is(write->operand, 2);
    return write->kind == WRITE_COMPARE_EXCHANGE &&
           (!datum_is_known(write->expected) || family->kind != WAIT_RWLOCK);
}

/* The old value that it gives shows no other thread, which keeps the path short. */
static bool see_write(struct path_watcher *watcher, struct path *path,
                      const struct memory_write *write, struct datum *old)
{
    struct lock_use *use = (struct lock_use *)watcher;
    const struct lock_family *family = use->lock->family;
    if (write->address.symbol == SYMBOL_LOST && write_takes_plain_lock(write))
        use->lost_at = MIN(use->lost_at, path->level);
    /* One function unlocks for readers and writers, by a thread's id that is not known here. */
    path->has_ended |= family->writer_offset && path->phase == PHASE_FREE &&
                       datum_is(write->address, use->lock->address + family->writer_offset);
    if (!touches(use->lock, write->address, write->size))
        return false;
    bool is_word = write->address.number == use->lock->address && write->size == family->word_size;
    bool is_waiting = path->phase == PHASE_WAITING;
    /* A waiter for a rwlock may want it in another way than it is held. */
    bool may_release = write->kind == family->release ||
                       (is_waiting && family->kind == WAIT_RWLOCK && write->kind != WRITE_STORE);
    bool releases = is_word && may_release &&
                    takes_out(write, is_waiting ? use->own_share : use->lock->held_share);
    if (write->kind != WRITE_COMPARE_EXCHANGE)
        *old = datum_of(releases && write->kind == WRITE_ADD
                            ? -write->operand.number & mask_of_size(write->size)
                            : releases);
    if (releases) {
        note_release(use, path);
        return true;
    }
    use->attempts |= is_word && is_waiting && is_attempt(family, write);
    watcher->is_done = use->wants_only_attempt && use->attempts;
    note_acquisition(use, path);
    return true;
}

static struct datum see_call(struct path_watcher *watcher, struct path *path, enum callee callee)
{
    struct lock_use *use = (struct lock_use *)watcher;
    struct datum object = path_argument(path, 0);
    bool is_lock = datum_is(object, use->lock->address);
    if (callee_acquires(callee) && (is_lock || !datum_is_known(object)))
        note_acquisition(use, path);
    if (callee == CALLEE_RELEASES && is_lock)
        note_release(use, path);
    /* A waiter is followed as it gets its lock, not as it fails to. */
    bool is_syscall = callee == CALLEE_SYSCALL || callee == CALLEE_OWN_SYSCALL;
    return is_syscall && path->phase == PHASE_WAITING ? datum_of(0) : (struct datum){0};
}

struct lock_use lock_use_create(const struct ownerless_lock *lock, unsigned frame_limit,
                                unsigned step_limit)
{
    return (struct lock_use){
        {hides, see_write, .call = see_call, .frame_limit = frame_limit, .step_limit = step_limit},
        lock,
        .released_at = NO_LEVEL,
        .acquired_at = NO_LEVEL,
        .lost_at = NO_LEVEL,
    };
}

void lock_use_set_waiting(struct lock_use *use, uint64_t share)
{
    use->watcher.first_phase = PHASE_WAITING;
    use->own_share = share;
}
