#include "report/analysis/hang.h"

#include "format/wait_rules.h"
#include "report/analysis/hang_stack.h"

#include <inttypes.h>

/* By thread. */
struct wait_edge {
    enum dependence dependence;
    bool is_target;
    bool proven; /* the recorder proved that it can never go on */
};

/* Threads that ended this close together ended with their process. */
#define LAST_MOMENT (250 * NS_PER_MS)

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_DEADLOCK] = "deadlock", [VERDICT_ABANDONED_LOCK] = "abandoned-lock",
        [VERDICT_STOPPED] = "stopped",   [VERDICT_UNINTERRUPTIBLE] = "uninterruptible",
        [VERDICT_BLOCKED] = "blocked",   [VERDICT_SPINNING] = "spinning",
        [VERDICT_PROGRESS] = "progress", [VERDICT_IDLE] = "idle",
    };
    return names[verdict];
}

static bool has_sample(const struct profile_thread *thread)
{
    return thread->last.activity.stack != PROFILE_NONE && thread->last.activity.state != 'Z';
}

/* Ids mean something only within one recording, so the last one that has samples is taken. If its
 * targets have ended, the threads that they had at the end stand in. */
static void collect_threads(struct hang *hang, const struct profile *profile)
{
    uint32_t recording = 0;
    int64_t last_seen = 0;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        if (has_sample(&profile->threads.items[i]) && profile->threads.items[i].selected)
            recording = profile_process_of(profile, i)->recording;
    }
    if (recording < profile->recordings.count && profile->recordings.items[recording].is_core)
        hang->core = &profile->recordings.items[recording].core;
    hang_tasks_init(&hang->tasks, profile, recording);
    hang->ended = true;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        if (has_sample(thread) && thread->selected &&
            profile_process_of(profile, i)->recording == recording) {
            hang->ended &= thread->exited;
            last_seen = thread->last_seen > last_seen ? thread->last_seen : last_seen;
        }
    }
    hang->ended &= last_seen > 0;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        if (has_sample(thread) && profile_process_of(profile, i)->recording == recording &&
            (!thread->exited || (hang->ended && last_seen - thread->last_seen < LAST_MOMENT)))
            ARRAY_PUSH(
                &hang->threads,
                (struct hang_thread){.thread = i, .next = PROFILE_NONE, .root = PROFILE_NONE});
    }
}

static const char *name_object(struct hang *hang, const struct profile *profile, uint32_t process,
                               const struct wait_record *wait)
{
    if (wait->object || !wait->address)
        return wait->object;
    const char *name = profile_data_name(profile, process, wait->address);
    char address[32];
    snprintf(address, sizeof address, "0x%" PRIx64, wait->address);
    return name ? name : arena_strdup(&hang->storage, address);
}

static void describe_thread(struct hang *hang, const struct profile *profile,
                            struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_last_sample *last = &sampled->last;
    char state = last->activity.state;
    int64_t end = sampled->exited ? sampled->last_seen : profile->end;
    int64_t since = last->held ? last->time : last->same_since;
    thread->waits = state != 'R' && state != 'T' && state != 't';
    if (thread->waits && sampled->wait) {
        thread->wait = *sampled->wait;
        since = thread->wait.since ? thread->wait.since : since;
    } else if (state == 'R' && sampled->spin.since) {
        since = sampled->spin.since;
    } else if (last->woken) {
        since = end;
    }
    thread->still = end > since && since > 0 && !hang->core ? end - since : 0;
    if (!thread->waits)
        return;
    hang_refine_wait(profile, &last->activity, &thread->wait);
    thread->object = name_object(hang, profile, sampled->process, &thread->wait);
}

static bool is_stuck(const struct profile *profile, const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    int64_t look = profile->end - profile->begin, seen = profile->end - sampled->first_seen;
    if (seen < look &&
        (seen > look / 3 * 2 || profile_process_of(profile, thread->thread)->related))
        look = seen;
    return wait_is_stuck(thread->still, look);
}

/* A timer that wakes an idle thread can be caught once. */
static bool is_working(const struct profile_thread *sampled, int64_t still)
{
    enum { LEAST_SAMPLES = 2, SHORT_LOOK = 4, LEAST_SHARE = 20 };
    uint64_t samples = sampled->running + sampled->blocked;
    if (activity_is_running(&sampled->last.activity))
        return sampled->running >= LEAST_SAMPLES || samples < SHORT_LOOK;
    return still < STUCK_AFTER && sampled->running >= LEAST_SAMPLES &&
           sampled->running >= samples / LEAST_SHARE;
}

