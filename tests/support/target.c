#include "tests/support/target.h"

#include "sampler/target/live/thread.h"
#include "tests/support/children.h"

struct child *target_start(const char *source, const char *arguments)
{
    struct child *child = child_start("%s %s", fixture_build(source, "gcc -O2 -g"), arguments);
    child_expect(child, "ready");
    return child;
}

bool yama_restricts(void)
{
    const char *scope = "/proc/sys/kernel/yama/ptrace_scope";
    return geteuid() && access(scope, R_OK) == 0 && *read_text(scope) != '0';
}

char thread_state(pid_t tid)
{
    struct thread_stat stat = {0};
    proc_read_stat_of(tid, &stat);
    return stat.state;
}

static struct target *open_with_threads(pid_t pid, struct id_array *tids)
{
    struct target *process = NULL;
    WAIT_UNTIL((error_destroy(live_target_open(pid, &process)), process != NULL));
    target_list_threads(process, tids);
    return process;
}

bool all_threads_untraced_in(pid_t pid, const char *states)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    DESTROY(target) struct target *process = open_with_threads(pid, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        struct thread_status status;
        struct thread_stat stat;
        if (target_read_status(process, *tid, &status) && target_read_stat(process, *tid, &stat) &&
            (status.tracer || !strchr(states, stat.state)))
            return false;
    }
    return true;
}

void assert_left_alone(pid_t pid)
{
    if (!all_threads_untraced_in(pid, "RSDZX"))
        test_fail("process %d is stopped or traced:\n%s", pid,
                  run_shell("grep -E '^(State|TracerPid)' /proc/%d/task/*/status", pid).out);
}

uint64_t times_run(pid_t pid)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    DESTROY(target) struct target *process = open_with_threads(pid, &tids);
    uint64_t total = 0;
    ARRAY_FOR_EACH(tid, &tids) {
        struct run_mark mark;
        total += target_read_run_mark(process, *tid, &mark) ? mark.run_count : 0;
    }
    return total;
}

struct child *psample_start(const char *format, ...)
{
    struct child *child =
        child_start("psample 9>&1 --ready-fd 9 %s", TEST_FORMAT_ARGUMENTS(format));
    child_expect(child, "");
    return child;
}

pid_t psample_worker(const struct child *psample)
{
    return (pid_t)strtol(run_ok("pgrep -P %d", psample->pid), NULL, 10);
}

uint64_t folded_count(const char *folded, const char *text)
{
    uint64_t total = 0;
    char *rest = test_format("%s", folded);
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *count = strrchr(line, ' ');
        require(count);
        total += strstr(line, text) ? strtoull(count, NULL, 10) : 0;
    }
    return total;
}

uint64_t recorded_total(const char *recording, const char *key)
{
    return strtoull(run_ok("sed -n 's/^#: totals.* %s=//p' %s", key, recording), NULL, 10);
}
