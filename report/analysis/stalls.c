#include "report/analysis/stalls.h"

#include "report/analysis/hang.h"
#include "report/analysis/stays.h"

/* Sorted by lock, then by time. */
struct timed_hold {
    uint32_t lock;
    const struct profile_lock_hold *hold;
};

struct search {
    const struct profile *profile;
    struct stalls *stalls;
    ARRAY(struct timed_hold) holds;
};

bool stalls_can_be_seen(const struct profile *profile)
{
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        if (recording->header.time_base == TIME_ORDER_ONLY || recording->is_core)
            return false;
    }
    return true;
}

static int compare_holds(const void *left_pointer, const void *right_pointer)
{
    const struct timed_hold *left = left_pointer, *right = right_pointer;
    return left->lock != right->lock ? COMPARE(left->lock, right->lock)
                                     : COMPARE(left->hold->time, right->hold->time);
}

static size_t first_hold_from(const struct search *search, uint32_t lock, int64_t time)
{
    const struct timed_hold wanted = {lock, &(struct profile_lock_hold){.time = time}};
    size_t low = 0, high = search->holds.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_holds(&search->holds.items[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A sample comes a little after the start of its round: of the first that counts, and of the first
 * that does not. */
static void find_holders(const struct search *search, struct stall *stall)
{
    size_t first = first_hold_from(search, stall->lock, stall->start);
    size_t end = first_hold_from(search, stall->lock, stall->end);
    CLEANUP_ARRAY ARRAY(struct weighted_use) uses = {0};
    uint64_t left = (uint64_t)(stall->end - stall->start);
    for (size_t i = first; i < end && left; i++) {
        const struct profile_lock_hold *hold = search->holds.items[i].hold;
        const struct profile_lock_use *use = &search->profile->lock_uses.items[hold->use];
        uint64_t amount = hold->amount < left ? hold->amount : left;
        if (use->thread == stall->activity.thread)
            continue;
        ARRAY_PUSH(&uses, (struct weighted_use){use, amount});
        left -= amount;
    }
    lock_parties_find(&stall->holders, search->profile, uses.items, uses.count);
}

/* The longest span of the activity that takes the most time. Running at any instruction of the
 * program's innermost function is one activity. */
static const struct profile_span *main_span(const struct profile *profile,
                                            const struct profile_span *const *spans, size_t count)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_FREE struct {
        uint64_t total;
        const struct profile_span *longest;
    } *tallies = mem_zalloc(count, sizeof *tallies);
    uint32_t best = 0;
    for (size_t i = 0; i < count; i++) {
        const struct profile_activity *activity = &spans[i]->activity;
        const struct profile_frame *own = hang_own_frame(profile, activity->stack);
        bool runs = activity_is_running(activity);
        const uint64_t key[] = {runs, runs && own ? own->function : activity->stack,
                                spans[i]->lock};
        uint32_t id = intern(&keys, key, sizeof key, NULL);
        tallies[id].total += spans[i]->count;
        if (!tallies[id].longest || spans[i]->count > tallies[id].longest->count)
            tallies[id].longest = spans[i];
        best = tallies[id].total > tallies[best].total ? id : best;
    }
    return tallies[best].longest;
}

static void describe_wait(const struct search *search, const struct profile_span *span,
                          struct stall *stall)
{
    stall->kind = span_wait(search->profile, span).kind;
    stall->lock = span->lock;
    if (span->lock == PROFILE_NONE) {
        stall->object = span->object;
        stall->kind =
            span->kind == WAIT_OTHER || span->kind == WAIT_FUTEX ? stall->kind : span->kind;
        return;
    }
    CLEANUP_FREE char *name = lock_object_name(search->profile, span->lock);
    stall->object = intern_string(&search->stalls->names, name);
    stall->type = search->profile->locks.items[span->lock].type;
    find_holders(search, stall);
}

static void add_stall(const struct search *search, const struct unusual_stay *stay,
                      const struct profile_span *const *spans)
{
    const struct profile *profile = search->profile;
    const struct profile_span *span = main_span(profile, spans, stay->count);
    const struct profile_frame *own = hang_own_frame(profile, span->activity.stack);
    struct stall stall = {
        .start = spans[0]->start,
        .end = spans[stay->count - 1]->end,
        .activity = span->activity,
        .function = stay->function,
        .surprise = stay->surprise,
        .usual = stay->usual,
        .may_be_idle = stay->may_be_idle,
        .lock = PROFILE_NONE,
    };
    if (stall.function == PROFILE_NONE)
        stall.function =
            (own ? own : profile_stack_frame(profile, span->activity.stack, 0))->function;
    uint64_t runnable = 0, all = 0;
    for (size_t i = 0; i < stay->count; i++) {
        all += spans[i]->count;
        if (activity_is_running(&spans[i]->activity))
            runnable += spans[i]->count - spans[i]->on_cpu;
    }
    if (activity_is_running(&span->activity))
        stall.waits_for_cpu = runnable * 4 > all * 3;
    else
        describe_wait(search, span, &stall);
    ARRAY_PUSH(&search->stalls->list, stall);
}

static int compare_stalls(const void *left_pointer, const void *right_pointer)
{
    const struct stall *left = left_pointer, *right = right_pointer;
    if (left->may_be_idle != right->may_be_idle)
        return left->may_be_idle - right->may_be_idle;
    return left->surprise != right->surprise ? COMPARE(right->surprise, left->surprise)
                                             : COMPARE(left->start, right->start);
}

static int compare_spans(const void *left_pointer, const void *right_pointer)
{
    const struct profile_span *left = *(const struct profile_span *const *)left_pointer;
    const struct profile_span *right = *(const struct profile_span *const *)right_pointer;
    return left->activity.thread != right->activity.thread
               ? COMPARE(left->activity.thread, right->activity.thread)
               : COMPARE(left, right);
}

void stalls_init(struct stalls *stalls, const struct profile *profile)
{
    *stalls = (struct stalls){0};
    if (!stalls_can_be_seen(profile))
        return;
    struct search search = {.profile = profile, .stalls = stalls};
    ARRAY_FOR_EACH(hold, &profile->lock_holds)
        ARRAY_PUSH(&search.holds,
                   (struct timed_hold){profile->lock_uses.items[hold->use].lock, hold});
    ARRAY_SORT(&search.holds, compare_holds);
    CLEANUP_ARRAY ARRAY(const struct profile_span *) spans = {0};
    ARRAY_FOR_EACH(span, &profile->timeline) {
        if (!profile->threads.items[span->activity.thread].internal)
            ARRAY_PUSH(&spans, span);
    }
    ARRAY_SORT(&spans, compare_spans);

    CLEANUP_ARRAY unusual_stays stays = {0};
    for (size_t first = 0, end = 0; first < spans.count; first = end) {
        while (end < spans.count &&
               spans.items[end]->activity.thread == spans.items[first]->activity.thread)
            end++;
        stays.count = 0;
        stays_find(&stays, profile, spans.items + first, end - first);
        ARRAY_FOR_EACH(stay, &stays)
            add_stall(&search, stay, spans.items + first + stay->first);
    }
    ARRAY_SORT(&stalls->list, compare_stalls);
    ARRAY_DEINIT(&search.holds);
}

void stalls_deinit(struct stalls *stalls)
{
    ARRAY_FOR_EACH(stall, &stalls->list)
        ARRAY_DEINIT(&stall->holders);
    ARRAY_DEINIT(&stalls->list);
    interner_deinit(&stalls->names);
}
