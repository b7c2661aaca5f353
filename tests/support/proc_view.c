#include "tests/support/proc_view.h"

#include "tests/support/test.h"

#include <stdlib.h>
#include <unistd.h>

#define MARK "PSAMPLE_TEST_IN_WHOLE_VIEW"

/* The ninth field holds the flags, and 2097152 is PF_KTHREAD. The shell stays, to reap orphans. */
static const char script[] = "unshare --pid --fork --mount-proc true 2>/dev/null || exec \"$0\"\n"
                             "exec unshare --pid --kill-child --mount-proc sh -ec '\n"
                             "    sleep infinity &\n"
                             "    stat=$(awk \"{ \\$9 = 2097152; print }\" /proc/2/stat)\n"
                             "    mount -t tmpfs none /proc/2\n"
                             "    mkdir -p /proc/2/task/2\n"
                             "    echo \"$stat\" | tee /proc/2/task/2/stat >/proc/2/stat\n"
                             "    " MARK "=yes \"$0\"\n"
                             "    exit' \"$0\"";

void tests_enter_whole_view(char *program)
{
    if (getenv(MARK))
        return;
    setenv(MARK, "no", 1);
    execlp("sh", "sh", "-c", script, program, NULL);
}

bool in_machines_pid_namespace(void)
{
    return strcmp(run_ok("readlink /proc/self/ns/pid"), "pid:[4026531836]\n") == 0;
}

bool view_is_whole(void)
{
    const char *entered = getenv(MARK);
    if (entered && strcmp(entered, "yes") == 0)
        return true;
    const char *refusals = run_shell("ls -l /proc/[0-9]*/fd/ >/dev/null").err;
    return geteuid() == 0 && in_machines_pid_namespace() && !strstr(refusals, "Permission denied");
}
