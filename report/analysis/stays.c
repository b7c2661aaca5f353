/* A place is a path of calls, or a wait at the end of one. A stay is a run of samples in one place,
 * or for a wait one sample with the rounds for which it was held.
 *
 * If the calls that a thread makes are short, its samples are as good as independent: a place with
 * a share p of them is stayed in for n samples with a chance of p^(n-1). A stay is unusual when
 * chance would not give one so long in the whole recording, unless such stays are the thread's way
 * of life: it spends much of its time in them, or does little else between its sleeps. */
#include "report/analysis/stays.h"

#include "report/analysis/hang_stack.h"
#include "report/analysis/locks.h"

#include <math.h>

#define FALSE_ALARMS 0.01     /* in a thread's whole recording */
#define WAY_OF_LIFE_SHARE 0.4 /* of the thread's time, in long stays of like length */
#define ORDINARY_WORK_SHARE 0.6
#define MAY_BE_IDLE_SHARE 0.2
enum { SHORTEST_STAY = 4, LIKE_LENGTH_FACTOR = 4, USUAL_FACTOR = 3, ROOT = 0 };

enum idleness { NEVER_IDLE, MAY_BE_IDLE, IDLE_IF_HOME, ALWAYS_IDLE };

struct place {
    uint32_t parent, depth, function;
    enum idleness idleness; /* of a wait, by its kind; then by what the thread does */
    uint64_t samples, stays;
    ARRAY(uint64_t) lengths; /* of its stays, but for those of one sample */
    uint64_t short_samples;  /* in stays under SHORTEST_STAY */
    double least_surprise;   /* of the stays that recur beyond chance; 0 for none */

    size_t open_at; /* the stay that goes on: its first span */
};

struct stay {
    uint32_t place, parent;
    size_t first, count;
    uint64_t samples;
    double surprise;
    uint64_t like_samples; /* in all the significant stays beside it that are about as long */
};

struct thread_stays {
    const struct profile *profile;
    const struct profile_span *const *spans;
    size_t span_count;
    uint64_t *samples_before, *idle_before; /* running sums over the spans */
    uint32_t *leaves;                       /* by span */
    struct interner place_keys, activity_keys;
    ARRAY(struct place) places;
    ARRAY(uint32_t) activity_places;
    ARRAY(struct stay) long_stays;
};

struct wait_record span_wait(const struct profile *profile, const struct profile_span *span)
{
    struct wait_record wait = {0};
    if (span->lock != PROFILE_NONE)
        wait.kind = lock_kind_at(profile, span->lock, &span->activity);
    else
        hang_refine_wait(profile, &span->activity, &wait);
    return wait;
}

static enum idleness idleness_of(const struct profile *profile, const struct profile_span *span)
{
    if (span->activity.state != 'S' && span->activity.state != 'I')
        return NEVER_IDLE;
    struct wait_record wait = span_wait(profile, span);
    if (wait_kind_is_lock(wait.kind) || wait.access == ACCESS_WRITE ||
        wait.access == ACCESS_CONNECT || (span->lock != PROFILE_NONE && wait.kind == WAIT_OTHER))
        return NEVER_IDLE;
    if (wait.access == ACCESS_ACCEPT || wait.kind == WAIT_SIGNAL)
        return ALWAYS_IDLE;
    bool serves_io = wait.kind == WAIT_FILE || wait.kind == WAIT_SOCKET || wait.kind == WAIT_POLL ||
                     wait.kind == WAIT_SELECT || wait.kind == WAIT_SLEEP || wait.kind == WAIT_OTHER;
    return serves_io ? MAY_BE_IDLE : IDLE_IF_HOME;
}

static uint32_t find_place(struct thread_stays *thread, uint32_t parent, uint32_t function,
                           uint64_t detail)
{
    const uint64_t key[] = {parent, function, detail};
    bool added;
    uint32_t index = 1 + intern(&thread->place_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&thread->places, (struct place){.parent = parent,
                                                   .depth = thread->places.items[parent].depth + 1,
                                                   .function = function});
    return index;
}

