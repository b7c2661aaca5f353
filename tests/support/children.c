#include "tests/support/children.h"

#include "base/array.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static ARRAY(struct child *) children;

static _Noreturn void become_shell(const char *command, int in, int out, int err)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    /* A shell starts background jobs with some of these ignored. */
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    dup2(in, STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(127);
}

static struct child *start(char *command)
{
    int in[2], out[2];
    int err = memfd_create("stderr", MFD_CLOEXEC);
    require(err >= 0 && fcntl(err, F_SETFL, O_APPEND) == 0);
    require(pipe2(in, O_CLOEXEC) == 0 && pipe2(out, O_CLOEXEC) == 0);
    int64_t now = clock_monotonic();
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0)
        become_shell(command, in[0], out[1], err);
    setpgid(pid, pid);
    close(in[0]);
    close(out[1]);
    struct child *child = test_own(mem_alloc(sizeof *child));
    *child = (struct child){pid, in[1], out[0], err, now, false, command};
    ARRAY_PUSH(&children, child);
    return child;
}

struct child *child_start(const char *format, ...)
{
    return start(test_format("exec %s", TEST_FORMAT_ARGUMENTS(format)));
}

static char *stderr_so_far(const struct child *child)
{
    return read_text(test_format("/proc/self/fd/%d", child->err));
}

static void await_readable(const struct child *child, int fd, int64_t since)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    for (int ready = -1; ready < 0;) {
        struct timespec left =
            timespec_from_ns(since + TEST_TIMEOUT_SECONDS * NS_PER_SECOND - clock_monotonic());
        ready = ppoll(&watched, 1, &left, NULL);
        if (ready == 0)
            test_fail("timed out: %s\n%s", child->command, stderr_so_far(child));
    }
}

char *child_expect(struct child *child, const char *prefix)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    for (int64_t since = clock_monotonic();;) {
        char character;
        await_readable(child, child->out, since);
        if (read(child->out, &character, 1) != 1)
            test_fail("no \"%s\" from: %s\n%s", prefix, child->command, stderr_so_far(child));
        if (character != '\n')
            buffer_append_char(&line, character);
        else if (text_starts_with(buffer_string(&line), prefix))
            return test_format("%s", line.data + strlen(prefix));
        else
            line.length = 0;
    }
}

void child_send(struct child *child, const char *text)
{
    require(file_write_all(child->in, text, strlen(text)));
}

static void close_pipes(struct child *child)
{
    cleanup_fd(&child->in);
    cleanup_fd(&child->out);
    cleanup_fd(&child->err);
}

static char *read_to_end(const struct child *child, int64_t since)
{
    enum { STEP = 1 << 16 };
    struct buffer out = {0};
    for (ssize_t got = 1; got > 0; out.length += (size_t)(got > 0 ? got : 0)) {
        await_readable(child, child->out, since);
        got = read(child->out, buffer_reserve(&out, STEP), STEP);
    }
    return test_own(buffer_take(&out));
}

static int64_t ns_from_timeval(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * NS_PER_US;
}

struct run child_wait(struct child *child)
{
    int64_t since = clock_monotonic();
    cleanup_fd(&child->in);
    struct run run = {.out = read_to_end(child, since)};
    CLEANUP_FD int ended = (int)syscall(SYS_pidfd_open, child->pid, 0);
    require(ended >= 0);
    await_readable(child, ended, since);
    run.elapsed = clock_monotonic() - child->start;

    int status;
    struct rusage usage;
    require(wait4(child->pid, &status, 0, &usage) == child->pid);
    child->reaped = true;
    run.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    run.cpu = ns_from_timeval(usage.ru_utime) + ns_from_timeval(usage.ru_stime);
    run.peak_memory = (size_t)usage.ru_maxrss * 1024;
    run.err = stderr_so_far(child);
    close_pipes(child);
    if (strstr(run.err, "Sanitizer") || strstr(run.err, ": runtime error: "))
        test_fail("a sanitizer stopped: %s\n%s", child->command, run.err);
    return run;
}

void child_kill(struct child *child)
{
    /* Only until it is reaped is its id sure not to be someone else's. */
    if (!child->reaped) {
        kill(-child->pid, SIGKILL);
        kill(child->pid, SIGKILL);
        /* A frozen or traced child does not die at once. It is not worth hanging for. */
        struct pollfd ended = {(int)syscall(SYS_pidfd_open, child->pid, 0), POLLIN, 0};
        poll(&ended, 1, 5000);
        cleanup_fd(&ended.fd);
        waitpid(child->pid, NULL, WNOHANG);
        child->reaped = true;
    }
    close_pipes(child);
}

void children_kill_all(void)
{
    while (children.count)
        child_kill(children.items[--children.count]);
}

struct run run_shell(const char *format, ...)
{
    return child_wait(start(TEST_FORMAT_ARGUMENTS(format)));
}

char *run_ok(const char *format, ...)
{
    char *command = TEST_FORMAT_ARGUMENTS(format);
    struct run run = child_wait(start(command));
    if (run.status != 0)
        test_fail("exit status %d from: %s\n%.3000s\n%.6000s", run.status, command, run.out,
                  run.err);
    return run.out;
}
