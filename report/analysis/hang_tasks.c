#include "report/analysis/hang_tasks.h"

#include "base/cleanup.h"
#include "format/wait_rules.h"

const struct hang_task *task_holder(const struct hang_tasks *tasks, const struct hang_task *task,
                                    size_t index)
{
    uint32_t place = (uint32_t)task->record->holders.ids[index];
    return place < task->end_of_process - task->first_of_process
               ? &tasks->all.items[task->first_of_process + place]
               : NULL;
}

const struct profile_frame *task_own_frame(const struct profile *profile, uint32_t stack)
{
    for (uint32_t i = 0; stack != PROFILE_NONE && i < profile->stacks.items[stack].frame_count;
         i++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, i);
        if (!profile_frame_is_marker(profile, frame) &&
            !profile_function_of(profile, frame)->library)
            return frame;
    }
    return NULL;
}

static uint32_t index_of(const struct hang_tasks *tasks, const struct hang_task *task)
{
    return (uint32_t)(task - tasks->all.items);
}

static void collect(struct hang_tasks *tasks, const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        if (!hang_tasks_cover(tasks, process) || process->related)
            continue;
        uint32_t first = (uint32_t)tasks->all.count;
        ARRAY_FOR_EACH(task, &process->task_list.tasks) {
            ARRAY_PUSH(&tasks->all,
                       (struct hang_task){
                           .task = task,
                           .record = &task->record,
                           .process = i,
                           .first_of_process = first,
                           .end_of_process = first + (uint32_t)process->task_list.tasks.count,
                           .verdict = task->record.waits ? VERDICT_IDLE : VERDICT_PROGRESS,
                           .next = PROFILE_NONE,
                           .root = PROFILE_NONE,
                       });
        }
    }
    tasks->count = tasks->all.count;
}

/* The largest set of tasks in which each never wakes by itself, or needs another of the set. All
 * that could be in it start there, and each that leaves takes those that it could wake. */
static void find_endless(struct hang_tasks *tasks)
{
    CLEANUP_FREE struct task_indexes *waiters = mem_zalloc(tasks->count, sizeof *waiters);
    CLEANUP_FREE size_t *must_leave = mem_zalloc(tasks->count, sizeof *must_leave);
    CLEANUP_ARRAY struct task_indexes left = {0};
    for (uint32_t i = 0; i < tasks->count; i++) {
        struct hang_task *task = &tasks->all.items[i];
        const struct task_record *record = task->record;
        bool is_firm = record->waits && !record->timed && !record->moving && !record->internal;
        for (size_t j = 0; is_firm && !record->never_wakes && j < record->holders.count; j++) {
            const struct hang_task *holder = task_holder(tasks, task, j);
            if (!holder)
                continue;
            ARRAY_PUSH(&waiters[index_of(tasks, holder)], i);
            if (!must_leave[i] || record->needs_all_holders || task_wants_lock(task))
                must_leave[i]++;
        }
        task->endless = is_firm && (record->never_wakes || must_leave[i]);
        if (!task->endless)
            ARRAY_PUSH(&left, i);
    }
    for (size_t i = 0; i < left.count; i++) {
        ARRAY_FOR_EACH(waiter, &waiters[left.items[i]]) {
            if (tasks->all.items[*waiter].endless && !--must_leave[*waiter]) {
                tasks->all.items[*waiter].endless = false;
                ARRAY_PUSH(&left, *waiter);
            }
        }
    }
    for (size_t i = 0; i < tasks->count; i++)
        ARRAY_DEINIT(&waiters[i]);
}

/* Of several holders, the one that explains most. */
static void choose_next(struct hang_tasks *tasks, struct hang_task *task)
{
    int best = -1;
    for (size_t i = 0; task->record->waits && i < task->record->holders.count; i++) {
        const struct hang_task *holder = task_holder(tasks, task, i);
        if (!holder || (task->endless && !holder->endless))
            continue;
        int merit =
            4 * holder->endless + 2 * task_wants_lock(holder) + (holder->record->holders.count > 0);
        if (merit > best) {
            best = merit;
            task->next = index_of(tasks, holder);
        }
    }
}

static bool has_live_task(const struct hang_tasks *tasks, const struct hang_task *of)
{
    for (uint32_t i = of->first_of_process; i < of->end_of_process; i++) {
        if (!tasks->all.items[i].endless && !tasks->all.items[i].record->internal)
            return true;
    }
    return false;
}

