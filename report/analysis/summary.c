#include "report/analysis/summary.h"

#include "report/analysis/call_tree.h"

/* It hardly runs, seldom wakes, and waits for no lock. */
static bool is_idle(const struct profile_thread *thread)
{
    enum { COUNTS_PER_RUNNING = 100, COUNTS_PER_WAKE = 10 };
    return thread->running <= thread->blocked / COUNTS_PER_RUNNING &&
           thread->samples <= thread->blocked / COUNTS_PER_WAKE && !thread->waited_for_lock;
}

static void count_samples(struct summary *summary, const struct profile *profile)
{
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        const struct profile_activity *activity = &bucket->activity;
        const struct profile_stack *stack = &profile->stacks.items[activity->stack];
        if (profile_stack_has_guess(stack))
            summary->guessed += bucket->count;
        else if (stack->end == STACK_WHOLE)
            summary->whole += bucket->count;
        if (!activity_is_running(activity)) {
            summary->blocked += bucket->count;
            continue;
        }
        summary->running += bucket->count;
        summary->on_cpu += bucket->on_cpu;
        enum module_kind kind =
            profile_module_of(profile, profile_stack_frame(profile, activity->stack, 0))->kind;
        if (activity->in_kernel || kind == MODULE_KERNEL)
            summary->kernel += bucket->count;
        else if (kind == MODULE_FILE || kind == MODULE_JIT || kind == MODULE_RUNTIME ||
                 kind == MODULE_NAMED)
            summary->user += bucket->count;
        else
            summary->unknown += bucket->count;
    }
}

static void find_group_syscalls(thread_group_list *groups, const struct profile *profile,
                                const uint32_t *group_of_thread)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_ARRAY ARRAY(uint64_t) counts = {0};
    CLEANUP_FREE uint64_t *highest = mem_zalloc(groups->count + 1, sizeof *highest);
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        if (activity_is_running(&bucket->activity))
            continue;
        uint32_t group = group_of_thread[bucket->activity.thread];
        const uint64_t key[] = {group, (uintptr_t)bucket->activity.syscall};
        uint32_t id = intern(&keys, key, sizeof key, NULL);
        ARRAY_EXTEND_TO(&counts, (size_t)id + 1);
        counts.items[id] += bucket->count;
        if (counts.items[id] > highest[group]) {
            highest[group] = counts.items[id];
            groups->items[group].syscall = bucket->activity.syscall;
        }
    }
}

static int compare_groups(const void *left_pointer, const void *right_pointer)
{
    const struct thread_group *left = left_pointer, *right = right_pointer;
    if (left->running != right->running)
        return COMPARE(right->running, left->running);
    if (left->working != right->working)
        return COMPARE(right->working, left->working);
    return left->blocked != right->blocked ? COMPARE(right->blocked, left->blocked)
                                           : COMPARE(left->first_thread, right->first_thread);
}

bool summary_shows_thread(const struct profile *profile, const struct profile_thread *thread)
{
    return profile->count ? thread->running || thread->blocked : thread->selected;
}

/* In one group an id counts once, however many rotated files or execs it is seen in. */
static void count_thread(struct interner *seen, uint32_t group, const struct profile *profile,
                         uint32_t thread, uint32_t *processes, uint32_t *threads)
{
    struct {
        uint64_t group;
        struct task_key task;
    } key = {group, profile_task_key(profile, thread)};
    bool added;
    intern(seen, &key, sizeof key, &added);
    *threads += added;
    key.task.tid = 0;
    intern(seen, &key, sizeof key, &added);
    *processes += added;
}

static void count_tasks(struct summary *summary, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner seen = {0};
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        if (summary_shows_thread(profile, &profile->threads.items[i]))
            count_thread(&seen, 0, profile, i, &summary->process_count, &summary->thread_count);
    }
}

/* A new array, by process. A main thread's name can be newer than that of its process, as when
 * that ended before its exec was noticed. */
static const char **find_main_names(const struct profile *profile)
{
    const char **names = mem_zalloc(profile->processes.count + 1, sizeof *names);
    ARRAY_FOR_EACH(thread, &profile->threads)
        if (thread->name[0] && thread->tid == profile->processes.items[thread->process].pid)
            names[thread->process] = thread->name;
    return names;
}

static void group_threads(thread_group_list *groups, const struct profile *profile, bool by_process)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP(interner_deinit) struct interner memberships = {0};
    CLEANUP_FREE uint32_t *group_of = mem_zalloc(profile->threads.count + 1, sizeof *group_of);
    CLEANUP_FREE const char **main_names = find_main_names(profile);
    CLEANUP(interner_deinit) struct interner working_names = {0};
    ARRAY_FOR_EACH(thread, &profile->threads) {
        if (summary_shows_thread(profile, thread) && !is_idle(thread))
            intern(&working_names, &thread->name, sizeof thread->name, NULL);
    }
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        if (!summary_shows_thread(profile, thread))
            continue;
        const struct profile_process *process = profile_process_of(profile, i);
        bool stands_alone = !by_process && !thread->name[0];
        const char *program = !by_process && thread->name == main_names[thread->process]
                                  ? thread->name
                                  : process->name;
        bool rests = !by_process && !stands_alone && is_idle(thread) &&
                     intern_find(&working_names, &thread->name, sizeof thread->name) != INTERN_NONE;
        const uint64_t key[] = {
            rests, (uintptr_t)program, by_process ? 0 : (uintptr_t)thread->name,
            stands_alone ? (uint64_t)profile->recordings.items[process->recording].host << 32 |
                               (uint32_t)thread->tid
                         : 0};
        bool added;
        group_of[i] = intern(&keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(groups, (struct thread_group){.first_thread = i, .is_idle = rests});
        struct thread_group *group = &groups->items[group_of[i]];
        count_thread(&memberships, group_of[i], profile, i, &group->processes, &group->threads);
        group->running += thread->running;
        group->on_cpu += thread->on_cpu;
        group->blocked += thread->blocked;
        group->working += is_idle(thread) ? 0 : thread->running + thread->blocked;
    }
    find_group_syscalls(groups, profile, group_of);
    ARRAY_SORT(groups, compare_groups);
}

