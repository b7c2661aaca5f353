#include "report/analysis/fleet_groups.h"

/* Beyond so many, the kinds of two groups are not compared with each other. */
enum { KINDS_COMPARED = 64 };

struct grouper {
    const struct hang *hang;
    const struct profile *profile;
    struct place_numbers places;
    struct interner kinds, signatures;
    struct hang_list *buckets; /* by thread of the profile; only of those that run */
    struct hang_list *threads; /* of the hang, by process */
};

static void grouper_deinit(struct grouper *grouper)
{
    for (size_t i = 0; i < grouper->profile->threads.count; i++)
        ARRAY_DEINIT(&grouper->buckets[i]);
    for (size_t i = 0; i < grouper->profile->processes.count; i++)
        ARRAY_DEINIT(&grouper->threads[i]);
    free(grouper->buckets);
    free(grouper->threads);
    place_numbers_deinit(&grouper->places);
    interner_deinit(&grouper->kinds);
    interner_deinit(&grouper->signatures);
}

static bool is_cause(const struct hang_thread *thread)
{
    return thread->behind && thread->root == PROFILE_NONE && thread->verdict != VERDICT_DEADLOCK;
}

static bool has_crashed(const struct profile *profile, const struct hang_thread *thread)
{
    const struct core_record *core =
        &profile->recordings.items[profile_process_of(profile, thread->thread)->recording].core;
    return core->crashed && core->tid == profile->threads.items[thread->thread].tid;
}

static struct place find_place(struct grouper *grouper, const struct hang_thread *thread)
{
    const struct profile_thread *sampled = &grouper->profile->threads.items[thread->thread];
    struct hang_list *buckets = &grouper->buckets[thread->thread];
    if (grouper->hang->fleet->calls[thread->thread]) {
        struct place place = place_of_stack(grouper->profile, sampled->call.stack, false);
        place.call = grouper->hang->fleet->calls[thread->thread];
        return place;
    }
    if (thread->verdict == VERDICT_PROGRESS && buckets->count)
        return place_of_buckets(grouper->profile, buckets->items, buckets->count);
    return place_of_stack(grouper->profile, sampled->last.activity.stack, !thread->waits);
}

static struct thread_kind kind_of(struct grouper *grouper, const struct hang_thread *thread)
{
    const struct profile *profile = grouper->profile;
    bool is_main = profile->threads.items[thread->thread].tid ==
                   profile_process_of(profile, thread->thread)->pid;
    struct thread_kind kind = {.thread = thread, .place = find_place(grouper, thread), .count = 1};
    unsigned weight = has_crashed(profile, thread) ? 0 : is_cause(thread) ? 1 : 2 + thread->verdict;
    const uint32_t key[] = {place_number(&grouper->places, profile, kind.place), weight,
                            thread->verdict, grouper->hang->fleet->calls[thread->thread] != NULL};
    kind.number = intern(&grouper->kinds, key, sizeof key, NULL);
    kind.gravity = 2 * weight + !is_main;
    return kind;
}

static int compare_numbers(const void *left_pointer, const void *right_pointer)
{
    const struct thread_kind *left = left_pointer, *right = right_pointer;
    return COMPARE(left->number, right->number) ?: COMPARE(left->thread, right->thread);
}

static int compare_gravity(const void *left_pointer, const void *right_pointer)
{
    const struct thread_kind *left = left_pointer, *right = right_pointer;
    return COMPARE(left->gravity, right->gravity) ?: COMPARE(left->thread, right->thread);
}

/* Pools differ in size from host to host, so how many threads are of a kind does not matter. */
static void add_process(process_groups *groups, struct grouper *grouper, uint32_t process)
{
    struct process_group group = {.verdict = VERDICT_IDLE};
    ARRAY_FOR_EACH(index, &grouper->threads[process]) {
        const struct hang_thread *thread = &grouper->hang->threads.items[*index];
        ARRAY_PUSH(&group.kinds, kind_of(grouper, thread));
        group.verdict = thread->verdict < group.verdict ? thread->verdict : group.verdict;
        group.holds_up |= is_cause(thread);
        group.crashed |= has_crashed(grouper->profile, thread);
    }
    ARRAY_SORT(&group.kinds, compare_numbers);
    CLEANUP_ARRAY ARRAY(uint64_t) signature = {0};
    ARRAY_PUSH(&signature, (uintptr_t)grouper->profile->processes.items[process].name);
    size_t kept = 0;
    ARRAY_FOR_EACH(kind, &group.kinds) {
        if (kept && group.kinds.items[kept - 1].number == kind->number) {
            group.kinds.items[kept - 1].count++;
            continue;
        }
        group.kinds.items[kept++] = *kind;
        ARRAY_PUSH(&signature, kind->number);
    }
    group.kinds.count = kept;
    bool added;
    uint32_t id = intern(&grouper->signatures, signature.items,
                         signature.count * sizeof *signature.items, &added);
    if (added) {
        ARRAY_SORT(&group.kinds, compare_gravity);
        ARRAY_PUSH(groups, group);
    } else {
        ARRAY_DEINIT(&group.kinds);
    }
    ARRAY_PUSH(&groups->items[id].processes, process);
}

