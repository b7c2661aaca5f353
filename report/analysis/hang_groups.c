#include "report/analysis/hang_groups.h"

/* A thread that others wait behind is suspicious, however calm it looks. */
static unsigned group_rank(const struct hang *hang, const struct hang_group *group)
{
    const struct hang_thread *first = &hang->threads.items[group->threads.items[0]];
    if (first == hang->crashed)
        return 0;
    if (group->internal)
        return 2 * VERDICT_IDLE + 2;
    if (first->behind && group->verdict >= VERDICT_BLOCKED)
        return 2 * VERDICT_BLOCKED;
    return 2 * (unsigned)group->verdict + (first->doubt == DOUBT_NONE);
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

/* Servers write what a process is doing into its command line. */
static uint32_t number_title(struct interner *titles, const struct profile_process *process)
{
    const char *title = process->command_line ? process->command_line : "";
    return intern(titles, title, strlen(title), NULL);
}

/* Stacks that read the same are one, whichever frames a JIT compiler happened to inline. */
static uint32_t number_stack(struct interner *stacks, const struct profile *profile, uint32_t stack)
{
    CLEANUP_ARRAY ARRAY(uint64_t) key = {0};
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        ARRAY_PUSH(&key, (uint64_t)frame->function << 32 | frame->line);
        ARRAY_PUSH(&key, frame->line ? (uintptr_t)frame->file : frame->location);
    }
    return intern(stacks, key.items, key.count * sizeof *key.items, NULL);
}

void hang_group_threads(struct hang *hang, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP(interner_deinit) struct interner stacks = {0};
    CLEANUP(interner_deinit) struct interner titles = {0};
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        const struct hang_thread *thread = &hang->threads.items[i];
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        const struct profile_activity *activity = &sampled->last.activity;
        bool internal = sampled->internal && thread->verdict == VERDICT_IDLE && !thread->behind &&
                        thread != hang->crashed;
        uint32_t key[] = {
            number_stack(&stacks, profile, activity->stack),
            (uint8_t)activity->state,
            thread->verdict,
            thread == hang->crashed,
            thread->behind && thread->root == PROFILE_NONE && thread->verdict != VERDICT_DEADLOCK,
            number_title(&titles, profile_process_of(profile, thread->thread)),
            internal,
        };
        bool added;
        uint32_t group = intern(&keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&hang->groups, (struct hang_group){.stack = activity->stack,
                                                          .verdict = thread->verdict,
                                                          .internal = internal});
        ARRAY_PUSH(&hang->groups.items[group].threads, i);
    }
    if (hang->groups.count)
        qsort_r(hang->groups.items, hang->groups.count, sizeof(struct hang_group), compare_groups,
                hang);
}
