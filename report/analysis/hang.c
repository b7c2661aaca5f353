#include "report/analysis/hang.h"

#include "format/missing.h"
#include "report/analysis/hang_groups.h"
#include "report/analysis/hang_runtime.h"
#include "report/analysis/hang_stack.h"
#include "report/analysis/hang_threads.h"

#include <sys/param.h>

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

/* Where no thread can wake another, an idle pool is as blocked as the rest, but it is no lead. */
static unsigned root_rank(const struct hang_thread *root)
{
    if (root->verdict == VERDICT_ABANDONED_LOCK)
        return 0;
    if (!root->unwakeable)
        return root->surest == CERTAINTY_SUSPECTED ? 2 : 1;
    if (root->root == PROFILE_NONE || wait_kind_is_lock(root->wait.kind))
        return 1;
    return root->holds_up_main ? 3 : root->wait.purpose != PURPOSE_WORK ? 4 : 5;
}

static int compare_roots(const void *left_index, const void *right_index, void *threads)
{
    const struct hang_thread *left =
        (const struct hang_thread *)threads + *(const uint32_t *)left_index;
    const struct hang_thread *right =
        (const struct hang_thread *)threads + *(const uint32_t *)right_index;
    if (root_rank(left) != root_rank(right))
        return COMPARE(root_rank(left), root_rank(right));
    return left->behind != right->behind ? COMPARE(right->behind, left->behind)
                                         : COMPARE(left, right);
}

static bool is_main_thread(const struct profile *profile, const struct hang_thread *thread)
{
    return profile->threads.items[thread->thread].tid ==
           profile_process_of(profile, thread->thread)->pid;
}

static void find_roots(struct hang *hang, const struct profile *profile)
{
    ARRAY_FOR_EACH(thread, &hang->threads)
        thread->surest = CERTAINTY_SUSPECTED;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->root == PROFILE_NONE)
            continue;
        struct hang_thread *root = &hang->threads.items[thread->root];
        root->behind += root != thread;
        root->holds_up_main |= is_main_thread(profile, thread);
        root->surest = thread->certainty < root->surest ? thread->certainty : root->surest;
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

static bool has_note(const struct profile *profile, const char *topic)
{
    ARRAY_FOR_EACH(note, &profile->notes) {
        if (strcmp(note->topic, topic) == 0)
            return true;
    }
    return false;
}

static enum doubt find_missing_evidence(const struct profile *profile,
                                        const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    enum stack_end end = profile->stacks.items[sampled->last.activity.stack].end;
    if (end == STACK_END_DENIED)
        return DOUBT_DENIED;
    if (!thread->waits || verdict_is_hang(thread->verdict) || sampled->internal)
        return DOUBT_NONE;
    /* A stop that is refused is tried again and again, so such a thread is never seen to stay. */
    uint32_t recording = profile_process_of(profile, thread->thread)->recording;
    int64_t look =
        profile->end - MAX(profile->begin, profile->recordings.items[recording].first_sample);
    bool is_stuck =
        end == STACK_END_MISSED || wait_may_get_stuck(thread->still, MIN(look, STUCK_AFTER));
    if (is_stuck && !sampled->last.activity.syscall &&
        (end == STACK_END_NOT_STOPPED || end == STACK_END_OTHER_TRACER ||
         end == STACK_END_MISSED) &&
        has_note(profile, NOTE_MISSING_SYSCALL))
        return DOUBT_UNSEEN;
    return is_stuck && thread->wait.kind == WAIT_CHILD && thread->wait.unseen &&
                   thread->wait.unseen != UNSEEN_HOST
               ? DOUBT_UNREAD_CHILD
               : DOUBT_NONE;
}

static enum doubt find_doubt(const struct profile *profile, struct hang_thread *thread)
{
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    const struct profile_process *process = profile_process_of(profile, thread->thread);
    const struct wait_record *wait = &thread->wait;
    uint32_t stack = sampled->last.activity.stack;
    enum doubt missing = find_missing_evidence(profile, thread);
    if (missing)
        return missing;
    if (thread->verdict != VERDICT_IDLE || !thread->waits || sampled->internal ||
        wait->purpose == PURPOSE_WORK || hang_runtime_schedules_tasks(process))
        return DOUBT_NONE;
    thread->own_lock = hang_own_lock_function(profile, stack);
    if (thread->own_lock)
        return DOUBT_OWN_LOCK;
    if (wait->unanswered)
        return DOUBT_UNANSWERED;
    if (wait->timed || thread->next != PROFILE_NONE)
        return DOUBT_NONE;
    if (wait_is_for_result(wait) && !wait->holders.count)
        return DOUBT_RESULT;
    bool is_unknown = wait->kind == WAIT_OTHER || (wait->kind == WAIT_FUTEX && wait->unread);
    return is_unknown ? DOUBT_UNKNOWN_WAIT : DOUBT_NONE;
}

