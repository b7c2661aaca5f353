#include "base/child_job.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Counted in ticks and not by the clock, so that being suspended uses up no patience. */
enum { TICK_MS = 100, STALLED_TICK_LIMIT = 20, TICK_LIMIT = 200 };

struct shared {
    _Atomic unsigned progress;
    _Atomic bool done;
    alignas(max_align_t) char result[];
};

static void close_between(int first, int end)
{
    if (first < end && syscall(SYS_close_range, first, end - 1, 0) < 0) {
        for (int fd = first; fd < end; fd++)
            close(fd);
    }
}

/* A child that is left behind must not keep a reader of our output waiting. */
static void close_others(const struct child_job *job, int lifeline)
{
    for (int first = 0;;) {
        int kept = lifeline >= first ? lifeline : -1;
        for (size_t i = 0; i < CHILD_JOB_FD_COUNT; i++) {
            if (job->fds[i] >= first && (kept < 0 || job->fds[i] < kept))
                kept = job->fds[i];
        }
        if (kept < 0) {
            closefrom(first);
            return;
        }
        close_between(first, kept);
        first = kept + 1;
    }
}

static _Noreturn void be_child(const struct child_job *job, int lifeline, struct shared *shared)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "psample-file");
    signal(SIGXFSZ, SIG_IGN);
    close_others(job, lifeline);
    job->run(job, &shared->progress, shared->result);
    shared->done = true;
    _exit(EXIT_SUCCESS);
}

static bool is_runnable(pid_t pid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    CLEANUP_FD int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text);
    return size > 0 && memmem(text, (size_t)size, ") R ", 4);
}

/* Waiting for a CPU is no fault of the job's. */
static bool await_end(pid_t child, int lifeline, const struct shared *shared)
{
    unsigned seen = 0;
    for (int ticks = 0, stalled = 0; ticks < TICK_LIMIT && stalled < STALLED_TICK_LIMIT;) {
        int ready = poll(&(struct pollfd){lifeline, POLLIN, 0}, 1, TICK_MS);
        if (ready > 0 || shared->done)
            return true;
        if (ready < 0 && errno == EINTR)
            continue;
        unsigned progress = shared->progress;
        stalled = progress != seen ? 0 : stalled + !is_runnable(child);
        seen = progress;
        ticks++;
    }
    return false;
}

/* Returns an errno value, or 0. */
static int fork_and_wait(const struct child_job *job, struct shared *shared, pid_t *stuck)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return errno;
    CLEANUP_FD int lifeline = ends[0], childs_end = ends[1];
    pid_t child = fork();
    if (child < 0)
        return errno;
    if (child == 0)
        be_child(job, childs_end, shared);
    cleanup_fd(&childs_end);
    if (!await_end(child, lifeline, shared)) {
        *stuck = child;
        return ETIMEDOUT;
    }
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return shared->done ? 0 : EIO;
}

bool child_job_run(const struct child_job *job, void *result, pid_t *stuck)
{
    size_t size = sizeof(struct shared) + job->result_size;
    struct shared *shared =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return false;
    int failure = fork_and_wait(job, shared, stuck);
    if (!failure)
        memcpy(result, shared->result, job->result_size);
    munmap(shared, size);
    errno = failure;
    return !failure;
}
