#include "sampler/cli/launch.h"

#include "sampler/engine/trace/trace.h"
#include "sampler/target/live/attach.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127, SIGNALLED = 128 };

static _Noreturn void run_when_released(int socket, const struct settings *settings,
                                        const sigset_t *signal_mask)
{
    char go;
    if (read(socket, &go, 1) != 1)
        _exit(EXIT_FAILURE);
    /* Our stdout carries the recording. */
    if (settings->output.path && strcmp(settings->output.path, "-") == 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(settings->targets.command[0], settings->targets.command);
    int cause = errno;
    send(socket, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(NOT_FOUND);
}

struct error *launch_prepare(struct launch *launch, const struct settings *settings,
                             const sigset_t *signal_mask)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_from_errno(errno, "cannot create a socket pair");
    CLEANUP_FD int ours = sockets[0];
    CLEANUP_FD int theirs = sockets[1];
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = fork();
    if (pid < 0)
        return error_from_errno(errno, "cannot fork");
    if (pid == 0) {
        cleanup_fd(&ours);
        run_when_released(theirs, settings, signal_mask);
    }
    *launch = (struct launch){pid, take_fd(&ours), settings->targets.command[0]};
    bool needs_ptrace = !settings->sampling.event || trace_is_wanted(&settings->trace);
    return needs_ptrace ? attach_check_child(pid, launch->name) : NULL;
}

void launch_release(const struct launch *launch)
{
    send(launch->socket, "", 1, MSG_NOSIGNAL);
}

struct error *launch_confirm(struct launch *launch)
{
    int cause;
    bool failed = read(launch->socket, &cause, sizeof cause) == sizeof cause;
    cleanup_fd(&launch->socket);
    if (!failed)
        return NULL;
    struct error *error = error_from_errno(cause, "cannot run %s", launch->name);
    error->exit_status = cause == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
    return error;
}

int launch_exit_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : SIGNALLED + WTERMSIG(wait_status);
}
