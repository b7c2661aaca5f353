#include "sampler/target/live/attach.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>

#define LONGEST_EXEC NS_PER_SECOND
enum { YAMA_DESCENDANTS = 1, YAMA_ADMIN_ONLY = 2, YAMA_NONE_ALLOWED = 3 };
enum { CANDIDATES_SHOWN = 20, COMMAND_SHOWN = 60, COMM_LENGTH = 15, MOUNTS_LIMIT = 16 << 20 };

struct error *attach_explain(const struct refusal *refusal)
{
    pid_t pid = refusal->pid;
    if (refusal->yama_scope >= YAMA_NONE_ALLOWED)
        return error_create("cannot attach to %d: Yama forbids all ptrace until the next boot "
                            "(kernel.yama.ptrace_scope is 3)",
                            pid);
    if (refusal->has_capability)
        return error_create("cannot attach to %d despite CAP_SYS_PTRACE: it is outside this user "
                            "namespace, or AppArmor or SELinux forbids it; see the audit log",
                            pid);
    if (refusal->own_uid == 0)
        return error_create("cannot attach to %d: root lacks CAP_SYS_PTRACE here, as in a "
                            "container; start it with --cap-add SYS_PTRACE (Kubernetes: "
                            "securityContext.capabilities), or run psample on the host",
                            pid);
    if (refusal->own_uid != refusal->target_uid)
        return error_create("cannot attach to %d: it belongs to another user (uid %u); run psample "
                            "as that user or with sudo",
                            pid, refusal->target_uid);
    if (refusal->yama_scope >= YAMA_DESCENDANTS)
        return error_create("cannot attach to %d: Yama restricts ptrace (kernel.yama.ptrace_scope "
                            "is %d); use sudo, %sor run 'sysctl kernel.yama.ptrace_scope=0'",
                            pid, refusal->yama_scope,
                            refusal->yama_scope < YAMA_ADMIN_ONLY
                                ? "start the program with 'psample -- COMMAND', "
                                : "");
    return error_create("cannot attach to %d: it is not dumpable (it changed its user, has "
                        "capabilities or asked not to be); run psample with sudo",
                        pid);
}

static int yama_scope(void)
{
    CLEANUP(buffer_deinit) struct buffer scope = {0};
    return file_read_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 16, &scope) && scope.length
               ? scope.data[0] - '0'
               : 0;
}

static bool proc_hides_processes(void)
{
    CLEANUP(buffer_deinit) struct buffer mounts = {0};
    file_read_at(AT_FDCWD, "/proc/self/mounts", MOUNTS_LIMIT, &mounts);
    bool hides = false;
    for (char *rest = buffer_string(&mounts); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, " /proc proc "))
            hides = strstr(line, "hidepid=");
    }
    return hides;
}

bool attach_is_hidden(pid_t pid, pid_t tid)
{
    struct thread_stat stat;
    bool exists = (pid == tid ? kill(pid, 0) : tgkill(pid, tid, 0)) == 0 || errno == EPERM;
    return exists && !proc_read_stat_of(pid, &stat) && proc_hides_processes();
}

struct error *attach_check_child(pid_t pid, const char *name)
{
    int scope = yama_scope();
    if (scope < YAMA_ADMIN_ONLY)
        return NULL;
    DESTROY(target) struct target *process = NULL;
    DESTROY(error) struct error *error = live_target_open(pid, &process);
    if (!error)
        return NULL;
    return error_create(
        "cannot sample %s, so it was not started: Yama %s "
        "(kernel.yama.ptrace_scope is %d); %s'-e cpu-clock' profiles CPU time "
        "without ptrace",
        name,
        scope == YAMA_ADMIN_ONLY ? "allows ptrace only with CAP_SYS_PTRACE"
                                 : "forbids all ptrace until the next boot",
        scope,
        scope == YAMA_ADMIN_ONLY ? "use sudo, or run 'sysctl kernel.yama.ptrace_scope=1'; " : "");
}

static struct error *explain_refusal(const struct thread_status *target)
{
    struct thread_status own = {0};
    proc_read_status_of(getpid(), &own);
    return attach_explain(&(struct refusal){
        .pid = target->pid,
        .own_uid = geteuid(),
        .target_uid = target->uid,
        .has_capability = own.capabilities >> CAP_SYS_PTRACE & 1,
        .yama_scope = yama_scope(),
    });
}

char *attach_explain_failure(pid_t pid, const struct error *error)
{
    struct thread_status status;
    if ((error->errno_value != EACCES && error->errno_value != EPERM) ||
        !proc_read_status_of(pid, &status))
        return mem_strdup(error->message);
    DESTROY(error) struct error *refusal = explain_refusal(&status);
    return mem_strdup(refusal->message);
}

/* While a thread other than the leader calls exec, the process looks like a zombie. */
static struct error *open_past_exec(pid_t pid, struct target **process)
{
    for (int64_t deadline = clock_monotonic() + LONGEST_EXEC, tries = 0;; tries++) {
        struct thread_stat stat;
        struct error *error = live_target_open(pid, process);
        if (!error || error->errno_value != ESRCH || clock_monotonic() > deadline ||
            (tries > 2 &&
             (!proc_read_stat_of(pid, &stat) || (stat.state == 'Z' && stat.thread_count <= 1))))
            return error;
        error_destroy(error);
        usleep(200);
    }
}

