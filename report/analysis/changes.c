#include "report/analysis/changes.h"

#include "base/clock.h"
#include "report/analysis/functions.h"
#include "report/analysis/summary.h"

#include <math.h>

/* By how much the lengths of two recordings may differ and still be the same. */
static const double length_tolerance = 0.05;
/* How often a whole table of unchanged functions may list one of them. */
static const double false_alarm_rate = 0.05;
static const double nearly_all = 0.9;

static struct comparison_side measure_side(const struct profile *profile)
{
    struct comparison_side side = {.length = summary_duration(profile)};
    if (profile->unit == UNIT_NANOSECONDS)
        side.seconds = (double)profile->amount / NS_PER_SECOND;
    return side;
}

/* The recordings in which the first process ended. A rotated run has one: its last file. */
static size_t count_ended_runs(const struct profile *profile)
{
    struct run {
        pid_t pid;
        bool ended;
    };
    CLEANUP_FREE struct run *runs = mem_zalloc(profile->recordings.count + 1, sizeof *runs);
    ARRAY_FOR_EACH(process, &profile->processes) {
        if (!runs[process->recording].pid && !process->related)
            runs[process->recording].pid = process->pid;
    }
    /* An exec ends a thread too, and then a later one has its id. */
    ARRAY_FOR_EACH(thread, &profile->threads) {
        struct run *run = &runs[profile->processes.items[thread->process].recording];
        if (thread->tid == run->pid)
            run->ended = thread->exited;
    }
    size_t count = 0;
    for (size_t i = 0; i < profile->recordings.count; i++)
        count += runs[i].ended;
    return profile->machine_wide ? 0 : count;
}

static double length_mismatch(const struct comparison *comparison)
{
    double base = (double)comparison->base.length, now = (double)comparison->now.length;
    return base > 0 && now > 0 ? fabs(now - base) / fmax(now, base) : 1;
}

struct comparison comparison_of(const struct profile *profile, const struct profile *base)
{
    struct comparison comparison = {COMPARE_UNLIKE, measure_side(base), measure_side(profile)};
    size_t runs = count_ended_runs(profile);
    if (profile->unit != UNIT_NANOSECONDS || base->unit != UNIT_NANOSECONDS)
        comparison.basis = COMPARE_UNTIMED;
    else if (runs && runs == count_ended_runs(base))
        comparison.basis = COMPARE_WHOLE_RUNS;
    else if (length_mismatch(&comparison) <= length_tolerance)
        comparison.basis = COMPARE_SAME_LENGTH;
    return comparison;
}

/* What is needed to tell a change from chance. */
struct noise {
    bool by_seconds;
    double base_scale, scale; /* what a share of 1 is, in seconds or as a share */
    double base_looks, looks; /* independent samples */
    double mismatch;          /* the part of any time that the recordings' lengths explain */
};

/* A round that stands for several intervals counts its samples as often, and has seen no more. */
static double count_looks(const struct profile *profile)
{
    double rounds = 0, intervals = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        rounds += (double)recording->rounds;
        intervals += (double)recording->intervals;
    }
    return (double)profile->count * (intervals > rounds ? rounds / intervals : 1);
}

static struct noise measure_noise(const struct profile *profile, const struct profile *base)
{
    const struct comparison comparison = comparison_of(profile, base);
    bool by_seconds = comparison_is_by_seconds(&comparison);
    return (struct noise){
        .by_seconds = by_seconds,
        .base_scale = by_seconds ? comparison.base.seconds : 1,
        .scale = by_seconds ? comparison.now.seconds : 1,
        .base_looks = count_looks(base),
        .looks = count_looks(profile),
        .mismatch = comparison.basis == COMPARE_SAME_LENGTH ? length_mismatch(&comparison) : 0,
    };
}

/* With fewer independent samples a function never passes, so it adds no false alarms. */
static const double least_looks = 5;

/* The change, or 0 if chance gives one so large too often for a table of `candidates` functions.
 * Samples in a time are a Poisson count, and those of a share are a binomial one. */
static double change_beyond_noise(const struct noise *noise, double base_share, double share,
                                  double looks, size_t candidates)
{
    if (looks < least_looks)
        return 0;
    double before = base_share * noise->base_scale, after = share * noise->scale;
    double repeats = (base_share * noise->base_looks + share * noise->looks) / looks;
    double base_step = repeats * noise->base_scale / noise->base_looks;
    double step = repeats * noise->scale / noise->looks;
    double pooled = looks / (1 / base_step + 1 / step);
    double variance = pooled * (base_step + step) * (noise->by_seconds ? 1 : 1 - pooled);
    /* Counts are whole numbers, so half a sample on each side is no evidence. */
    double excess =
        fabs(after - before) - (base_step + step) / 2 - noise->mismatch * fmax(before, after);
    if (excess <= 0 || variance <= 0)
        return 0;
    double chance = erfc(excess / sqrt(2 * variance));
    return chance * fmax((double)candidates, 1) < false_alarm_rate ? after - before : 0;
}

