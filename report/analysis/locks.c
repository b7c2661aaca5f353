#include "report/analysis/locks.h"

#include "report/analysis/hang.h"
#include "report/analysis/hang_stack.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

typedef ARRAY(struct weighted_use) use_list;

/* The uses of one lock, over all rotated files. */
struct gathered_lock {
    use_list waits, holds;
};

struct party_tally {
    uint64_t heaviest, inferred;
};

char *lock_object_name(const struct profile *profile, uint32_t index)
{
    const struct profile_lock *lock = &profile->locks.items[index];
    const char *name =
        lock->object ? lock->object : profile_data_name(profile, lock->process, lock->address);
    if (name)
        return mem_strdup(name);
    return lock->address ? mem_format("0x%" PRIx64, lock->address) : NULL;
}

enum wait_kind lock_kind_at(const struct profile *profile, uint32_t lock,
                            const struct profile_activity *waiter)
{
    struct wait_record wait = {.time = 1, .kind = profile->locks.items[lock].kind};
    if (wait.kind == WAIT_FUTEX)
        hang_refine_wait(profile, waiter, &wait);
    return wait.kind;
}

static struct profile_activity activity_of(const struct profile_lock_use *use)
{
    return (struct profile_activity){use->thread, use->stack, use->syscall, use->state, false};
}

static bool add_member(struct interner *members, const struct profile *profile, uint32_t group,
                       const struct profile_lock_use *use)
{
    struct {
        uint64_t group;
        struct task_key task;
    } key = {group, {.tid = (uint64_t)use->tid}};
    if (use->thread != PROFILE_NONE)
        key.task = profile_task_key(profile, use->thread);
    bool added;
    intern(members, &key, sizeof key, &added);
    return added;
}

/* The program's innermost frame: a holder that computes is all over it and what it calls. */
static uint32_t own_depth(const struct profile *profile, uint32_t stack)
{
    const struct profile_frame *own = hang_own_frame(profile, stack);
    uint32_t depth = 0;
    while (own && profile_stack_frame(profile, stack, depth) != own)
        depth++;
    return depth;
}

static uint32_t party_index(struct interner *keys, const struct profile *profile,
                            const struct profile_lock_use *use)
{
    CLEANUP_ARRAY ARRAY(uint64_t) key = {0};
    ARRAY_PUSH(&key, use->thread == PROFILE_NONE ? (uint64_t)use->tid : 0);
    if (use->stack != PROFILE_NONE) {
        ARRAY_PUSH(&key, use->state == 'R' ? 1 : (uintptr_t)use->syscall);
        uint32_t first = own_depth(profile, use->stack);
        for (uint32_t depth = first; depth < profile->stacks.items[use->stack].frame_count;
             depth++) {
            const struct profile_frame *frame = profile_stack_frame(profile, use->stack, depth);
            uint64_t line = depth == first && use->state == 'R' ? 0 : frame->line;
            ARRAY_PUSH(&key, line << 32 | frame->function);
        }
    }
    return intern(keys, key.items, key.count * sizeof *key.items, NULL);
}

static int compare_parties(const void *left_pointer, const void *right_pointer)
{
    const struct lock_party *left = left_pointer, *right = right_pointer;
    return left->amount != right->amount ? COMPARE(right->amount, left->amount)
                                         : COMPARE(left->activity.stack, right->activity.stack);
}

static bool is_a_try(const struct profile_lock_use *use)
{
    return use->holds && use->state == 'R' &&
           (use->evidence == HOLD_INFERRED || use->evidence == HOLD_NO_STACK);
}

/* How much each try at a running holder's stack stands for; 0 with none. */
static double weight_of_tries(const struct weighted_use *uses, size_t count)
{
    double tried = 0, skipped = 0;
    for (size_t i = 0; i < count; i++) {
        tried += is_a_try(uses[i].use) ? (double)uses[i].amount : 0;
        skipped += uses[i].use->evidence == HOLD_SKIPPED ? (double)uses[i].amount : 0;
    }
    return tried > 0 ? 1 + skipped / tried : 0;
}