char *attach_explain_loss(const struct target *process, pid_t tid)
{
    struct thread_status status;
    if (attach_is_hidden(process->pid, tid))
        return mem_format("process %d has changed its user or is no longer dumpable, and /proc "
                          "hides it now (hidepid); run psample with sudo",
                          process->pid);
    if (proc_thread_denies_only_ptrace(process, tid) && yama_scope() >= YAMA_DESCENDANTS)
        return mem_format("Yama no longer lets psample read process %d (kernel.yama.ptrace_scope "
                          "is %d); run psample with sudo",
                          process->pid, yama_scope());
    if (target_read_status(process, tid, &status) && status.uid != geteuid())
        return mem_format("process %d now belongs to another user (uid %u), so its stacks cannot "
                          "be read; run psample with sudo",
                          process->pid, status.uid);
    return mem_format("process %d is no longer dumpable (it changed its user or group, gained "
                      "capabilities or asked not to be), so its stacks cannot be read; run psample "
                      "with sudo",
                      process->pid);
}

struct error *attach_open(pid_t pid, struct target **process)
{
    struct thread_status status;
    struct thread_stat stat;
    if (access("/proc/self/task", F_OK) < 0)
        return error_create("cannot attach to %d: /proc is not mounted for this pid namespace",
                            pid);
    bool is_listed = false;
    /* A thread that takes over as the leader makes one reading fail. */
    for (int attempt = 0; attempt < 3 && !is_listed; attempt++)
        is_listed = proc_read_status_of(pid, &status) && proc_read_stat_of(pid, &stat);
    if (!is_listed && attach_is_hidden(pid, pid))
        return error_create("cannot attach to %d: it exists, but /proc hides it (hidepid), as it "
                            "does other users' processes; run psample as its user or with sudo",
                            pid);
    if (!is_listed)
        return error_create("cannot attach to %d: no such process (a process in a container has "
                            "another pid outside it)",
                            pid);
    if (stat.is_kernel_thread)
        return error_create("cannot attach to %d: %s is a kernel thread; -a samples the kernel too",
                            pid, stat.name);

    struct error *error = open_past_exec(status.pid, process);
    int cause = error ? error->errno_value : 0;
    if (cause != ESRCH && cause != EACCES && cause != EPERM)
        return error;
    error_destroy(error);
    if (cause != ESRCH)
        return explain_refusal(&status);
    return error_create("cannot attach to %d: it has exited, and its parent (pid %d) has not "
                        "waited for it",
                        pid, stat.parent);
}

struct named_process {
    pid_t pid, parent;
    char command[COMMAND_SHOWN + 1];
};

static bool has_name(pid_t pid, const char *name, struct named_process *candidate)
{
    struct thread_stat stat;
    if (pid == getpid() || !proc_read_stat_of(pid, &stat) || stat.is_kernel_thread)
        return false;
    char path[64], executable[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    bool has_executable = readlink(path, executable, sizeof executable - 1) > 0;
    if (stat.state == 'Z' && !has_executable && stat.thread_count < 2)
        return false;
    if (text_ends_with(executable, " (deleted)"))
        executable[strlen(executable) - strlen(" (deleted)")] = '\0';
    /* The kernel cuts names short, so a cut one counts only when nothing tells the whole. */
    bool cut_name_fits = strlen(stat.name) == COMM_LENGTH && text_starts_with(name, stat.name) &&
                         !text_starts_with(text_base_name(executable), stat.name);
    if (strcmp(stat.name, name) != 0 && strcmp(text_base_name(executable), name) != 0 &&
        strcmp(executable, name) != 0 && !cut_name_fits)
        return false;

    struct target *process = NULL;
    error_destroy(live_target_open(pid, &process));
    CLEANUP_FREE char *command = process ? proc_read_command_line(process) : NULL;
    target_destroy(process);
    *candidate = (struct named_process){.pid = pid, .parent = stat.parent};
    snprintf(candidate->command, sizeof candidate->command, "%.*s", COMMAND_SHOWN,
             command ? command : stat.name);
    return true;
}

/* The one candidate whose parent is not among them, or 0. */
static pid_t find_ancestor(const struct named_process *candidates, size_t count)
{
    pid_t ancestor = 0;
    for (size_t i = 0; i < count; i++) {
        size_t parent = 0;
        while (parent < count && candidates[parent].pid != candidates[i].parent)
            parent++;
        if (parent == count && ancestor)
            return 0;
        if (parent == count)
            ancestor = candidates[i].pid;
    }
    return ancestor;
}

void attach_list_by_name(const char *name, struct id_array *pids)
{
    CLEANUP_ARRAY struct id_array all = {0};
    proc_list_processes(&all);
    ARRAY_FOR_EACH(each, &all) {
        if (has_name(*each, name, &(struct named_process){0}))
            ARRAY_PUSH(pids, *each);
    }
}

struct error *attach_find_by_name(const char *name, bool family, pid_t *pid)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    CLEANUP_ARRAY ARRAY(struct named_process) found = {0};
    proc_list_processes(&pids);
    ARRAY_FOR_EACH(each, &pids) {
        struct named_process candidate;
        if (has_name(*each, name, &candidate))
            ARRAY_PUSH(&found, candidate);
    }
    if (!found.count)
        return error_create("no process is named '%s'%s", name,
                            geteuid() && proc_hides_processes()
                                ? ", but /proc hides those of other users (hidepid); try sudo"
                                : "");
    *pid = find_ancestor(found.items, found.count);
    if (*pid && (found.count == 1 || family))
        return NULL;

    CLEANUP(buffer_deinit) struct buffer list = {0};
    for (size_t i = 0; i < found.count && i < CANDIDATES_SHOWN; i++)
        buffer_printf(&list, "%s%d (%s)", i ? ", " : "", found.items[i].pid,
                      found.items[i].command);
    return error_create("%zu processes are named '%s': %s%s; choose with -p PID[,PID]%s",
                        found.count, name, buffer_string(&list),
                        found.count > CANDIDATES_SHOWN ? ", ..." : "",
                        *pid ? ", or add -f to sample the parent with its children" : "");
}