static void rank_functions(struct summary *summary, const struct profile *profile, bool as_called)
{
    CLEANUP_FREE struct function_cost *costs =
        as_called ? function_costs_as_called(profile) : function_costs(profile);
    for (size_t i = 0; i < profile->functions.count; i++) {
        if (costs[i].self)
            ARRAY_PUSH(&summary->by_self, costs[i]);
        uint32_t module = profile->functions.items[i].module;
        if (costs[i].total && profile->modules.items[module].kind != MODULE_MARKER)
            ARRAY_PUSH(&summary->by_total, costs[i]);
    }
    ARRAY_SORT(&summary->by_self, function_cost_compare_self);
    ARRAY_SORT(&summary->by_total, function_cost_compare_total);
}

static int compare_stacks(const void *left_pointer, const void *right_pointer)
{
    const struct hot_stack *left = left_pointer, *right = right_pointer;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : COMPARE(left->activity.stack, right->activity.stack);
}

static void merge_direct_recursion(function_path *path)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(function, path) {
        if (!kept || path->items[kept - 1] != *function)
            path->items[kept++] = *function;
    }
    path->count = kept;
}

static void rank_stacks(struct summary *summary, const struct profile *profile, bool as_called)
{
    CLEANUP(interner_deinit) struct interner paths = {0};
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_ARRAY function_path path = {0};
    CLEANUP_ARRAY ARRAY(uint64_t) heaviest = {0};
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        call_path_of(profile, &bucket->activity, &path);
        if (as_called) {
            path.count -= blocking_call_depth(profile, &bucket->activity);
            merge_direct_recursion(&path);
        }
        bool running = activity_is_running(&bucket->activity);
        const uint64_t key[] = {intern(&paths, path.items, path.count * sizeof *path.items, NULL),
                                running, running ? 0 : (uintptr_t)bucket->activity.syscall};
        uint32_t id = intern(&keys, key, sizeof key, NULL);
        ARRAY_EXTEND_TO(&summary->stacks, (size_t)id + 1);
        ARRAY_EXTEND_TO(&heaviest, (size_t)id + 1);
        summary->stacks.items[id].count += bucket->count;
        summary->stacks.items[id].on_cpu += bucket->on_cpu;
        if (!is_idle(&profile->threads.items[bucket->activity.thread]))
            summary->stacks.items[id].working += bucket->count;
        if (bucket->count > heaviest.items[id]) {
            heaviest.items[id] = bucket->count;
            summary->stacks.items[id].activity = bucket->activity;
        }
    }
    ARRAY_SORT(&summary->stacks, compare_stacks);
}

int64_t summary_duration(const struct profile *profile)
{
    int64_t duration = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        int64_t begin = recording->begin > recording->from ? recording->begin : recording->from;
        int64_t end = recording->end < recording->to ? recording->end : recording->to;
        if (end > begin && recording->header.time_base != TIME_ORDER_ONLY && !recording->is_core &&
            __builtin_add_overflow(duration, end - begin, &duration))
            duration = INT64_MAX;
    }
    return duration;
}

static void summarize(struct summary *summary, const struct profile *profile, bool as_called)
{
    *summary = (struct summary){.duration = summary_duration(profile)};
    count_samples(summary, profile);
    group_threads(&summary->thread_groups, profile, false);
    group_threads(&summary->process_groups, profile, true);
    count_tasks(summary, profile);
    rank_functions(summary, profile, as_called);
    rank_stacks(summary, profile, as_called);
    shortfalls_find(&summary->shortfalls, profile);
}

void summary_init(struct summary *summary, const struct profile *profile)
{
    summarize(summary, profile, false);
}

void summary_init_as_called(struct summary *summary, const struct profile *profile)
{
    summarize(summary, profile, true);
    struct profile working = *profile;
    memset(&working.buckets, 0, sizeof working.buckets);
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        if (!is_idle(&profile->threads.items[bucket->activity.thread]))
            ARRAY_PUSH(&working.buckets, *bucket);
    }
    summary->working = function_costs_as_called(&working);
    ARRAY_DEINIT(&working.buckets);
}

void summary_deinit(struct summary *summary)
{
    ARRAY_DEINIT(&summary->thread_groups);
    ARRAY_DEINIT(&summary->process_groups);
    ARRAY_DEINIT(&summary->by_self);
    ARRAY_DEINIT(&summary->by_total);
    free(summary->working);
    ARRAY_DEINIT(&summary->stacks);
    shortfalls_deinit(&summary->shortfalls);
}