/* Of groups of one size, the calmest is the rest. */
static void find_rests(process_groups *groups, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner programs = {0};
    CLEANUP_FREE struct process_group **largest = mem_zalloc(groups->count + 1, sizeof(void *));
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_FOR_EACH(group, groups) {
            const char *name = profile->processes.items[group->processes.items[0]].name;
            struct process_group **rest = &largest[intern(&programs, &name, sizeof name, NULL)];
            int order = !*rest ? 1
                               : COMPARE(group->processes.count, (*rest)->processes.count)
                                     ?: COMPARE(group->kinds.items[0].gravity / 2,
                                                (*rest)->kinds.items[0].gravity / 2)
                                     ?: COMPARE(group->processes.items[0], (*rest)->processes.items[0]);
            if (!pass && order > 0)
                *rest = group;
            group->rest = *rest == group ? NULL : *rest;
            group->is_odd = group->processes.count < (*rest)->processes.count;
        }
    }
}

static unsigned group_rank(const struct process_group *group)
{
    if (group->crashed || group->holds_up)
        return 0;
    if (verdict_is_hang(group->verdict) && group->rest)
        return 1;
    return group->rest ? 2 : 3;
}

static int compare_groups(const void *left_pointer, const void *right_pointer)
{
    const struct process_group *left = left_pointer, *right = right_pointer;
    int order = COMPARE(group_rank(left), group_rank(right));
    if (!order && (verdict_is_hang(left->verdict) || verdict_is_hang(right->verdict)))
        order = COMPARE(left->verdict, right->verdict);
    order = order ? order : COMPARE(left->processes.count, right->processes.count);
    return order ? order : COMPARE(left->processes.items[0], right->processes.items[0]);
}

bool process_group_has_kind(const struct process_group *group, const struct thread_kind *kind)
{
    for (size_t i = 0; i < group->kinds.count && i < KINDS_COMPARED; i++) {
        if (group->kinds.items[i].number == kind->number)
            return true;
    }
    return false;
}

/* Two for each of the outermost frames that are equal, and one if the next are of one function. */
static size_t count_equal_frames(const struct profile *profile, struct place one,
                                 struct place other)
{
    CLEANUP_ARRAY frame_list ours = {0};
    CLEANUP_ARRAY frame_list theirs = {0};
    place_list_frames(profile, one, &ours);
    place_list_frames(profile, other, &theirs);
    size_t height = 0;
    bool in_one_function = false;
    for (; height < ours.count && height < theirs.count; height++) {
        in_one_function =
            place_frames_are_equal(profile, ours.items[height], theirs.items[height], true);
        bool has_no_line = (one.moves && height + 1 == ours.count) ||
                           (other.moves && height + 1 == theirs.count) ||
                           (one.call && height + 1 == ours.count);
        if (!place_frames_are_equal(profile, ours.items[height], theirs.items[height], has_no_line))
            break;
        in_one_function = false;
    }
    return 2 * height + in_one_function;
}

/* Its gravest kind that the rest lack, beside the most like it of theirs that it lacks. */
static struct parting find_parting(const struct process_group *group, const struct profile *profile)
{
    struct parting parting = {0};
    for (size_t i = 0; i < group->kinds.count && i < KINDS_COMPARED && !parting.kind; i++) {
        if (!process_group_has_kind(group->rest, &group->kinds.items[i]))
            parting.kind = &group->kinds.items[i];
    }
    size_t best = 0;
    for (size_t i = 0; parting.kind && i < group->rest->kinds.count && i < KINDS_COMPARED; i++) {
        const struct thread_kind *other = &group->rest->kinds.items[i];
        size_t halves = count_equal_frames(profile, parting.kind->place, other->place);
        size_t likeness = halves ? 2 * halves + !process_group_has_kind(group, other) : 0;
        if (likeness > best) {
            best = likeness;
            parting.other = other;
            parting.height = halves / 2;
        }
    }
    return parting;
}

void process_groups_init(process_groups *groups, const struct hang *hang,
                         const struct profile *profile)
{
    *groups = (process_groups){0};
    CLEANUP(grouper_deinit)
    struct grouper grouper = {
        .hang = hang,
        .profile = profile,
        .buckets = mem_zalloc(profile->threads.count + 1, sizeof *grouper.buckets),
        .threads = mem_zalloc(profile->processes.count + 1, sizeof *grouper.threads),
    };
    for (uint32_t i = 0; i < profile->buckets.count; i++) {
        uint32_t thread = profile->buckets.items[i].activity.thread;
        if (profile->threads.items[thread].running && !hang->fleet->calls[thread])
            ARRAY_PUSH(&grouper.buckets[thread], i);
    }
    for (uint32_t i = 0; i < hang->threads.count; i++) {
        const struct hang_thread *thread = &hang->threads.items[i];
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        bool is_internal = sampled->internal || hang->fleet->is_helper[thread->thread];
        if (!is_internal || thread->verdict != VERDICT_IDLE || thread->behind ||
            sampled->tid == profile->processes.items[sampled->process].pid ||
            has_crashed(profile, thread))
            ARRAY_PUSH(&grouper.threads[sampled->process], i);
    }
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        if (grouper.threads[i].count)
            add_process(groups, &grouper, i);
    }
    find_rests(groups, profile);
    ARRAY_SORT(groups, compare_groups);
    find_rests(groups, profile); /* they have moved */
    ARRAY_FOR_EACH(group, groups) {
        if (group->rest)
            group->parting = find_parting(group, profile);
    }
}

void process_groups_deinit(process_groups *groups)
{
    ARRAY_FOR_EACH(group, groups) {
        ARRAY_DEINIT(&group->processes);
        ARRAY_DEINIT(&group->kinds);
    }
    ARRAY_DEINIT(groups);
}