static void block(struct hang_tasks *tasks, uint32_t index, struct task_indexes *blocked)
{
    if (tasks->all.items[index].verdict == VERDICT_BLOCKED)
        return;
    tasks->all.items[index].verdict = VERDICT_BLOCKED;
    ARRAY_PUSH(blocked, index);
}

static void find_blocked(struct hang_tasks *tasks)
{
    CLEANUP_ARRAY struct task_indexes blocked = {0};
    uint32_t main_seen_until = 0;
    for (uint32_t i = 0; i < tasks->count; i++) {
        struct hang_task *task = &tasks->all.items[i];
        const struct task_record *record = task->record;
        if (record->internal)
            continue;
        bool is_needed = !record->parked && (record->is_main || record->holds_lock);
        if (task_wants_lock(task) ? record->stuck || task->endless : task->endless && is_needed)
            block(tasks, i, &blocked);
        else if (task_wants_lock(task) || (record->moving && !record->timed))
            task->verdict = VERDICT_PROGRESS;
        if (!task->endless || !record->is_main || i < main_seen_until)
            continue;
        /* With no task left that could wake, nothing is a mere leak. */
        main_seen_until = task->end_of_process;
        if (has_live_task(tasks, task))
            continue;
        for (uint32_t j = task->first_of_process; j < task->end_of_process; j++) {
            if (tasks->all.items[j].endless)
                block(tasks, j, &blocked);
        }
    }
    for (size_t i = 0; i < blocked.count; i++) {
        const struct hang_task *task = &tasks->all.items[blocked.items[i]];
        for (size_t j = 0; j < task->record->holders.count; j++) {
            const struct hang_task *holder = task_holder(tasks, task, j);
            if (holder && holder->endless)
                block(tasks, index_of(tasks, holder), &blocked);
        }
    }
}

/* Tasks that only have each other's channels are a leak, unless something else makes it matter. */
static void judge_cycle(struct hang_tasks *tasks, uint32_t first)
{
    struct task_indexes cycle = {0};
    bool is_endless = true, matters = false;
    for (uint32_t i = first; !cycle.count || i != first; i = tasks->all.items[i].next) {
        const struct hang_task *task = &tasks->all.items[i];
        is_endless &= task->endless;
        matters |= task->verdict == VERDICT_BLOCKED || !task->record->holders_inferred;
        ARRAY_PUSH(&cycle, i);
    }
    if (!is_endless || !matters) {
        ARRAY_DEINIT(&cycle);
        return;
    }
    ARRAY_FOR_EACH(member, &cycle) {
        tasks->all.items[*member].verdict = VERDICT_DEADLOCK;
        tasks->all.items[*member].root = *member;
    }
    ARRAY_PUSH(&tasks->cycles, cycle);
}

static void follow_chains(struct hang_tasks *tasks)
{
    struct hang_task *all = tasks->all.items;
    CLEANUP_FREE bool *seen = mem_zalloc(tasks->count, sizeof *seen);
    CLEANUP_ARRAY struct task_indexes path = {0};
    for (uint32_t start = 0; start < tasks->count; start++) {
        uint32_t at = start;
        for (path.count = 0; !seen[at]; at = all[at].next) {
            seen[at] = true;
            ARRAY_PUSH(&path, at);
            if (all[at].next == PROFILE_NONE ||
                (!all[at].endless && all[at].verdict != VERDICT_BLOCKED)) {
                all[at].root = at;
                break;
            }
        }
        if (all[at].root == PROFILE_NONE) {
            all[at].root = at;
            judge_cycle(tasks, at);
        }
        for (size_t i = path.count; i-- > 0;) {
            struct hang_task *task = &all[path.items[i]];
            if (task->root == PROFILE_NONE)
                task->root = all[task->next].root;
            if (task->endless && !verdict_is_hang(task->verdict) &&
                !task->record->holders_inferred && all[task->root].verdict == VERDICT_DEADLOCK)
                task->verdict = VERDICT_BLOCKED;
        }
    }
}

/* Whether a healthy verdict could be hiding a hang. */
static bool is_in_doubt(const struct profile *profile, const struct hang_task *task)
{
    const struct task_record *record = task->record;
    bool wants_result = record->kind == WAIT_FUTURE || record->kind == WAIT_CONDVAR ||
                        (record->kind == WAIT_QUEUE && record->access == ACCESS_WRITE);
    return profile->processes.items[task->process].task_list.record.problem ||
           (record->is_main && record->waits && wants_result && !record->timed && !record->moving &&
            !record->holders.count);
}