/* A thread that has no CPU waits too. Calls from two places in one function are told apart. */
static uint32_t leaf_place(struct thread_stays *thread, const struct profile_span *span)
{
    const struct profile *profile = thread->profile;
    const struct profile_activity *activity = &span->activity;
    bool runs = activity_is_running(activity);
    const uint64_t key[] = {activity->stack, runs ? span->on_cpu * 2 < span->count : 2,
                            runs ? 0 : (uintptr_t)activity->syscall, (uint64_t)activity->state};
    bool added;
    uint32_t id = intern(&thread->activity_keys, key, sizeof key, &added);
    if (!added)
        return thread->activity_places.items[id];
    uint32_t place = ROOT;
    uint64_t call_site = 0;
    for (uint32_t depth = profile->stacks.items[activity->stack].frame_count; depth-- > 0;) {
        const struct profile_frame *frame = profile_stack_frame(profile, activity->stack, depth);
        if (profile_frame_is_marker(profile, frame))
            continue;
        place = find_place(thread, place, frame->function, call_site);
        call_site = frame->line ? frame->line : frame->location;
    }
    if (key[1]) {
        place = find_place(thread, place, PROFILE_NONE, key[2] + key[3]);
        thread->places.items[place].idleness = idleness_of(profile, span);
    }
    ARRAY_PUSH(&thread->activity_places, place);
    return place;
}

static bool is_wait(const struct place *place)
{
    return place->function == PROFILE_NONE;
}

static void end_stay(struct thread_stays *thread, uint32_t index, size_t end)
{
    struct place *place = &thread->places.items[index];
    uint64_t samples = thread->samples_before[end] - thread->samples_before[place->open_at];
    place->samples += samples;
    place->stays++;
    if (samples > 1)
        ARRAY_PUSH(&place->lengths, samples);
    if (samples < SHORTEST_STAY)
        place->short_samples += samples;
    else
        ARRAY_PUSH(&thread->long_stays, (struct stay){index, place->parent, place->open_at,
                                                      end - place->open_at, samples, 0, 0});
}

/* Leaves one place for another at a span. */
static void move(struct thread_stays *thread, uint32_t from, uint32_t to, size_t span)
{
    struct place *places = thread->places.items;
    while (from != to || (from != ROOT && is_wait(&places[from]))) {
        bool leaves = places[from].depth >= places[to].depth;
        if (leaves)
            end_stay(thread, from, span);
        if (places[to].depth >= places[from].depth) {
            places[to].open_at = span;
            to = places[to].parent;
        }
        from = leaves ? places[from].parent : from;
    }
}

static void find_all_stays(struct thread_stays *thread)
{
    uint32_t current = ROOT;
    for (size_t i = 0; i < thread->span_count; i++) {
        const struct profile_span *span = thread->spans[i];
        thread->samples_before[i + 1] = thread->samples_before[i] + span->count;
        uint32_t leaf = thread->leaves[i] = leaf_place(thread, span);
        if (i > 0 && span->start > thread->spans[i - 1]->end) {
            move(thread, current, ROOT, i);
            current = ROOT;
        }
        move(thread, current, leaf, i);
        current = leaf;
    }
    move(thread, current, ROOT, thread->span_count);
}

/* A thread waits for work in one place, its home: of those that could be, the one where it spends
 * the most time. A read, a poll or a sleep is as often a part of the work, so it is taken for idle
 * only if the thread spends much of its time there. */
static void settle_idleness(struct thread_stays *thread)
{
    double total = (double)thread->samples_before[thread->span_count];
    const struct place *home = NULL;
    ARRAY_FOR_EACH(place, &thread->places) {
        if (place->idleness != NEVER_IDLE && (!home || place->samples > home->samples))
            home = place;
    }
    ARRAY_FOR_EACH(place, &thread->places) {
        bool is_much = (double)place->samples > WAY_OF_LIFE_SHARE * total ||
                       (place == home && (double)place->short_samples > MAY_BE_IDLE_SHARE * total);
        if (place->idleness == IDLE_IF_HOME)
            place->idleness = place == home || is_much ? ALWAYS_IDLE : NEVER_IDLE;
        else if (place->idleness == MAY_BE_IDLE && !is_much)
            place->idleness = NEVER_IDLE;
    }
    for (size_t i = 0; i < thread->span_count; i++) {
        bool is_idle = thread->places.items[thread->leaves[i]].idleness != NEVER_IDLE;
        thread->idle_before[i + 1] =
            thread->idle_before[i] + (is_idle ? thread->spans[i]->count : 0);
    }
}

