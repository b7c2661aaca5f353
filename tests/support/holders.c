#include "tests/support/holders.h"

#include "base/array.h"

#include <signal.h>

/* The threads of a core have no names. */
static const char *name_of(json_object *live, json_object *tid)
{
    json_object *thread = report_thread_with_id(live, json_object_get_string(tid));
    return thread ? report_text(thread, "name") : "?";
}

static bool is_lock(const char *kind)
{
    return strcmp(kind, "mutex") == 0 || strcmp(kind, "rwlock") == 0 || strcmp(kind, "once") == 0;
}

/* NULL if the thread is not listed. */
static char *listed_wait(const struct holders_case *wanted, const char *name)
{
    const char *key = test_format(" %s:", name);
    char *found = strstr(test_format(" %s", wanted->waits), key);
    return found ? strtok(found + strlen(key), " ") : NULL;
}

/* Returns what is wrong, or NULL. */
static const char *check_thread(json_object *live, json_object *thread,
                                const struct holders_case *wanted)
{
    const char *name = name_of(live, report_value(thread, "tid"));
    const char *kind = report_text(thread, "waits_for.kind");
    char *holders = listed_wait(wanted, name);
    if (!holders)
        return is_lock(kind) ? test_format("%s waits for a %s", name, kind) : NULL;
    if (strcmp(strsep(&holders, ":"), kind) != 0)
        return test_format("%s waits for a %s", name, kind);
    json_object *found = report_value(thread, "waits_for.holders");
    for (size_t i = 0; i < json_object_array_length(found); i++) {
        const char *holder = name_of(live, json_object_array_get_idx(found, i));
        if (!strstr(test_format(",%s,", holders), test_format(",%s,", holder)))
            return test_format("%s is wrongly said to be behind %s", name, holder);
    }
    size_t count = *holders ? count_occurrences(holders, ",") + 1 : 0;
    if (json_object_array_length(found) < count && !wanted->may_miss)
        return test_format("%s is not said to be behind %s", name, holders);
    return NULL;
}

static void check_report(json_object *live, json_object *report, const char *program,
                         const struct holders_case *wanted)
{
    json_object *threads = report_value(report, "threads");
    const char *verdict = report_text(report, "verdict"), *problem = NULL;
    for (size_t i = 0; !problem && i < json_object_array_length(threads); i++)
        problem = check_thread(live, json_object_array_get_idx(threads, i), wanted);
    if (!problem && !strstr(wanted->verdict, verdict) &&
        !(wanted->may_miss && strcmp(verdict, "blocked") == 0))
        problem = test_format("the verdict is %s", verdict);
    if (problem)
        test_fail("%s %s, %s: %s", program, wanted->name, report == live ? "live" : "core",
                  problem);
}

void check_holders(const char *program, const struct holders_case *wanted, bool with_core)
{
    struct child *child = child_start("%s %s", program, wanted->name);
    if (strstr(child_expect(child, "ready"), "busy"))
        await_computing(child->pid);
    else
        await_quiet(child->pid);
    /* Any other verdict would take a second, and its holders do not. */
    bool needs_time =
        strcmp(wanted->name, "spinning") == 0 || strcmp(wanted->verdict, "deadlock") == 0;
    json_object *live = report_parse(
        run_ok("psample --dump --json %s -p %d", needs_time ? "" : "-d 0.1", child->pid));
    check_report(live, live, program, wanted);
    if (with_core)
        check_report(live, core_report("%s", core_at_end(child, SIGQUIT)), program, wanted);
    child_kill(child);
}

static void check_all(const char *source, const char *command, const struct holders_case *cases,
                      size_t count, bool with_core)
{
    const char *program = fixture_build(source, command);
    for (size_t i = 0; i < count; i++)
        check_holders(program, &cases[i], with_core);
}

void check_c_holders(const char *command, bool with_core)
{
    static const struct holders_case cases[] = {
        {"readers", "blocked", "waiter:rwlock:holder,holder2", false},
        {"leaked", "blocked", "waiter:rwlock: waiter2:rwlock:", false},
        {"upgrade", "deadlock", "waiter:rwlock:waiter", false},
        {"inversion", "deadlock", "waiter:rwlock:holder holder:mutex:waiter", false},
        {"once", "deadlock", "waiter:once:waiter", false},
    };
    check_all("../corpus/ownerless.c", command, cases, COUNT_OF(cases), with_core);
}

void check_cxx_holders(const char *command, bool with_core)
{
    static const struct holders_case cases[] = {
        {"readers", "blocked", "waiter:rwlock:holder,holder2", false},
        {"leaked", "blocked", "waiter:rwlock:", false},
        {"upgrade", "deadlock", "waiter:rwlock:waiter", false},
        {"inversion", "deadlock", "waiter:rwlock:holder holder:mutex:waiter", false},
        {"guard", "deadlock", "waiter:once:waiter", false},
        {"slow-guard", "blocked", "waiter:once:holder", false},
        {"once", "deadlock", "waiter:once:waiter", false},
    };
    check_all("../corpus/ownerless.cc", command, cases, COUNT_OF(cases), with_core);
}

void check_rust_holders(const char *command, bool with_core)
{
    /* It proves that STOP is never set, and that some calls never panic, and so drops releases. */
    bool is_whole_program = strstr(command, "lto=fat");
    const struct holders_case cases[] = {
        {"inversion", "deadlock", "left:mutex:right right:mutex:left", false},
        {"mixed", "deadlock", "left:rwlock:right right:mutex:left", false},
        {"relock", "deadlock", "waiter:mutex:waiter", false},
        {"upgrade", "deadlock", "waiter:rwlock:waiter", false},
        {"reread", "deadlock", "waiter:rwlock:reader reader:rwlock:reader", false},
        /* With no cleanup code, the way to the second release can be a switch of unknown size. */
        {"once", "deadlock", "waiter:once:waiter", strstr(command, "panic=abort")},
        {"slow-once", "blocked", "waiter:once:holder", false},
        {"asleep", "blocked", "waiter:mutex:holder", false},
        {"reading", "blocked", "waiter:mutex:holder", is_whole_program},
        /* The mutex's address may be only in a register, which a live look cannot read. */
        {"in-c", "blocked", "waiter:mutex:holder", true},
        {"spinning", "blocked", "waiter:mutex:holder", is_whole_program},
        {"notified", "blocked", "waiter:mutex:holder condition:mutex:holder", false},
        {"leaked", "blocked", "waiter:mutex:", false},
        {"leaked-notified", "blocked", "waiter:mutex: condition:mutex:", false},
        {"readers", "blocked", "waiter:rwlock:holder,holder2", false},
        {"idle", "idle blocked", "", false},
    };
    check_all("../corpus/ownerless.rs", command, cases, COUNT_OF(cases), with_core);
}