static bool waits_for_own_child(const struct profile *profile, const struct hang_thread *thread)
{
    pid_t pid = profile_process_of(profile, thread->thread)->pid;
    const struct id_list *holders = &thread->wait.holders;
    ARRAY_FOR_EACH(process, &profile->processes) {
        if (holders->count && process->pid == holders->ids[holders->count - 1])
            return process->parent == pid;
    }
    return false;
}

static enum dependence find_dependence(const struct profile *profile,
                                       const struct hang_thread *thread)
{
    bool is_main = profile->threads.items[thread->thread].tid ==
                   profile_process_of(profile, thread->thread)->pid;
    return wait_dependence(&thread->wait, is_main, is_main && waits_for_own_child(profile, thread));
}

/* Such a file has no spin records. */
static bool is_classic(const struct profile *profile, const struct hang_thread *thread)
{
    return !profile->recordings.items[profile_process_of(profile, thread->thread)->recording]
                .header.version;
}

/* What the thread's own state amounts to, before its holders are looked at. */
static enum verdict judge_thread(const struct hang *hang, const struct profile *profile,
                                 const struct hang_thread *thread, struct wait_edge *edge)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    char state = sampled->last.activity.state;
    bool stuck = hang->core || is_stuck(profile, thread);
    if (state == 'T' || (state == 't' && stuck))
        return VERDICT_STOPPED;
    /* In a program that has ended, a long computation or a long wait for a child is no symptom. */
    bool spins = sampled->spin.since && (sampled->spin.repeats || !hang->ended);
    if (state == 'R' && (spins || (is_classic(profile, thread) && thread->still >= STUCK_AFTER)))
        return VERDICT_SPINNING;
    if (!thread->waits)
        return state == 't' || is_working(sampled, thread->still) ? VERDICT_PROGRESS : VERDICT_IDLE;
    if (thread->wait.gone_holder)
        return VERDICT_ABANDONED_LOCK;

    enum dependence dependence = find_dependence(profile, thread);
    if (hang->ended && dependence == DEPENDENCE_WEAK)
        dependence = DEPENDENCE_PASSIVE;
    edge->proven = sampled->deadlocked && sampled->wait;
    if (!stuck && !edge->proven)
        return dependence == DEPENDENCE_STRONG || state == 'D' || is_working(sampled, thread->still)
                   ? VERDICT_PROGRESS
                   : VERDICT_IDLE;
    edge->dependence =
        edge->proven && dependence != DEPENDENCE_JOIN ? DEPENDENCE_STRONG : dependence;
    if (state == 'D')
        return VERDICT_UNINTERRUPTIBLE;
    return edge->dependence >= DEPENDENCE_WEAK ? VERDICT_BLOCKED : VERDICT_IDLE;
}

/* From a tid or a pid to a thread. For a process it is the one in the gravest state. */
struct thread_index {
    struct interner ids;
    ARRAY(uint32_t) threads;
    ARRAY(bool) all_proven;
};

static void thread_index_deinit(struct thread_index *thread_index)
{
    interner_deinit(&thread_index->ids);
    ARRAY_DEINIT(&thread_index->threads);
    ARRAY_DEINIT(&thread_index->all_proven);
}

static void thread_index_add(struct thread_index *thread_index, const struct hang *hang, pid_t id,
                             uint32_t thread, bool proven)
{
    bool added;
    uint32_t entry = intern(&thread_index->ids, &id, sizeof id, &added);
    if (added) {
        ARRAY_PUSH(&thread_index->threads, thread);
        ARRAY_PUSH(&thread_index->all_proven, true);
    }
    thread_index->all_proven.items[entry] &= proven;
    if (hang->threads.items[thread].verdict <
        hang->threads.items[thread_index->threads.items[entry]].verdict)
        thread_index->threads.items[entry] = thread;
}

/* Which holder the chain goes on to: another thread before itself, and then the gravest. */
static bool is_better_next(const struct hang *hang, uint32_t self, uint32_t holder)
{
    uint32_t next = hang->threads.items[self].next;
    return next == PROFILE_NONE || next == self ||
           (holder != self &&
            hang->threads.items[holder].verdict < hang->threads.items[next].verdict);
}