void lock_parties_find(lock_parties *parties, const struct profile *profile,
                       const struct weighted_use *uses, size_t count)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP(interner_deinit) struct interner members = {0};
    CLEANUP_FREE struct party_tally *tallies = mem_zalloc(count + 1, sizeof *tallies);
    double weight = weight_of_tries(uses, count);
    for (size_t i = 0; i < count; i++) {
        const struct profile_lock_use *use = uses[i].use;
        if (use->evidence == HOLD_SKIPPED && weight > 0)
            continue;
        uint64_t amount = uses[i].amount;
        if (is_a_try(use))
            amount = (uint64_t)fmin((double)amount * weight, (double)INT64_MAX);
        uint32_t index = party_index(&keys, profile, use);
        ARRAY_EXTEND_TO(parties, (size_t)index + 1);
        struct lock_party *party = &parties->items[index];
        struct party_tally *tally = &tallies[index];
        party->amount += amount;
        party->threads += add_member(&members, profile, index, use);
        tally->inferred += use->evidence == HOLD_INFERRED ? amount : 0;
        party->inferred = tally->inferred > party->amount / 2;
        if (amount < tally->heaviest)
            continue;
        tally->heaviest = amount;
        party->activity = activity_of(use);
        party->tid = use->tid;
        party->name = use->thread != PROFILE_NONE ? profile->threads.items[use->thread].name
                      : use->name                 ? use->name
                                                  : "";
    }
    ARRAY_SORT(parties, compare_parties);
}

/* A futex of no known kind can have a lock's value by chance, under a pool that is idle. A lock
 * shows by threads that come back to it. */
static bool is_a_lock(const struct lock_cost *cost, const use_list *waits)
{
    if (cost->kind != WAIT_FUTEX)
        return wait_kind_is_lock(cost->kind) || cost->kind == WAIT_OTHER;
    ARRAY_FOR_EACH(wait, waits) {
        if (wait->use->samples > 1)
            return true;
    }
    return false;
}

static void set_uncaught_apart(struct lock_cost *cost)
{
    lock_parties *holders = &cost->holders;
    size_t kept = 0;
    for (size_t i = 0; holders->count > 1 && i < holders->count; i++) {
        const struct lock_party *holder = &holders->items[i];
        if (holder->activity.stack == PROFILE_NONE && holder->activity.thread != PROFILE_NONE)
            cost->uncaught += holder->amount;
        else
            holders->items[kept++] = *holder;
    }
    holders->count = kept ? kept : holders->count;
}

static bool stack_has(const struct profile *profile, uint32_t stack, uint32_t function)
{
    for (uint32_t depth = 0;
         stack != PROFILE_NONE && depth < profile->stacks.items[stack].frame_count; depth++) {
        if (profile_stack_frame(profile, stack, depth)->function == function)
            return true;
    }
    return false;
}

