#include "tests/support/libc_waits.h"

#include "base/array.h"
#include "base/text.h"
#include "tests/support/cores.h"

#include <stdlib.h>

struct waiter {
    const char *tid, *name, *kind, *address, *holder, *access;
    bool is_partly_known;
};

struct scene {
    struct waiter waiters[256];
    size_t count;
    bool may_be_vague;
    const char *ids; /* a line " INNER OUTER" for each thread, if the report has the latter */
};

static const char *reported_id(const struct scene *scene, const char *inner)
{
    const char *line = scene->ids ? strstr(scene->ids, test_format("\n%s ", inner)) : NULL;
    return line ? test_format("%ld", strtol(line + strlen(inner) + 2, NULL, 10)) : inner;
}

static void read_scene(struct scene *scene, struct child *child, const char *partly_known)
{
    for (char *line; strcmp(line = child_expect(child, ""), "ready") != 0;) {
        require(scene->count < COUNT_OF(scene->waiters) && strcmp(strsep(&line, " "), "wait") == 0);
        struct waiter *waiter = &scene->waiters[scene->count++];
        const char **fields[] = {&waiter->tid,     &waiter->name,   &waiter->kind,
                                 &waiter->address, &waiter->holder, &waiter->access};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            require((*fields[i] = strsep(&line, " ")));
        waiter->is_partly_known =
            *partly_known == '*' || strstr(partly_known, test_format(" %s ", waiter->name));
    }
    require(scene->count);
    scene->may_be_vague = *partly_known == '*';
    await_quiet(child->pid);
}

/* Returns what is wrong, or "". */
static const char *judge_wait(const struct scene *scene, const struct waiter *waiter,
                              json_object *report)
{
    json_object *thread = report_thread_with_id(report, reported_id(scene, waiter->tid));
    require(thread);
    json_object *wait = report_value(thread, "waits_for");
    const char *holders =
        test_format("[%s]", strcmp(waiter->holder, "0") ? reported_id(scene, waiter->holder) : "");
    bool has_kind = strcmp(report_text(wait, "kind"), waiter->kind) == 0;
    bool has_holder = strcmp(report_text(wait, "holders"), holders) == 0;
    bool has_address = strcmp(waiter->address, "0") == 0 ||
                       strcmp(report_text(wait, "address"), waiter->address) == 0;
    bool has_access =
        *waiter->access == '-' || !strcmp(report_text(wait, "access"), waiter->access);
    /* One that was woken is still inside its condition wait. */
    bool is_vague =
        strcmp(report_text(wait, "kind"), "futex") == 0 ||
        (!strcmp(waiter->name, "woken") && !strcmp(report_text(wait, "kind"), "condvar"));
    /* A lock that records no holder is still known to be one. */
    is_vague &= scene->may_be_vague || strcmp(waiter->name, "malloc") != 0;
    bool is_right = waiter->is_partly_known
                        ? ((has_kind && has_access) || is_vague) &&
                              (has_holder || strcmp(report_text(wait, "holders"), "[]") == 0)
                        : has_kind && has_holder && has_address && has_access;
    if (is_right && !report_value(wait, "gone_holder"))
        return "";
    return test_format("\n%s waits for %s %s held by %s, not %s", waiter->name, waiter->kind,
                       waiter->address, holders, report_text(thread, "waits_for"));
}

static const struct waiter *find_waiter(const struct scene *scene, const char *tid)
{
    for (size_t i = 0; i < scene->count; i++) {
        if (strcmp(scene->waiters[i].tid, tid) == 0)
            return &scene->waiters[i];
    }
    return NULL;
}

/* The program's cycles have one thread or two. */
static const char *judge_deadlock(const struct scene *scene, const struct waiter *waiter,
                                  json_object *report)
{
    const struct waiter *other = find_waiter(scene, waiter->holder);
    bool is_in_cycle = other && find_waiter(scene, other->holder) == waiter;
    json_object *thread = report_thread_with_id(report, reported_id(scene, waiter->tid));
    bool is_claimed = strcmp(report_text(thread, "verdict"), "deadlock") == 0;
    if (is_claimed == is_in_cycle ||
        (is_in_cycle && (waiter->is_partly_known || other->is_partly_known)))
        return "";
    return test_format("\n%s is %sdeadlocked", waiter->name, is_in_cycle ? "" : "not ");
}

static json_object *take_report(struct scene *scene, struct child *child, enum libc_view view,
                                const char *runner)
{
    pid_t pid = child->pid;
    bool by_kernel = (view & VIEW_CORE) && kernel_writes_cores();
    if (view & VIEW_IN_NAMESPACE)
        pid = (pid_t)strtol(run_ok("cat /proc/%d/task/*/children", pid), NULL, 10);
    if ((view & VIEW_IN_NAMESPACE) && !by_kernel)
        scene->ids =
            run_ok("echo; awk '/^NSpid/ { print $NF, $(NF - 1) }' /proc/%d/task/*/status", pid);
    if (!(view & (VIEW_CORE | VIEW_GCORE)))
        return report_parse(run_ok("%s psample --dump --json -p %d", runner, pid));
    if (!by_kernel)
        return core_report("%s", core_by_gcore(pid));
    run_ok("rm -f core*; prlimit --core=unlimited --pid %d", pid);
    child_wait(child);
    return core_report("core*");
}

json_object *check_libc_waits(struct libc_build build, const char *mode, enum libc_view view)
{
    const char *unshare = view & VIEW_IN_NAMESPACE ? "unshare --pid --fork --mount-proc" : "";
    if (*unshare && run_shell("%s true", unshare).status != 0)
        test_skip("cannot make a pid namespace");
    struct child *child = child_start("prlimit --core=0: %s %s %s", unshare, build.program, mode);
    struct scene *scene = test_own(mem_zalloc(1, sizeof *scene));
    read_scene(scene, child, build.partly_known);
    if (build.once_ready)
        run_ok("%s", build.once_ready);
    json_object *report = take_report(scene, child, view, build.runner ? build.runner : "");
    if (!child->reaped)
        child_kill(child);
    const char *faults = "";
    for (const struct waiter *waiter = scene->waiters; waiter < scene->waiters + scene->count;
         waiter++)
        faults = test_format("%s%s%s", faults, judge_wait(scene, waiter, report),
                             judge_deadlock(scene, waiter, report));
    if (strcmp(mode, "idle") == 0 && *build.partly_known != '*' &&
        strcmp(report_text(report, "verdict"), "idle") != 0)
        faults = test_format("%s\nit is idle, not: %s", faults, report_text(report, "headline"));
    if (*faults) {
        /* cmocka would cut so long a message. */
        fprintf(stderr, "%s\n", faults);
        test_fail("%s %s, in view %d", build.program, mode, view);
    }
    return report;
}

void copy_with_version(const char *library, const char *copy, const char *version,
                       const char *other)
{
    require(strlen(version) == strlen(other));
    run_ok("LC_ALL=C sed -z 's/^%s$/%s/; s/release version %s/release version %s/' %s >%s &&"
           " chmod +x %s && ! cmp -s %s %s",
           version, other, version, other, library, copy, copy, library, copy);
}
