#include "sampler/engine/trace/function/cost.h"

#include "base/clock.h"
#include "sampler/engine/trace/function/uprobe_thread.h"
#include "sampler/engine/trace/stop_queue.h"
#include "sampler/target/live/process.h"
#include "sampler/target/space/listing.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { CALL_COUNT = 63 };

struct subject {
    pid_t pid;
    int socket;
};

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static _Noreturn void time_calls(void (*function)(void), int socket)
{
    int64_t times[CALL_COUNT];
    char go;
    if (read(socket, &go, 1) != 1)
        _exit(1);
    for (size_t i = 0; i < CALL_COUNT; i++) {
        int64_t start = clock_monotonic();
        function();
        times[i] = clock_monotonic() - start;
    }
    _exit(write(socket, times, sizeof times) < 0);
}

static bool subject_start(struct subject *subject, void (*function)(void))
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;
    *subject = (struct subject){_Fork(), ends[0]};
    if (subject->pid == 0) {
        close(ends[0]);
        time_calls(function, ends[1]);
    }
    close(ends[1]);
    if (subject->pid < 0)
        close(ends[0]);
    return subject->pid > 0;
}

static bool subject_release(const struct subject *subject)
{
    return send(subject->socket, "", 1, MSG_NOSIGNAL) == 1;
}

/* Returns the median time of a call. */
static int64_t subject_finish(struct subject *subject, bool released)
{
    int64_t times[CALL_COUNT];
    bool timed = released && read(subject->socket, times, sizeof times) == sizeof times;
    cleanup_fd(&subject->socket);
    waitpid(subject->pid, NULL, __WNOTHREAD);
    if (!timed)
        return 0;
    qsort(times, CALL_COUNT, sizeof *times, compare_times);
    return times[CALL_COUNT / 2];
}

/* With the same calls into the kernel as a real hit takes. */
static bool serve_traps(pid_t pid, const struct breakpoint_kind *kind)
{
    CLEANUP(stop_queue_deinit) struct stop_queue queue = {0};
    int64_t deadline = clock_monotonic() + 10 * NS_PER_SECOND;
    while (clock_monotonic() < deadline) {
        siginfo_t info;
        struct trap_frame frame;
        queue.woken = false;
        stop_queue_wait(&queue, deadline, false);
        if (!queue.stops.count || queue.stops.items[0].tid != pid)
            continue;
        if (queue.stops.items[0].kind == STOP_GONE)
            return true;
        if (ptrace(PTRACE_GETSIGINFO, pid, 0, &info) == 0 && arch_read_trap_frame(pid, &frame)) {
            if (info.si_signo == SIGILL ||
                (info.si_signo == SIGTRAP && info.si_code != kind->signal_code))
                break;
            ptrace(PTRACE_PEEKDATA, pid, frame.sp, 0);
            arch_write_trap_frame(pid, &frame);
        }
        ptrace(PTRACE_CONT, pid, 0, 0);
    }
    kill(pid, SIGKILL);
    return false;
}

int64_t probe_cost_of_breakpoints(const struct breakpoint_kind *kind)
{
    struct subject subject;
    if (!subject_start(&subject, kind->trapping_function))
        return 0;
    return subject_finish(&subject, ptrace(PTRACE_SEIZE, subject.pid, 0, PTRACE_O_EXITKILL) == 0 &&
                                        subject_release(&subject) &&
                                        serve_traps(subject.pid, kind));
}

bool probe_cost_places(struct uprobe_place places[COST_PLACE_COUNT])
{
    DESTROY(target) struct target *self = NULL;
    CLEANUP(listing_deinit) struct listing listing = {0};
    DESTROY(error) struct error *error = live_target_open(getpid(), &self);
    if (!error)
        listing_read(self, &listing);
    uint64_t entry = (uintptr_t)arch_empty_function, exit = (uintptr_t)arch_empty_function_return;
    ARRAY_FOR_EACH(mapping, &listing.mappings) {
        if (entry < mapping->start || entry >= mapping->end)
            continue;
        int file = proc_open(self, "exe", O_PATH);
        places[0] = (struct uprobe_place){file, entry - mapping->start + mapping->offset};
        places[1] = (struct uprobe_place){file, exit - mapping->start + mapping->offset};
        return file >= 0;
    }
    return false;
}

int64_t probe_cost_of_uprobes(struct uprobe_events *events)
{
    struct subject subject;
    if (!subject_start(&subject, arch_empty_function))
        return 0;
    struct uprobe_thread thread = {.tid = subject.pid};
    DESTROY(error) struct error *error = uprobe_thread_catch_up(&thread, events);
    int64_t cost = subject_finish(&subject, !error && subject_release(&subject));
    bool was_probed = uprobe_thread_disable(&thread) > 0;
    uprobe_thread_deinit(&thread, events, false);
    return was_probed ? cost : 0;
}