static void find_culprit(const struct profile *profile, struct lock_cost *cost)
{
    cost->culprit = cost->culprit_caller = PROFILE_NONE;
    enum { AMOUNT_PER_LEAST_SEEN = 10 };
    uint64_t seen =
        cost->amount - cost->unexplained - MIN(cost->uncaught, cost->amount - cost->unexplained);
    uint32_t stack = cost->holders.count ? cost->holders.items[0].activity.stack : PROFILE_NONE;
    if (stack == PROFILE_NONE || seen < cost->amount / AMOUNT_PER_LEAST_SEEN)
        return;
    uint32_t first = own_depth(profile, stack);
    for (uint32_t depth = first; depth < profile->stacks.items[stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        if (profile_frame_is_marker(profile, frame) ||
            (depth > first &&
             stack_has(profile, cost->waiters.items[0].activity.stack, frame->function)))
            break;
        uint64_t inside = 0;
        ARRAY_FOR_EACH(holder, &cost->holders)
            inside +=
                stack_has(profile, holder->activity.stack, frame->function) ? holder->amount : 0;
        if (inside <= seen / 2)
            continue;
        if (cost->culprit != PROFILE_NONE) {
            cost->culprit_caller = frame->function;
            return;
        }
        cost->culprit = frame->function;
    }
}

static void add_cost(struct locks *locks, const struct profile *profile,
                     const struct gathered_lock *gathered)
{
    if (!gathered->waits.count)
        return;
    struct lock_cost cost = {.lock = gathered->waits.items[0].use->lock};
    CLEANUP(interner_deinit) struct interner members = {0};
    const struct weighted_use *heaviest = gathered->waits.items;
    ARRAY_FOR_EACH(wait, &gathered->waits) {
        cost.amount += wait->amount;
        cost.threads += add_member(&members, profile, 0, wait->use);
        heaviest = wait->amount > heaviest->amount ? wait : heaviest;
    }
    const struct profile_activity waiter = activity_of(heaviest->use);
    cost.kind = lock_kind_at(profile, heaviest->use->lock, &waiter);
    if (!is_a_lock(&cost, &gathered->waits))
        return;
    CLEANUP_FREE char *name = lock_object_name(profile, cost.lock);
    cost.object = intern_string(&locks->names, name);
    lock_parties_find(&cost.waiters, profile, gathered->waits.items, gathered->waits.count);
    lock_parties_find(&cost.holders, profile, gathered->holds.items, gathered->holds.count);
    cost.unexplained = cost.amount;
    ARRAY_FOR_EACH(holder, &cost.holders)
        cost.unexplained -= holder->amount < cost.unexplained ? holder->amount : cost.unexplained;
    set_uncaught_apart(&cost);
    find_culprit(profile, &cost);
    locks->amount += cost.amount;
    ARRAY_PUSH(&locks->costs, cost);
}

static int compare_costs(const void *left_pointer, const void *right_pointer)
{
    const struct lock_cost *left = left_pointer, *right = right_pointer;
    return left->amount != right->amount ? COMPARE(right->amount, left->amount)
                                         : COMPARE(left->lock, right->lock);
}

static uint32_t gathered_index(struct interner *keys, const struct profile *profile, uint32_t index)
{
    const struct profile_lock *lock = &profile->locks.items[index];
    const struct profile_process *process = &profile->processes.items[lock->process];
    bool is_file = lock->kind == WAIT_FLOCK || lock->kind == WAIT_FCNTL;
    const uint64_t key[] = {profile->recordings.items[process->recording].host,
                            is_file ? lock->kind : (uintptr_t)process->executable,
                            is_file ? 0 : (uint64_t)process->pid, lock->address,
                            lock->address ? 0 : (uintptr_t)lock->object};
    return intern(keys, key, sizeof key, NULL);
}

static void mark_namesakes(struct locks *locks, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner names = {0};
    CLEANUP_FREE size_t *firsts = mem_zalloc(locks->costs.count + 1, sizeof *firsts);
    ARRAY_FOR_EACH(cost, &locks->costs) {
        const uint64_t key[] = {profile->locks.items[cost->lock].process, (uintptr_t)cost->object};
        bool added;
        uint32_t id = intern(&names, key, sizeof key, &added);
        if (added)
            firsts[id] = (size_t)(cost - locks->costs.items);
        else
            cost->has_namesake = locks->costs.items[firsts[id]].has_namesake = true;
    }
}

void locks_init_weighted(struct locks *locks, const struct profile *profile,
                         const uint64_t *amounts)
{
    *locks = (struct locks){0};
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_FREE struct gathered_lock *gathered =
        mem_zalloc(profile->locks.count + 1, sizeof *gathered);
    for (size_t i = 0; i < profile->lock_uses.count; i++) {
        const struct profile_lock_use *use = &profile->lock_uses.items[i];
        const struct weighted_use weighted = {use, amounts ? amounts[i] : use->amount};
        if (!weighted.amount)
            continue;
        struct gathered_lock *lock = &gathered[gathered_index(&keys, profile, use->lock)];
        ARRAY_PUSH(use->holds ? &lock->holds : &lock->waits, weighted);
    }
    for (size_t i = 0; i < keys.entries.count; i++) {
        add_cost(locks, profile, &gathered[i]);
        ARRAY_DEINIT(&gathered[i].waits);
        ARRAY_DEINIT(&gathered[i].holds);
    }
    ARRAY_SORT(&locks->costs, compare_costs);
    mark_namesakes(locks, profile);
}

void locks_init(struct locks *locks, const struct profile *profile)
{
    locks_init_weighted(locks, profile, NULL);
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        struct wait_record wait = {0};
        if (activity_is_running(&bucket->activity))
            locks->running += bucket->amount;
        else if (!profile->locks.count)
            hang_refine_wait(profile, &bucket->activity, &wait);
        if (wait_kind_is_lock(wait.kind) && wait.kind != WAIT_FCNTL)
            locks->unrecorded += bucket->amount;
    }
}

void locks_deinit(struct locks *locks)
{
    ARRAY_FOR_EACH(cost, &locks->costs) {
        ARRAY_DEINIT(&cost->waiters);
        ARRAY_DEINIT(&cost->holders);
    }
    ARRAY_DEINIT(&locks->costs);
    interner_deinit(&locks->names);
}

const struct lock_cost *locks_notable(const struct locks *locks, uint64_t duration)
{
    enum { RUNNING_PER_NOTABLE = 10, DURATION_PER_NOTABLE = 20 };
    const struct lock_cost *first = locks->costs.items;
    return locks->costs.count && first->amount >= locks->running / RUNNING_PER_NOTABLE &&
                   first->amount >= duration / DURATION_PER_NOTABLE
               ? first
               : NULL;
}