static void judge_changes(function_changes *changes, const struct noise *noise)
{
    size_t self_candidates = 0, total_candidates = 0;
    ARRAY_FOR_EACH(change, changes) {
        /* Neither kind competes for the reader's attention. */
        if (function_is_startup_code(change->name) || function_change_is_idle(change))
            continue;
        self_candidates += change->self_looks >= least_looks;
        total_candidates += change->total_looks >= least_looks;
    }
    ARRAY_FOR_EACH(change, changes) {
        change->self_change = change_beyond_noise(noise, change->base_self, change->self,
                                                  change->self_looks, self_candidates);
        change->total_change = change_beyond_noise(noise, change->base_total, change->total,
                                                   change->total_looks, total_candidates);
    }
}

/* The costs within threads that spend nearly all their time blocked in one stack. None counts if
 * all threads do, since then waiting is all that there is to explain. */
static struct function_cost *find_idle_costs(const struct profile *profile, bool as_called)
{
    struct profile idle = *profile;
    CLEANUP_FREE struct profile_bucket *buckets =
        mem_zalloc(profile->buckets.count + 1, sizeof *buckets);
    size_t count = 0, threads = 0;
    ARRAY_FOR_EACH(thread, &profile->threads)
        threads += thread->running + thread->blocked > 0;
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        const struct profile_thread *thread = &profile->threads.items[bucket->activity.thread];
        if (!activity_is_running(&bucket->activity) &&
            (double)bucket->count >= nearly_all * (double)(thread->running + thread->blocked))
            buckets[count++] = *bucket;
    }
    idle.buckets.items = buckets;
    idle.buckets.count = count < threads ? count : 0;
    return as_called ? function_costs_as_called(&idle) : function_costs(&idle);
}

static void add_shares(function_changes *changes, struct interner *names,
                       const struct profile *profile, bool is_base, bool as_called)
{
    CLEANUP_FREE struct function_cost *costs =
        as_called ? function_costs_as_called(profile) : function_costs(profile);
    CLEANUP_FREE struct function_cost *idle_costs = find_idle_costs(profile, as_called);
    double looks_per_sample = count_looks(profile) / (double)profile->count;
    for (size_t i = 0; i < profile->functions.count; i++) {
        if (!costs[i].total)
            continue;
        const char *name = profile->functions.items[i].name;
        bool added;
        uint32_t id = intern(names, name, strlen(name), &added);
        if (added)
            ARRAY_PUSH(changes, (struct function_change){.name = name});
        struct function_change *change = &changes->items[id];
        *(is_base ? &change->base_self : &change->self) +=
            (double)costs[i].self / (double)profile->count;
        /* A thread that waits for a CPU stays where it was, so those samples show nothing new. */
        change->self_looks += looks_per_sample * (double)(costs[i].self - costs[i].self_running +
                                                          costs[i].self_on_cpu);
        change->total_looks += looks_per_sample * (double)(costs[i].total - costs[i].total_running +
                                                           costs[i].total_on_cpu);
        *(is_base ? &change->base_idle : &change->idle) =
            (double)idle_costs[i].total >= nearly_all * (double)costs[i].total;
        /* Two functions of one name can be in one stack, so their totals do not add up. */
        double *total = is_base ? &change->base_total : &change->total;
        double own_total = (double)costs[i].total / (double)profile->count;
        double self = is_base ? change->base_self : change->self;
        *total = own_total > *total ? own_total : *total;
        *total = self > *total ? self : *total;
    }
}

static int compare_changes(const struct function_change *left, double left_change,
                           const struct function_change *right, double right_change)
{
    if (left_change != 0 && right_change != 0 &&
        function_change_is_idle(left) != function_change_is_idle(right))
        return function_change_is_idle(left) ? 1 : -1;
    return COMPARE(fabs(right_change), fabs(left_change));
}

static int compare_self(const void *left_pointer, const void *right_pointer)
{
    const struct function_change *left = left_pointer, *right = right_pointer;
    int order = compare_changes(left, left->self_change, right, right->self_change);
    if (!order)
        order = COMPARE(fabs(right->self - right->base_self), fabs(left->self - left->base_self));
    return order ? order : strcmp(left->name, right->name);
}

int function_change_compare_total(const void *left_pointer, const void *right_pointer)
{
    const struct function_change *left = left_pointer, *right = right_pointer;
    int order = compare_changes(left, left->total_change, right, right->total_change);
    return order ? order : compare_self(left, right);
}

void function_changes_find(function_changes *changes, const struct profile *profile,
                           const struct profile *base, bool as_called)
{
    const struct noise noise = measure_noise(profile, base);
    CLEANUP(interner_deinit) struct interner names = {0};
    add_shares(changes, &names, profile, false, as_called);
    add_shares(changes, &names, base, true, as_called);
    judge_changes(changes, &noise);
    ARRAY_SORT(changes, compare_self);
}