static int compare_lengths(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* The length that one in `parts` of its stays does not exceed. */
static uint64_t usual_length(const struct place *place, unsigned parts)
{
    uint64_t rank = (place->stays - 1) / parts, singles = place->stays - place->lengths.count;
    return rank < singles ? 1 : place->lengths.items[rank - singles];
}

static double surprise_of(const struct thread_stays *thread, const struct stay *stay)
{
    const struct place *place = &thread->places.items[stay->place];
    uint64_t idle =
        thread->idle_before[stay->first + stay->count] - thread->idle_before[stay->first];
    if (place->idleness == ALWAYS_IDLE || (!is_wait(place) && idle * 2 > stay->samples))
        return 0;
    double share = (double)place->samples / (double)thread->samples_before[thread->span_count];
    double goes_on = 1 - (double)place->stays / (double)place->samples;
    /* A held sample proves its length. Any other is one look, however much it counts for. */
    double looks = (double)(is_wait(place) ? stay->samples : stay->count);
    bool is_its_norm = is_wait(place) && share > WAY_OF_LIFE_SHARE;
    return (looks - 1) * -log(is_its_norm ? goes_on : fmin(share, goes_on));
}

/* One such stay might be chance, but there are many more of them than chance would give. */
static bool recurs_beyond_chance(const struct place *place, const struct stay *stay)
{
    enum { FEWEST = 4, SEEN_PER_EXPECTED = 20, TIMES_USUAL = 5 };
    size_t shorter = 0;
    for (size_t high = place->lengths.count; shorter < high;) {
        size_t middle = shorter + (high - shorter) / 2;
        if (place->lengths.items[middle] < stay->samples)
            shorter = middle + 1;
        else
            high = middle;
    }
    size_t seen = place->lengths.count - shorter;
    double expected = (double)place->stays * exp(-stay->surprise);
    return stay->samples >= TIMES_USUAL * usual_length(place, 2) && seen >= FEWEST &&
           (double)seen > SEEN_PER_EXPECTED * expected;
}

static int compare_siblings(const void *left_pointer, const void *right_pointer)
{
    const struct stay *left = left_pointer, *right = right_pointer;
    return left->parent != right->parent ? COMPARE(left->parent, right->parent)
                                         : COMPARE(left->samples, right->samples);
}

static void keep_significant(struct thread_stays *thread)
{
    double total = (double)thread->samples_before[thread->span_count];
    ARRAY_FOR_EACH(stay, &thread->long_stays) {
        struct place *place = &thread->places.items[stay->place];
        stay->surprise = surprise_of(thread, stay);
        if (recurs_beyond_chance(place, stay) &&
            (place->least_surprise == 0 || stay->surprise < place->least_surprise))
            place->least_surprise = stay->surprise;
    }
    size_t kept = 0;
    ARRAY_FOR_EACH(stay, &thread->long_stays) {
        const struct place *place = &thread->places.items[stay->place];
        bool is_ordinary_work = !is_wait(place) &&
                                (double)place->samples > ORDINARY_WORK_SHARE * total &&
                                stay->samples < USUAL_FACTOR * usual_length(place, 2);
        bool is_beyond_chance =
            stay->surprise > log(total / FALSE_ALARMS) ||
            (place->least_surprise > 0 && stay->surprise >= place->least_surprise);
        if (is_beyond_chance && !is_ordinary_work)
            thread->long_stays.items[kept++] = *stay;
    }
    thread->long_stays.count = kept;

    ARRAY_SORT(&thread->long_stays, compare_siblings);
    struct stay *stays = thread->long_stays.items;
    uint64_t sum = 0;
    for (size_t i = 0, low = 0, high = 0; i < kept; i++) {
        for (; high < kept &&
               (high <= i || (stays[high].parent == stays[i].parent &&
                              stays[high].samples / LIKE_LENGTH_FACTOR <= stays[i].samples));
             high++)
            sum += stays[high].samples;
        for (; stays[low].parent != stays[i].parent ||
               stays[low].samples < stays[i].samples / LIKE_LENGTH_FACTOR;
             low++)
            sum -= stays[low].samples;
        stays[i].like_samples = sum;
    }
}

/* The samples that are not in long idle waits. */
static uint64_t count_active(const struct thread_stays *thread)
{
    uint64_t active = thread->samples_before[thread->span_count];
    ARRAY_FOR_EACH(place, &thread->places)
        active -= place->idleness == NEVER_IDLE ? 0 : place->samples - place->short_samples;
    return active;
}

static bool is_way_of_life(const struct thread_stays *thread, const struct stay *stay,
                           uint64_t active)
{
    const struct place *place = &thread->places.items[stay->place];
    if (stay->samples >= USUAL_FACTOR * usual_length(place, 4))
        return false;
    double total = (double)thread->samples_before[thread->span_count];
    bool is_for_lock = is_wait(place) && thread->spans[stay->first]->lock != PROFILE_NONE;
    return (double)stay->like_samples > WAY_OF_LIFE_SHARE * total ||
           (!is_for_lock && place->samples * 4 > active * 3);
}

static int compare_surprise(const void *left_pointer, const void *right_pointer)
{
    const struct stay *left = left_pointer, *right = right_pointer;
    if (left->surprise != right->surprise)
        return COMPARE(right->surprise, left->surprise);
    return left->first != right->first ? COMPARE(left->first, right->first)
                                       : COMPARE(left->place, right->place);
}

/* What a stay that is a way of life holds is part of it, unless its own place says otherwise. */
static void choose_stays(struct thread_stays *thread, unusual_stays *chosen)
{
    enum { FREE, ROUTINE, TAKEN };
    CLEANUP_FREE uint8_t *marks = mem_zalloc(thread->span_count + 1, sizeof *marks);
    uint64_t active = count_active(thread);
    ARRAY_FOR_EACH(stay, &thread->long_stays) {
        if (!is_way_of_life(thread, stay, active))
            continue;
        memset(marks + stay->first, ROUTINE, stay->count);
        stay->surprise = 0;
    }
    ARRAY_SORT(&thread->long_stays, compare_surprise);
    ARRAY_FOR_EACH(stay, &thread->long_stays) {
        const struct place *place = &thread->places.items[stay->place];
        bool is_long_for_place = stay->samples >= USUAL_FACTOR * usual_length(place, 2);
        if (stay->surprise == 0 || memchr(marks + stay->first, TAKEN, stay->count) ||
            (!is_long_for_place && place->stays > 1 && marks[stay->first] == ROUTINE))
            continue;
        memset(marks + stay->first, TAKEN, stay->count);
        const struct profile_span *const *spans = thread->spans + stay->first;
        double per_sample =
            (double)(spans[stay->count - 1]->end - spans[0]->start) / (double)stay->samples;
        ARRAY_PUSH(chosen, (struct unusual_stay){
                               .first = stay->first,
                               .count = stay->count,
                               .function = place->function,
                               .surprise = stay->surprise,
                               .usual = is_long_for_place
                                            ? (int64_t)(per_sample * (double)usual_length(place, 2))
                                            : 0,
                               .may_be_idle = place->idleness == MAY_BE_IDLE,
                           });
    }
}

void stays_find(unusual_stays *stays, const struct profile *profile,
                const struct profile_span *const *spans, size_t count)
{
    CLEANUP_FREE uint64_t *samples_before = mem_zalloc(count + 1, sizeof *samples_before);
    CLEANUP_FREE uint64_t *idle_before = mem_zalloc(count + 1, sizeof *idle_before);
    CLEANUP_FREE uint32_t *leaves = mem_zalloc(count + 1, sizeof *leaves);
    struct thread_stays thread = {profile,        spans,       count,
                                  samples_before, idle_before, .leaves = leaves};
    ARRAY_PUSH(&thread.places, (struct place){0});
    find_all_stays(&thread);
    ARRAY_FOR_EACH(place, &thread.places)
        ARRAY_SORT(&place->lengths, compare_lengths);
    settle_idleness(&thread);
    keep_significant(&thread);
    choose_stays(&thread, stays);

    ARRAY_FOR_EACH(place, &thread.places)
        ARRAY_DEINIT(&place->lengths);
    ARRAY_DEINIT(&thread.places);
    ARRAY_DEINIT(&thread.activity_places);
    ARRAY_DEINIT(&thread.long_stays);
    interner_deinit(&thread.place_keys);
    interner_deinit(&thread.activity_keys);
}