/* Of a blocked task. A holder that runs, or has a timeout, may yet let go. */
static bool is_beyond_doubt(const struct hang_tasks *tasks, const struct hang_task *task)
{
    const struct task_record *root = tasks->all.items[task->root].record;
    return task->endless || task->record->waited >= BEYOND_DOUBT_AFTER ||
           (root != task->record && root->waits && !root->timed && !root->moving && !root->tid &&
            !wait_kind_is_lock(root->kind));
}

static void add_up(struct hang_tasks *tasks, const struct profile *profile)
{
    bool beyond_doubt = false, inferred = false, in_doubt = false;
    ARRAY_FOR_EACH(task, &tasks->all) {
        task->leaked = task->endless && !verdict_is_hang(task->verdict) && !task->record->parked;
        in_doubt |= is_in_doubt(profile, task);
        tasks->leaked += task->leaked;
        tasks->internal += task->record->internal;
        tasks->active += task->verdict == VERDICT_PROGRESS && !task->record->internal;
        inferred |= task->verdict == VERDICT_DEADLOCK && task->record->holders_inferred;
        if (task->verdict != VERDICT_BLOCKED)
            continue;
        tasks->blocked++;
        beyond_doubt |= is_beyond_doubt(tasks, task);
        if (task->root != index_of(tasks, task))
            tasks->all.items[task->root].holds_up = true;
    }
    tasks->verdict = tasks->cycles.count ? VERDICT_DEADLOCK
                     : tasks->blocked    ? VERDICT_BLOCKED
                     : tasks->active     ? VERDICT_PROGRESS
                                         : VERDICT_IDLE;
    if (tasks->cycles.count)
        tasks->certainty = inferred ? CERTAINTY_INFERRED : CERTAINTY_PROVED;
    else if (tasks->blocked)
        tasks->certainty = beyond_doubt ? CERTAINTY_INFERRED : CERTAINTY_SUSPECTED;
    else
        tasks->certainty = in_doubt ? CERTAINTY_SUSPECTED : CERTAINTY_INFERRED;
}

static unsigned rank_of(const struct hang_task *task)
{
    const bool ranks[] = {
        task->verdict == VERDICT_DEADLOCK,
        task->holds_up,
        task->verdict == VERDICT_BLOCKED && !task->record->parked,
        task->leaked,
        task->record->is_main,
        task->verdict == VERDICT_PROGRESS && !task->record->internal,
        !task->record->internal,
    };
    unsigned rank = 0;
    while (rank < COUNT_OF(ranks) && !ranks[rank])
        rank++;
    return rank;
}

static int compare_groups(const void *left_pointer, const void *right_pointer, void *tasks)
{
    const struct task_group *left = left_pointer, *right = right_pointer;
    int order =
        COMPARE(rank_of(task_group_first(tasks, left)), rank_of(task_group_first(tasks, right)));
    if (!order)
        order = COMPARE(right->members.count, left->members.count);
    return order ? order : COMPARE(left->members.items[0], right->members.items[0]);
}

static void group(struct hang_tasks *tasks)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    ARRAY_FOR_EACH(task, &tasks->all) {
        const uint64_t key[] = {task->process,
                                (uint64_t)task->task->stack << 32 | task->task->origin,
                                (uintptr_t)task->record->state,
                                (uint64_t)rank_of(task) << 32 | task->verdict << 1 | task->endless};
        bool added;
        uint32_t id = intern(&keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&tasks->groups, (struct task_group){0});
        ARRAY_PUSH(&tasks->groups.items[id].members, index_of(tasks, task));
    }
    qsort_r(tasks->groups.items, tasks->groups.count, sizeof(struct task_group), compare_groups,
            tasks);
}

void hang_tasks_init(struct hang_tasks *tasks, const struct profile *profile, uint32_t recording)
{
    *tasks = (struct hang_tasks){.verdict = VERDICT_IDLE, .recording = recording};
    collect(tasks, profile);
    if (!tasks->count)
        return;
    find_endless(tasks);
    ARRAY_FOR_EACH(task, &tasks->all)
        choose_next(tasks, task);
    find_blocked(tasks);
    follow_chains(tasks);
    add_up(tasks, profile);
    group(tasks);
}

void hang_tasks_deinit(struct hang_tasks *tasks)
{
    ARRAY_FOR_EACH(cycle, &tasks->cycles)
        ARRAY_DEINIT(cycle);
    ARRAY_FOR_EACH(group, &tasks->groups)
        ARRAY_DEINIT(&group->members);
    ARRAY_DEINIT(&tasks->all);
    ARRAY_DEINIT(&tasks->cycles);
    ARRAY_DEINIT(&tasks->groups);
}
