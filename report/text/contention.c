#include "report/text/contention.h"

#include "base/clock.h"
#include "report/text/hang.h"
#include "report/text/json.h"
#include "report/text/values.h"

#include <inttypes.h>

static void name_lock(enum wait_kind kind, const char *type, const char *object, struct buffer *out)
{
    const struct hang_thread waiter = {.wait = {.kind = kind, .type = type}, .object = object};
    if (kind == WAIT_RUNTIME && object)
        buffer_append_string(out, object);
    else
        hang_name_object(&waiter, out);
}

void lock_describe(const struct profile *profile, const struct lock_cost *cost, struct buffer *out)
{
    const struct profile_lock *lock = &profile->locks.items[cost->lock];
    if (cost->object)
        name_lock(cost->kind, lock->type, cost->object, out);
    else
        buffer_append_string(out, "locks that could not be told apart");
    if (cost->has_namesake && lock->address)
        buffer_printf(out, " at 0x%" PRIx64, lock->address);
}

void lock_party_name(const struct profile *profile, const struct lock_party *party,
                     struct buffer *out)
{
    if (party->threads > 1) {
        buffer_printf(out, "%s threads", format_count(party->threads).text);
        return;
    }
    buffer_printf(out, "%s %d", party->activity.thread == PROFILE_NONE ? "process" : "thread",
                  party->tid);
    if (party->name[0])
        buffer_printf(out, " (%s)", party->name);
    if (party->activity.thread != PROFILE_NONE)
        append_whereabouts(out, profile, profile_process_of(profile, party->activity.thread));
}

void lock_party_state(const struct lock_party *party, struct buffer *out)
{
    const struct profile_activity *activity = &party->activity;
    if (activity->stack == PROFILE_NONE)
        buffer_append_string(out,
                             activity->thread == PROFILE_NONE ? "no stack" : "stack not caught");
    else if (activity_is_running(activity))
        buffer_append_string(out, "running");
    else
        buffer_printf(out, "blocked%s%s", activity->syscall ? " in " : "",
                      activity->syscall ? activity->syscall : "");
}

void lock_headline(const struct profile *profile, const struct lock_cost *cost, uint64_t duration,
                   struct buffer *out)
{
    double queue = share_of(cost->amount, duration);
    if (queue >= 1)
        buffer_printf(out, "on average %.1f threads wait for ", queue);
    else
        buffer_printf(out, "%s of one thread's time is lost waiting for ",
                      format_percent(cost->amount, duration).text);
    lock_describe(profile, cost, out);
    if (cost->culprit != PROFILE_NONE)
        buffer_printf(out, ", whose holder is mostly in %s",
                      profile->functions.items[cost->culprit].name);
    if (cost->culprit_caller != PROFILE_NONE)
        buffer_printf(out, " < %s", profile->functions.items[cost->culprit_caller].name);
}

void stall_describe(const struct stall *stall, struct buffer *out)
{
    const struct profile_activity *activity = &stall->activity;
    if (activity_is_running(activity)) {
        buffer_append_string(out, stall->waits_for_cpu ? "waits for a CPU" : "runs");
    } else if (stall->lock != PROFILE_NONE) {
        buffer_append_string(out, stall->object ? "waits for " : "waits for a lock");
        if (stall->object)
            name_lock(stall->kind, stall->type, stall->object, out);
    } else if (activity->state == 'T' || activity->state == 't') {
        buffer_append_string(out, "is stopped");
    } else {
        buffer_printf(out, "is blocked in %s",
                      activity->syscall ? activity->syscall : "the kernel");
        if (stall->object)
            buffer_printf(out, " on %s", stall->object);
    }
}

static void json_amount(struct json *json, const char *key, const struct profile *profile,
                        uint64_t amount)
{
    if (profile->unit == UNIT_NANOSECONDS)
        json_time(json, key, (int64_t)amount, NS_PER_SECOND);
    else
        json_null(json, key);
}

