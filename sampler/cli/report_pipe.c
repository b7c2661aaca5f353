#include "sampler/cli/report_pipe.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "format/verdict.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define VIEWER "psample-report"
#define KEPT_RECORDING "psample.smp"

struct report_pipe {
    pid_t viewer; /* 0 for none */
    int lifeline; /* a pipe whose other end only the viewer has */
    const char *recording;
    bool json, check, has_terminal, collects;
};

static char *program_in(const char *directory, size_t length, const char *name)
{
    CLEANUP_FREE char *path = mem_format("%.*s/%s", (int)length, directory, name);
    return access(path, X_OK) == 0 ? TAKE(path) : NULL;
}

char *find_companion(const char *name)
{
    char self[PATH_MAX] = "";
    char *path = NULL;
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 && self[0] == '/')
        path = program_in(self, (size_t)(text_base_name(self) - self) - 1, name);
    for (const char *entry = getenv("PATH"); !path && entry && *entry;) {
        size_t length = strcspn(entry, ":");
        /* Root must not run whatever lies in the current directory. */
        if (entry[0] == '/')
            path = program_in(entry, length, name);
        entry += length + (entry[length] == ':');
    }
    return path;
}

struct error *front_prepare(struct settings *settings)
{
    CLEANUP_FREE char *viewer = find_companion(VIEWER);
    if (settings->hang.top && !viewer)
        return error_create("--top needs " VIEWER ", beside psample or on PATH");
    if (settings->hang.check && !viewer)
        return error_create("--check needs " VIEWER ", beside psample or on PATH");
    if (settings->hang.top && !isatty(STDOUT_FILENO))
        return error_usage("--top needs a terminal; --dump prints one report");
    if (settings->hang.dump && !viewer && !settings->output.path)
        settings->output.path = KEPT_RECORDING;
    return NULL;
}

static int spawn_viewer(const char *path, const struct settings *settings, int recording,
                        int lifeline, pid_t *pid)
{
    const char *arguments[12] = {VIEWER, "--format", settings->hang.top ? "top" : "hang"};
    const char **next = arguments + 3;
    if (settings->hang.json)
        *next++ = "--json";
    if (settings->hang.check)
        *next++ = "--check";
    if (message_is_verbose())
        *next++ = "-v";
    if (settings->output.store) {
        *next++ = "--store";
        *next++ = settings->output.store;
    }
    if (settings->targets.sysroot) {
        *next++ = "--sysroot";
        *next++ = settings->targets.sysroot;
    }
    *next = "-";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, recording, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, lifeline, lifeline);

    /* Ctrl-C ends the look of --dump early; the report on what was seen must still come. */
    sigset_t blocked, defaults;
    sigemptyset(&blocked);
    if (!settings->hang.top)
        sigaddset(&blocked, SIGINT);
    sigfillset(&defaults);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int result = posix_spawn(pid, path, &actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

static struct error *open_pipe(int *reader, int *writer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(errno, "cannot make a pipe to " VIEWER);
    *reader = ends[0];
    *writer = ends[1];
    return NULL;
}

struct error *report_pipe_start(const struct settings *settings, struct report_pipe **out,
                                int *recording_fd)
{
    DESTROY(report_pipe) struct report_pipe *report = mem_alloc(sizeof *report);
    *report = (struct report_pipe){.lifeline = -1,
                                   .recording = settings->output.path,
                                   .json = settings->hang.json,
                                   .check = settings->hang.check,
                                   .has_terminal = settings->hang.top,
                                   .collects = settings->hang.collect};
    CLEANUP_FD int reader = -1, writer = -1, lifeline = -1;
    CLEANUP_FREE char *path = report->collects ? NULL : find_companion(VIEWER);
    if (path) {
        TRY(open_pipe(&reader, &writer));
        TRY(open_pipe(&report->lifeline, &lifeline));
        int failure = spawn_viewer(path, settings, reader, lifeline, &report->viewer);
        if (failure)
            return error_from_errno(failure, "cannot run %s", path);
    }
    *recording_fd = take_fd(&writer);
    *out = TAKE(report);
    return NULL;
}

int report_pipe_quit_fd(const struct report_pipe *report)
{
    return report->lifeline;
}

void report_pipe_suspend(const struct report_pipe *report)
{
    if (!report->has_terminal || !report->viewer)
        return;
    kill(report->viewer, SIGTSTP);
    for (int64_t end = clock_monotonic() + NS_PER_SECOND; clock_monotonic() < end;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)report->viewer, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT) <
                0 ||
            info.si_pid)
            return;
        poll(NULL, 0, 1);
    }
}

void report_pipe_resume(const struct report_pipe *report)
{
    if (report->has_terminal && report->viewer)
        kill(report->viewer, SIGCONT);
}

static int reap_viewer(struct report_pipe *report)
{
    int status = 0;
    while (waitpid(report->viewer, &status, 0) < 0 && errno == EINTR)
        continue;
    report->viewer = 0;
    return status;
}

struct error *report_pipe_finish(struct report_pipe *report, int *exit_status)
{
    if (report->collects) {
        if (strcmp(report->recording, "-") != 0)
            message_info("wrote %s", report->recording);
        return NULL;
    }
    if (!report->viewer) {
        const char *recording = report->recording ? report->recording : KEPT_RECORDING;
        message_warning(VIEWER " is not here, so the evidence is kept in %s", recording);
        message_warning("where it is installed, run: " VIEWER " --format hang %s%s",
                        report->json ? "--json " : "", recording);
        return NULL;
    }
    int status = reap_viewer(report);
    /* As in `psample --dump | head`; but --check must not pass with no verdict. */
    if (WIFSIGNALED(status) && (WTERMSIG(status) != SIGPIPE || report->check))
        return error_create(VIEWER " was killed: %s", strsignal(WTERMSIG(status)));
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_HANG_FOUND)
        *exit_status = EXIT_HANG_FOUND;
    else if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        return error_create(VIEWER " failed with status %d", WEXITSTATUS(status));
    return NULL;
}

void report_pipe_destroy(struct report_pipe *report)
{
    if (!report)
        return;
    if (report->viewer) {
        /* Not SIGKILL: --top has a terminal to put back. */
        kill(report->viewer, SIGTERM);
        kill(report->viewer, SIGCONT);
        reap_viewer(report);
    }
    cleanup_fd(&report->lifeline);
    free(report);
}
