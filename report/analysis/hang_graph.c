#include "report/analysis/hang_graph.h"

/* From a tid or a pid to a thread. For a process it is the one in the gravest state. */
struct directory {
    struct interner ids;
    ARRAY(uint32_t) threads;
    ARRAY(bool) all_proven;
};

static void directory_deinit(struct directory *directory)
{
    interner_deinit(&directory->ids);
    ARRAY_DEINIT(&directory->threads);
    ARRAY_DEINIT(&directory->all_proven);
}

static void directory_add(struct directory *directory, const struct hang *hang, pid_t id,
                          uint32_t thread, bool proven)
{
    bool added;
    uint32_t entry = intern(&directory->ids, &id, sizeof id, &added);
    if (added) {
        ARRAY_PUSH(&directory->threads, thread);
        ARRAY_PUSH(&directory->all_proven, true);
    }
    directory->all_proven.items[entry] &= proven;
    if (hang->threads.items[thread].verdict <
        hang->threads.items[directory->threads.items[entry]].verdict)
        directory->threads.items[entry] = thread;
}

/* Which holder the chain goes on to: another thread before itself, and then the gravest. */
static bool is_better_next(const struct hang *hang, uint32_t self, uint32_t holder)
{
    uint32_t next = hang->threads.items[self].next;
    return next == PROFILE_NONE || next == self ||
           (holder != self &&
            hang->threads.items[holder].verdict < hang->threads.items[next].verdict);
}

static void link_thread(struct hang *hang, uint32_t index, const struct directory *directory,
                        struct tie *tie)
{
    struct hang_thread *thread = &hang->threads.items[index];
    for (size_t i = 0; i < thread->wait.holders.count; i++) {
        uint32_t entry = intern_find(&directory->ids, &thread->wait.holders.ids[i], sizeof(pid_t));
        tie->proven = tie->proven && entry != INTERN_NONE && directory->all_proven.items[entry];
        if (entry == INTERN_NONE)
            continue;
        uint32_t holder = directory->threads.items[entry];
        if (holder == index && thread->wait.holders_are_processes && !tie->proven)
            continue;
        ARRAY_PUSH(&thread->holders, holder);
        if (tie->bond != BOND_NONE && is_better_next(hang, index, holder))
            thread->next = holder;
    }
}

static void link_threads(struct hang *hang, const struct profile *profile, struct tie *ties)
{
    CLEANUP(directory_deinit) struct directory by_tid = {0};
    CLEANUP(directory_deinit) struct directory by_pid = {0};
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        uint32_t thread = hang->threads.items[i].thread;
        directory_add(&by_tid, hang, profile->threads.items[thread].tid, i, ties[i].proven);
        directory_add(&by_pid, hang, profile_process_of(profile, thread)->pid, i, ties[i].proven);
    }
    for (uint32_t i = 0; i < hang->threads.count; i++)
        link_thread(hang, i, hang->threads.items[i].wait.holders_are_processes ? &by_pid : &by_tid,
                    &ties[i]);
}

/* The members are the end of the path, from `first` on. */
static void settle_cycle(struct hang *hang, const struct tie *ties, const struct hang_list *path,
                         size_t first)
{
    bool proven = true, passive = true;
    size_t lowest = first;
    for (size_t i = first; i < path->count; i++) {
        proven &= ties[path->items[i]].proven;
        passive &= ties[path->items[i]].bond == BOND_PASSIVE;
        lowest = path->items[i] < path->items[lowest] ? i : lowest;
    }
    struct hang_list cycle = {0};
    size_t length = path->count - first;
    for (size_t i = 0; i < length; i++) {
        uint32_t index = path->items[first + (lowest - first + i) % length];
        struct hang_thread *thread = &hang->threads.items[index];
        thread->verdict = proven ? VERDICT_DEADLOCK : passive ? VERDICT_IDLE : VERDICT_BLOCKED;
        if (proven)
            ARRAY_PUSH(&cycle, index);
        else if (passive)
            thread->next = PROFILE_NONE;
        else
            thread->root = path->items[lowest];
    }
    if (proven)
        ARRAY_PUSH(&hang->cycles, cycle);
}

static enum verdict inherit(enum bond bond, bool trusts_work, enum verdict holder,
                            enum bond holder_bond)
{
    if (bond == BOND_WEAK && holder == VERDICT_PROGRESS && trusts_work)
        return VERDICT_PROGRESS;
    if (bond == BOND_JOIN && !verdict_is_hang(holder))
        return VERDICT_IDLE;
    if (bond == BOND_PASSIVE && holder >= VERDICT_BLOCKED &&
        !(holder == VERDICT_BLOCKED && holder_bond == BOND_STRONG))
        return VERDICT_IDLE;
    return VERDICT_BLOCKED;
}

/* Its holder is already settled. */
static void settle_thread(struct hang *hang, const struct tie *ties, uint32_t index)
{
    struct hang_thread *thread = &hang->threads.items[index];
    if (thread->next == PROFILE_NONE)
        return;
    const struct hang_thread *holder = &hang->threads.items[thread->next];
    /* A parent that cannot be woken after vfork stays as it is, whatever its child does. */
    if (thread->verdict != VERDICT_UNINTERRUPTIBLE || holder->verdict == VERDICT_DEADLOCK)
        thread->verdict =
            inherit(ties[index].bond, thread->still < STUCK_AFTER || ties[thread->next].is_target,
                    holder->verdict, ties[thread->next].bond);
    if (thread->verdict == VERDICT_BLOCKED)
        thread->root = holder->root == PROFILE_NONE ? thread->next : holder->root;
    else if (thread->verdict == VERDICT_IDLE)
        thread->next = PROFILE_NONE;
}

static void settle_chains(struct hang *hang, const struct tie *ties)
{
    CLEANUP_FREE bool *seen = mem_zalloc(hang->threads.count + 1, sizeof *seen);
    CLEANUP_ARRAY struct hang_list path = {0};
    for (uint32_t start = 0; start < hang->threads.count; start++) {
        uint32_t index = start;
        for (path.count = 0; index != PROFILE_NONE && !seen[index];
             index = hang->threads.items[index].next) {
            seen[index] = true;
            ARRAY_PUSH(&path, index);
        }
        size_t tail = path.count;
        for (size_t i = 0; i < path.count; i++)
            tail = path.items[i] == index ? i : tail;
        if (tail < path.count)
            settle_cycle(hang, ties, &path, tail);
        while (tail--)
            settle_thread(hang, ties, path.items[tail]);
    }
}

/* With no holder to go on to, the first thread that waits for an object stands for it. */
static void root_loose_ends(struct hang *hang, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner objects = {0};
    CLEANUP_FREE uint32_t *firsts = mem_zalloc(hang->threads.count + 1, sizeof *firsts);
    CLEANUP(buffer_deinit) struct buffer key = {0};
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        struct hang_thread *thread = &hang->threads.items[i];
        if (thread->next != PROFILE_NONE ||
            (thread->verdict != VERDICT_BLOCKED && thread->verdict != VERDICT_ABANDONED_LOCK))
            continue;
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        key.length = 0;
        buffer_printf(&key, "%u %u %s", sampled->process,
                      thread->object ? 0 : sampled->last.activity.stack,
                      thread->object ? thread->object : "");
        bool added;
        uint32_t object = intern(&objects, key.data, key.length, &added);
        if (added)
            firsts[object] = i;
        thread->root = firsts[object];
    }
}

void hang_follow_chains(struct hang *hang, const struct profile *profile, struct tie *ties)
{
    link_threads(hang, profile, ties);
    root_loose_ends(hang, profile);
    settle_chains(hang, ties);
}