static void json_parties(struct json *json, const char *key, const struct profile *profile,
                         const lock_parties *parties, bool are_holders)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(party, parties) {
        const struct profile_activity *activity = &party->activity;
        json_newline(json);
        json_begin_object(json, NULL);
        json_amount(json, "seconds", profile, party->amount);
        json_unsigned(json, "threads", party->threads);
        json_integer(json, "tid", party->tid);
        json_string(json, "name", party->name);
        if (are_holders) {
            json_string(json, "state",
                        activity->stack == PROFILE_NONE ? NULL
                        : activity_is_running(activity) ? "running"
                                                        : "blocked");
            json_string(json, "syscall", activity->syscall);
            json_bool(json, "inferred", party->inferred);
        }
        json_stack(json, "frames", profile, activity->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_address(struct json *json, const struct profile_lock *lock)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append_string(&text, "0x");
    buffer_append_hex(&text, lock->address);
    json_string(json, "address", lock->address ? buffer_string(&text) : NULL);
}

void json_locks(struct json *json, const char *key, const struct profile *profile,
                const struct locks *locks)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(cost, &locks->costs) {
        const struct profile_lock *lock = &profile->locks.items[cost->lock];
        json_newline(json);
        json_begin_object(json, NULL);
        json_string(json, "object", cost->object);
        json_string(json, "kind", wait_kind_name(cost->kind));
        json_string(json, "type", lock->type);
        if (profile_names_hosts(profile))
            json_host(json, profile, &profile->processes.items[lock->process]);
        json_integer(json, "pid", profile->processes.items[lock->process].pid);
        json_address(json, lock);
        json_amount(json, "wait_seconds", profile, cost->amount);
        json_amount(json, "no_holder_seconds", profile, cost->unexplained);
        json_amount(json, "no_stack_seconds", profile, cost->uncaught);
        json_parties(json, "waiters", profile, &cost->waiters, false);
        json_parties(json, "holders", profile, &cost->holders, true);
        json_end_object(json);
    }
    json_end_array(json);
}

static void json_stall_wait(struct json *json, const struct profile *profile,
                            const struct stall *stall)
{
    if (activity_is_running(&stall->activity)) {
        json_null(json, "waits_for");
        return;
    }
    json_begin_object(json, "waits_for");
    json_string(json, "kind", wait_kind_name(stall->kind));
    json_string(json, "object", stall->object);
    CLEANUP(interner_deinit) struct interner listed = {0};
    json_begin_array(json, "holders");
    ARRAY_FOR_EACH(holder, &stall->holders) {
        bool added;
        intern(&listed, &holder->tid, sizeof holder->tid, &added);
        if (added)
            json_integer(json, NULL, holder->tid);
    }
    json_end_array(json);
    json_parties(json, "holder_stacks", profile, &stall->holders, true);
    json_end_object(json);
}

void json_stalls(struct json *json, const char *key, const struct profile *profile,
                 const struct stalls *stalls)
{
    json_begin_array(json, key);
    ARRAY_FOR_EACH(stall, &stalls->list) {
        const struct profile_activity *activity = &stall->activity;
        const struct profile_thread *thread = &profile->threads.items[activity->thread];
        const struct profile_process *process = profile_process_of(profile, activity->thread);
        json_newline(json);
        json_begin_object(json, NULL);
        json_time(json, "start", stall->start, NS_PER_SECOND);
        json_time(json, "offset",
                  stall->start - profile->recordings.items[process->recording].begin,
                  NS_PER_SECOND);
        json_time(json, "seconds", stall->end - stall->start, NS_PER_SECOND);
        if (profile_names_hosts(profile))
            json_host(json, profile, process);
        json_integer(json, "pid", process->pid);
        json_integer(json, "tid", thread->tid);
        json_string(json, "name", thread->name);
        json_string(json, "function", profile->functions.items[stall->function].name);
        json_string(json, "state",
                    !activity_is_running(activity) ? "blocked"
                    : stall->waits_for_cpu         ? "runnable"
                                                   : "running");
        json_string(json, "syscall", activity->syscall);
        json_bool(json, "may_be_idle", stall->may_be_idle);
        json_stack(json, "frames", profile, activity->stack);
        json_stall_wait(json, profile, stall);
        json_end_object(json);
    }
    json_end_array(json);
}