static void link_thread(struct hang *hang, uint32_t index, const struct thread_index *thread_index,
                        struct wait_edge *edge)
{
    struct hang_thread *thread = &hang->threads.items[index];
    size_t knotted = 0;
    for (size_t i = 0; i < thread->wait.holders.count; i++) {
        uint32_t entry =
            intern_find(&thread_index->ids, &thread->wait.holders.ids[i], sizeof(pid_t));
        knotted += entry != INTERN_NONE && thread_index->all_proven.items[entry];
    }
    edge->proven &=
        thread->wait.needs_all_holders ? knotted > 0 : knotted == thread->wait.holders.count;
    for (size_t i = 0; i < thread->wait.holders.count; i++) {
        uint32_t entry =
            intern_find(&thread_index->ids, &thread->wait.holders.ids[i], sizeof(pid_t));
        if (entry == INTERN_NONE)
            continue;
        uint32_t holder = thread_index->threads.items[entry];
        if (holder == index && thread->wait.holders_are_processes && !edge->proven)
            continue;
        ARRAY_PUSH(&thread->holders, holder);
        if (edge->dependence != DEPENDENCE_NONE &&
            (!edge->proven || thread_index->all_proven.items[entry]) &&
            is_better_next(hang, index, holder))
            thread->next = holder;
    }
}

static void link_threads(struct hang *hang, const struct profile *profile, struct wait_edge *edges)
{
    CLEANUP(thread_index_deinit) struct thread_index by_tid = {0};
    CLEANUP(thread_index_deinit) struct thread_index by_pid = {0};
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        uint32_t thread = hang->threads.items[i].thread;
        thread_index_add(&by_tid, hang, profile->threads.items[thread].tid, i, edges[i].proven);
        thread_index_add(&by_pid, hang, profile_process_of(profile, thread)->pid, i,
                         edges[i].proven);
    }
    for (uint32_t i = 0; i < hang->threads.count; i++)
        link_thread(hang, i, hang->threads.items[i].wait.holders_are_processes ? &by_pid : &by_tid,
                    &edges[i]);
}

/* The members are the end of the path, from `first` on. */
static void settle_cycle(struct hang *hang, const struct wait_edge *edges,
                         const struct hang_list *path, size_t first)
{
    bool proven = true, passive = true;
    size_t lowest = first;
    for (size_t i = first; i < path->count; i++) {
        proven &= edges[path->items[i]].proven;
        passive &= edges[path->items[i]].dependence == DEPENDENCE_PASSIVE;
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

static enum verdict inherit(enum dependence dependence, bool trusts_work, enum verdict holder,
                            enum dependence holder_dependence)
{
    if (dependence == DEPENDENCE_WEAK && holder == VERDICT_PROGRESS && trusts_work)
        return VERDICT_PROGRESS;
    if (dependence == DEPENDENCE_JOIN && !verdict_is_hang(holder))
        return VERDICT_IDLE;
    if (dependence == DEPENDENCE_PASSIVE && holder >= VERDICT_BLOCKED &&
        !(holder == VERDICT_BLOCKED && holder_dependence == DEPENDENCE_STRONG))
        return VERDICT_IDLE;
    return VERDICT_BLOCKED;
}

/* Its holder is already settled. */
static void settle_thread(struct hang *hang, const struct wait_edge *edges, uint32_t index)
{
    struct hang_thread *thread = &hang->threads.items[index];
    if (thread->next == PROFILE_NONE)
        return;
    const struct hang_thread *holder = &hang->threads.items[thread->next];
    /* A parent that cannot be woken after vfork stays as it is, whatever its child does. */
    if (thread->verdict != VERDICT_UNINTERRUPTIBLE || holder->verdict == VERDICT_DEADLOCK)
        thread->verdict = inherit(edges[index].dependence,
                                  thread->still < STUCK_AFTER || edges[thread->next].is_target,
                                  holder->verdict, edges[thread->next].dependence);
    if (thread->verdict == VERDICT_BLOCKED)
        thread->root = holder->root == PROFILE_NONE ? thread->next : holder->root;
    else if (thread->verdict == VERDICT_IDLE)
        thread->next = PROFILE_NONE;
}

static void settle_chains(struct hang *hang, const struct wait_edge *edges)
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
            settle_cycle(hang, edges, &path, tail);
        while (tail--)
            settle_thread(hang, edges, path.items[tail]);
    }
}

