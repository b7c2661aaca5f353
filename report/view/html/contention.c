/* The locks that threads waited for, and the stalls. Times are microseconds, as on the timeline. */
#include "report/text/contention.h"

#include "base/clock.h"
#include "report/analysis/functions.h"
#include "report/analysis/summary.h"
#include "report/view/html/page.h"

enum { LOCK_LIMIT = 100, STALL_LIMIT = 300, PARTY_LIMIT = 4 };

/* Empties the buffer. */
static void write_buffer(struct json *json, const char *key, struct buffer *text)
{
    page_write_text(json, key, buffer_string(text));
    text->length = 0;
}

static void write_calls(struct json *json, const struct profile *profile,
                        const struct profile_activity *activity)
{
    uint32_t first = activity->stack == PROFILE_NONE ? 0 : blocking_call_depth(profile, activity);
    page_write_frames(json, "frames", profile, activity->stack, first);
}

/* Time that has no stack to show. */
static void write_remainder(struct json *json, uint64_t amount, const char *text)
{
    if (!amount)
        return;
    json_begin_object(json, NULL);
    json_unsigned(json, "time", amount / NS_PER_US);
    json_string(json, "text", text);
    json_begin_array(json, "frames");
    json_end_array(json);
    json_end_object(json);
}

static void write_parties(struct json *json, const struct profile *profile,
                          const lock_parties *parties, bool are_holders)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    uint64_t rest = 0;
    ARRAY_FOR_EACH(party, parties) {
        if (party - parties->items >= PARTY_LIMIT) {
            rest += party->amount;
            continue;
        }
        lock_party_name(profile, party, &text);
        if (are_holders) {
            buffer_append_string(&text, ", ");
            lock_party_state(party, &text);
            buffer_append_string(&text, party->inferred ? " (inferred)" : "");
        }
        json_begin_object(json, NULL);
        json_unsigned(json, "time", party->amount / NS_PER_US);
        write_buffer(json, "text", &text);
        write_calls(json, profile, &party->activity);
        json_end_object(json);
    }
    write_remainder(json, rest, "in other places");
}

static void write_lock(struct json *json, const struct profile *profile,
                       const struct lock_cost *cost)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    json_begin_object(json, NULL);
    lock_describe(profile, cost, &text);
    if (profile->processes.count > profile->recordings.count)
        buffer_printf(&text, " in process %d",
                      profile->processes.items[profile->locks.items[cost->lock].process].pid);
    append_whereabouts(&text, profile,
                       &profile->processes.items[profile->locks.items[cost->lock].process]);
    write_buffer(json, "name", &text);
    json_unsigned(json, "time", cost->amount / NS_PER_US);
    json_unsigned(json, "threads", cost->threads);
    if (cost->culprit != PROFILE_NONE)
        buffer_append_string(&text, profile->functions.items[cost->culprit].name);
    if (cost->culprit_caller != PROFILE_NONE)
        buffer_printf(&text, " < %s", profile->functions.items[cost->culprit_caller].name);
    write_buffer(json, "culprit", &text);
    json_begin_array(json, "holders");
    write_parties(json, profile, &cost->holders, true);
    write_remainder(json, cost->uncaught, "a thread whose stack was not caught before it let go");
    write_remainder(json, cost->unexplained,
                    "none that was seen: the lock records none, or was changing hands");
    json_end_array(json);
    json_begin_array(json, "waiters");
    write_parties(json, profile, &cost->waiters, false);
    json_end_array(json);
    json_end_object(json);
}

void page_write_locks(struct json *json, const struct profile *profile)
{
    CLEANUP(locks_deinit) struct locks locks;
    locks_init(&locks, profile);
    if ((!locks.costs.count && !locks.unrecorded) || profile->unit != UNIT_NANOSECONDS) {
        json_null(json, "locks");
        return;
    }
    uint64_t duration = (uint64_t)summary_duration(profile);
    const struct lock_cost *notable = locks_notable(&locks, duration);
    CLEANUP(buffer_deinit) struct buffer headline = {0};
    if (notable)
        lock_headline(profile, notable, duration, &headline);
    else if (locks.unrecorded)
        buffer_printf(&headline,
                      "%s of the samples wait for locks, but the input does not say for which",
                      format_percent(locks.unrecorded, profile->amount).text);
    json_begin_object(json, "locks");
    write_buffer(json, "headline", &headline);
    json_unsigned(json, "count", locks.costs.count);
    json_begin_array(json, "list");
    for (size_t i = 0; i < locks.costs.count && i < LOCK_LIMIT; i++)
        write_lock(json, profile, &locks.costs.items[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_stall(struct json *json, const struct profile *profile, const struct stall *stall,
                        const uint32_t *thread_index)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    stall_describe(stall, &text);
    buffer_printf(&text, ", in %s%s", profile->functions.items[stall->function].name,
                  stall->may_be_idle ? " (may be idle)" : "");
    json_begin_object(json, NULL);
    json_unsigned(json, "thread", thread_index[stall->activity.thread]);
    json_integer(json, "start", (stall->start - profile->begin) / NS_PER_US);
    json_integer(json, "duration", (stall->end - stall->start) / NS_PER_US);
    write_buffer(json, "text", &text);
    json_bool(json, "mayBeIdle", stall->may_be_idle);
    write_calls(json, profile, &stall->activity);
    json_begin_array(json, "holders");
    write_parties(json, profile, &stall->holders, true);
    json_end_array(json);
    json_end_object(json);
}

void page_write_stalls(struct json *json, const struct profile *profile,
                       const uint32_t *thread_index)
{
    CLEANUP(stalls_deinit) struct stalls stalls = {0};
    if (profile->count && stalls_can_be_seen(profile))
        stalls_init(&stalls, profile);
    json_begin_object(json, "stalls");
    json_unsigned(json, "count", stalls.list.count);
    json_begin_array(json, "list");
    for (size_t i = 0; i < stalls.list.count && i < STALL_LIMIT; i++)
        write_stall(json, profile, &stalls.list.items[i], thread_index);
    json_end_array(json);
    json_end_object(json);
}