static void find_doubts(struct hang *hang, const struct profile *profile)
{
    ARRAY_FOR_EACH(thread, &hang->threads)
        thread->doubt = find_doubt(profile, thread);
    /* Whether a thread that is joined will ever be woken cannot be told. */
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->verdict != VERDICT_IDLE || thread->next == PROFILE_NONE || thread->wait.timed ||
            profile->threads.items[thread->thread].internal)
            continue;
        struct hang_thread *awaited = &hang->threads.items[thread->next];
        if (!awaited->doubt && awaited->verdict == VERDICT_IDLE && awaited->waits &&
            !awaited->wait.timed && !awaited->wait.holders.count &&
            awaited->wait.purpose != PURPOSE_WORK && !thread->wait.holders_are_processes &&
            wait_is_within_process(&awaited->wait))
            awaited->doubt = DOUBT_AWAITED;
    }
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (thread->doubt && (!hang->doubted || thread->doubt < hang->doubted->doubt))
            hang->doubted = thread;
    }
}

static void judge_all(struct hang *hang, const struct profile *profile)
{
    hang->verdict = VERDICT_IDLE;
    hang->certainty = CERTAINTY_INFERRED;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        enum verdict own = thread->verdict;
        /* To join a thread that is hung is no second hang. */
        if (own == VERDICT_BLOCKED && thread->shares_fate &&
            hang->threads.items[thread->root].verdict == VERDICT_SPINNING)
            own = VERDICT_SPINNING;
        bool counts =
            own <= VERDICT_ABANDONED_LOCK || profile->threads.items[thread->thread].selected;
        if (counts && (own < hang->verdict || (own == hang->verdict && verdict_is_hang(own) &&
                                               thread->certainty < hang->certainty))) {
            hang->verdict = own;
            hang->certainty = verdict_is_hang(own) ? thread->certainty : CERTAINTY_INFERRED;
        }
    }
}

static void weigh_tasks(struct hang *hang)
{
    const struct hang_tasks *tasks = &hang->tasks;
    hang->tasks_decide = tasks->verdict < hang->verdict ||
                         (tasks->verdict == hang->verdict && verdict_is_hang(tasks->verdict) &&
                          tasks->certainty < hang->certainty);
    /* An idle scheduler's threads say less than its tasks do. */
    hang->tasks_decide |= tasks->verdict == VERDICT_IDLE && hang->verdict == VERDICT_IDLE &&
                          tasks->count > tasks->internal && !hang->doubted;
    if (hang->tasks_decide) {
        hang->verdict = tasks->verdict;
        hang->certainty = tasks->certainty;
    }
}

/* That all is well is never proved, and only suspected where something was not understood. */
static void weigh_doubts(struct hang *hang)
{
    if (verdict_is_hang(hang->verdict))
        return;
    bool tasks_doubt = hang->tasks.count && hang->tasks.certainty == CERTAINTY_SUSPECTED;
    hang->certainty =
        hang->core || hang->doubted || hang->unseen_runtime.name || tasks_doubt || hang->incomplete
            ? CERTAINTY_SUSPECTED
            : CERTAINTY_INFERRED;
}

/* A proof needs to know that no thread ran, and where each waits. Progress needs to tell work
 * from a wait for a CPU. */
static void weigh_missing_evidence(struct hang *hang, const struct profile *profile)
{
    bool has_stand_ins =
        has_note(profile, NOTE_MISSING_SCHEDSTAT) || has_note(profile, NOTE_MISSING_SYSCALL);
    if (has_stand_ins && hang->certainty == CERTAINTY_PROVED && hang->verdict != VERDICT_STOPPED)
        hang->certainty = CERTAINTY_INFERRED;
    if (has_stand_ins && hang->verdict == VERDICT_PROGRESS)
        hang->certainty = CERTAINTY_SUSPECTED;
    hang->is_unknown =
        !verdict_is_hang(hang->verdict) && !hang->ended && hang->doubted &&
        (hang->doubted->doubt <= DOUBT_UNREAD_CHILD || has_note(profile, NOTE_MISSING_IDS));
}

bool hang_never_paused(const struct profile *profile, const struct hang_thread *thread)
{
    enum { FEWEST_SAMPLES = 10 };
    const struct profile_thread *sampled = &profile->threads.items[thread->thread];
    return sampled->running >= FEWEST_SAMPLES && !sampled->blocked && !sampled->internal &&
           !sampled->exited;
}

void hang_init(struct hang *hang, const struct profile *profile)
{
    *hang = (struct hang){.has_evidence = profile->waits > 0};
    hang_judge_threads(hang, profile);
    drop_unrelated_threads(hang, profile);
    find_roots(hang, profile);
    find_doubts(hang, profile);
    hang->unseen_runtime = hang_find_unseen_runtime(hang, profile);
    hang_tasks_init(&hang->tasks, profile, hang->recording);
    judge_all(hang, profile);
    weigh_tasks(hang);
    weigh_doubts(hang);
    weigh_missing_evidence(hang, profile);
    ARRAY_FOR_EACH(thread, &hang->threads) {
        if (hang->core && hang->core->crashed &&
            profile->threads.items[thread->thread].tid == hang->core->tid)
            hang->crashed = thread;
    }
    hang_group_threads(hang, profile);
}

void hang_deinit(struct hang *hang)
{
    hang_release_threads(hang);
    ARRAY_FOR_EACH(group, &hang->groups)
        ARRAY_DEINIT(&group->threads);
    ARRAY_DEINIT(&hang->groups);
    ARRAY_DEINIT(&hang->roots);
    hang_tasks_deinit(&hang->tasks);
    arena_deinit(&hang->storage);
}