/* With no holder to go on to, the first thread that waits for an object stands for it. */
static void root_holderless_waits(struct hang *hang, const struct profile *profile)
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

/* Links threads to their holders, and settles their verdicts, roots and cycles. */
static void follow_chains(struct hang *hang, const struct profile *profile, struct wait_edge *edges)
{
    link_threads(hang, profile, edges);
    root_holderless_waits(hang, profile);
    settle_chains(hang, edges);
}

static uint32_t renumber(const uint32_t *numbers, uint32_t index)
{
    return index == PROFILE_NONE ? index : numbers[index];
}

static void renumber_list(const uint32_t *numbers, struct hang_list *list)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(index, list) {
        if (numbers[*index] != PROFILE_NONE)
            list->items[kept++] = numbers[*index];
    }
    list->count = kept;
}

/* Keeps the selected threads, and those on the chains that start from them. */
static void drop_unrelated_threads(struct hang *hang, const struct profile *profile)
{
    size_t count = hang->threads.count;
    CLEANUP_FREE bool *kept = mem_zalloc(count + 1, sizeof *kept);
    CLEANUP_FREE uint32_t *numbers = mem_zalloc(count + 1, sizeof *numbers);
    for (uint32_t start = 0; start < count; start++) {
        if (!profile->threads.items[hang->threads.items[start].thread].selected)
            continue;
        for (uint32_t i = start; i != PROFILE_NONE && !kept[i]; i = hang->threads.items[i].next)
            kept[i] = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (kept[i] && hang->threads.items[i].root != PROFILE_NONE)
            kept[hang->threads.items[i].root] = true;
    }
    hang->threads.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        numbers[i] = kept[i] ? (uint32_t)hang->threads.count++ : PROFILE_NONE;
        if (kept[i])
            hang->threads.items[numbers[i]] = hang->threads.items[i];
        else
            ARRAY_DEINIT(&hang->threads.items[i].holders);
    }
    ARRAY_FOR_EACH(thread, &hang->threads) {
        thread->next = renumber(numbers, thread->next);
        thread->root = renumber(numbers, thread->root);
        renumber_list(numbers, &thread->holders);
    }
    size_t cycles = 0;
    ARRAY_FOR_EACH(cycle, &hang->cycles) {
        renumber_list(numbers, cycle);
        if (cycle->count)
            hang->cycles.items[cycles++] = *cycle;
        else
            ARRAY_DEINIT(cycle);
    }
    hang->cycles.count = cycles;
}

static int compare_roots(const void *left_index, const void *right_index, void *threads)
{
    const struct hang_thread *left =
        (const struct hang_thread *)threads + *(const uint32_t *)left_index;
    const struct hang_thread *right =
        (const struct hang_thread *)threads + *(const uint32_t *)right_index;
    if ((left->verdict == VERDICT_ABANDONED_LOCK) != (right->verdict == VERDICT_ABANDONED_LOCK))
        return COMPARE(left->verdict, right->verdict);
    return left->behind != right->behind ? COMPARE(right->behind, left->behind)
                                         : COMPARE(left, right);
}

static void find_roots(struct hang *hang)
{
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        uint32_t root = hang->threads.items[i].root;
        if (root != PROFILE_NONE && root != i)
            hang->threads.items[root].behind++;
    }
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        const struct hang_thread *thread = &hang->threads.items[i];
        if (thread->verdict != VERDICT_DEADLOCK && (thread->behind || thread->root == i))
            ARRAY_PUSH(&hang->roots, i);
    }
    if (hang->roots.count)
        qsort_r(hang->roots.items, hang->roots.count, sizeof(uint32_t), compare_roots,
                hang->threads.items);
}

static enum verdict judge_all(const struct hang *hang, const struct profile *profile)
{
    enum verdict verdict = hang->cycles.count ? VERDICT_DEADLOCK : VERDICT_IDLE;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        enum verdict own = thread->verdict;
        /* To join a thread that is hung is no second hang. */
        if (own == VERDICT_BLOCKED && thread->wait.kind == WAIT_JOIN &&
            hang->threads.items[thread->root].verdict == VERDICT_SPINNING)
            own = VERDICT_SPINNING;
        bool counts =
            own == VERDICT_ABANDONED_LOCK || profile->threads.items[thread->thread].selected;
        if (counts && own < verdict)
            verdict = own;
    }
    return verdict;
}

/* A thread that others wait behind is suspicious, however calm it looks. */
static unsigned group_rank(const struct hang *hang, const struct hang_group *group)
{
    const struct hang_thread *first = &hang->threads.items[group->threads.items[0]];
    if (first == hang->crashed)
        return 0;
    if (first->behind && group->verdict >= VERDICT_BLOCKED)
        return 2 * VERDICT_BLOCKED;
    return 2 * (unsigned)group->verdict + (first->own_lock == NULL);
}

static int compare_groups(const void *left_pointer, const void *right_pointer, void *hang)
{
    const struct hang_group *left = left_pointer, *right = right_pointer;
    int order = COMPARE(group_rank(hang, left), group_rank(hang, right));
    if (!order)
        order = COMPARE(left->threads.count, right->threads.count) *
                (left->verdict == VERDICT_IDLE ? 1 : -1);
    return order ? order : COMPARE(left->threads.items[0], right->threads.items[0]);
}

static void group_threads(struct hang *hang, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        const struct hang_thread *thread = &hang->threads.items[i];
        const struct profile_activity *activity =
            &profile->threads.items[thread->thread].last.activity;
        uint32_t key[] = {
            activity->stack, (uint8_t)activity->state, thread->verdict, thread == hang->crashed,
            thread->behind && thread->root == PROFILE_NONE && thread->verdict != VERDICT_DEADLOCK};
        bool added;
        uint32_t group = intern(&keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&hang->groups,
                       (struct hang_group){.stack = activity->stack, .verdict = thread->verdict});
        ARRAY_PUSH(&hang->groups.items[group].threads, i);
    }
    if (hang->groups.count)
        qsort_r(hang->groups.items, hang->groups.count, sizeof(struct hang_group), compare_groups,
                hang);
}

bool hang_is_closed(const struct hang *hang)
{
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct wait_record *wait = &thread->wait;
        if (!wait->time || wait->timed || wait->kind < WAIT_MUTEX || wait->kind > WAIT_FUTEX ||
            wait->shared)
            return false;
    }
    return hang->threads.count > 0;
}

bool hang_never_paused(const struct profile *profile, const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    return sampled->running && !sampled->blocked;
}

void hang_init(struct hang *hang, const struct profile *profile)
{
    *hang = (struct hang){.has_evidence = profile->waits > 0};
    collect_threads(hang, profile);
    CLEANUP_FREE struct wait_edge *edges = mem_zalloc(hang->threads.count + 1, sizeof *edges);
    for (size_t i = 0; i < hang->threads.count; i++) {
        struct hang_thread *thread = &hang->threads.items[i];
        edges[i].is_target = profile->threads.items[thread->thread].selected;
        describe_thread(hang, profile, thread);
        thread->verdict = judge_thread(hang, profile, thread, &edges[i]);
    }
    follow_chains(hang, profile, edges);
    drop_unrelated_threads(hang, profile);
    find_roots(hang);
    hang->verdict = judge_all(hang, profile);
    hang->tasks_decide = hang->tasks.verdict < hang->verdict;
    if (hang->tasks_decide)
        hang->verdict = hang->tasks.verdict;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (hang->core && hang->core->crashed &&
            profile->threads.items[thread->thread].tid == hang->core->tid)
            hang->crashed = thread;
        if (thread->waits && thread->verdict == VERDICT_IDLE)
            thread->own_lock = hang_own_lock_function(
                profile, profile->threads.items[thread->thread].last.activity.stack);
    }
    group_threads(hang, profile);
}

void hang_deinit(struct hang *hang)
{
    ARRAY_FOR_EACH(thread, &hang->threads)
        ARRAY_DEINIT(&thread->holders);
    ARRAY_FOR_EACH(cycle, &hang->cycles)
        ARRAY_DEINIT(cycle);
    ARRAY_FOR_EACH(group, &hang->groups)
        ARRAY_DEINIT(&group->threads);
    ARRAY_DEINIT(&hang->threads);
    ARRAY_DEINIT(&hang->cycles);
    ARRAY_DEINIT(&hang->groups);
    ARRAY_DEINIT(&hang->roots);
    hang_tasks_deinit(&hang->tasks);
    arena_deinit(&hang->storage);
}
