#include "sampler/engine/trace/stop_queue.h"

#include "base/clock.h"
#include "sampler/engine/engine.h"
#include "sampler/engine/stop/stop.h"

#include <sys/wait.h>

/* Waking a sleeping processor costs more than a whole stop, so we poll for about that long. */
static const int64_t poll_time = 60 * NS_PER_US;
/* In case a SIGCHLD goes astray. */
static const int64_t longest_sleep = 100 * NS_PER_MS;

enum { POLL_BACKOFF_LIMIT = 256, BATCHES_BETWEEN_WAKE_CHECKS = 256 };

void stop_queue_deinit(struct stop_queue *queue)
{
    ARRAY_DEINIT(&queue->stops);
}

static bool ask_kernel(pid_t tid, int flags, struct stop *stop)
{
    siginfo_t info;
    info.si_pid = 0;
    if (waitid(tid ? P_PID : P_ALL, (id_t)tid, &info,
               WEXITED | WNOHANG | __WALL | __WNOTHREAD | flags) ||
        !info.si_pid)
        return false;
    stop_mend_report(&info);
    *stop = stop_classify(info.si_pid, info.si_code, info.si_status);
    stop->time = clock_monotonic();
    return true;
}

bool stop_queue_is_pending(pid_t tid)
{
    struct stop stop;
    return ask_kernel(tid, WNOWAIT, &stop);
}

/* A signal whose stop has been taken is lost if we are killed, so such a stop is only peeked at.
 * Resuming the thread clears it. So it does a lone thread's syscall stop, which saves a call. */
static bool gather(struct stop_queue *queue, bool several)
{
    struct stop stop;
    while (ask_kernel(0, WNOWAIT, &stop)) {
        bool leave = (stop.kind == STOP_SIGNAL && stop.signal != SIGTRAP) ||
                     (stop.kind == STOP_SYSCALL && !several);
        if (leave || ask_kernel(stop.tid, 0, &stop))
            ARRAY_PUSH(&queue->stops, stop);
        if (leave || !several)
            break;
    }
    return queue->stops.count > 0;
}

/* Polling only delays a thread that needs our processor, so it backs off while it fails. */
static bool poll_briefly(struct stop_queue *queue, bool several)
{
    if (queue->polls_to_skip) {
        queue->polls_to_skip--;
        return false;
    }
    for (int64_t end = clock_monotonic() + poll_time; clock_monotonic() < end;) {
        if (gather(queue, several)) {
            queue->poll_backoff /= 2;
            return true;
        }
    }
    if (queue->poll_backoff < POLL_BACKOFF_LIMIT)
        queue->poll_backoff = queue->poll_backoff * 2 + 1;
    queue->polls_to_skip = queue->poll_backoff;
    return false;
}

/* Both signals are blocked, so neither can slip in between the last look and the sleep. */
static void sleep_for(struct stop_queue *queue, int64_t time)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, ENGINE_WAKE_SIGNAL);
    struct timespec timeout = timespec_from_ns(time < longest_sleep ? time : longest_sleep);
    if (sigtimedwait(&signals, NULL, &timeout) == ENGINE_WAKE_SIGNAL)
        queue->woken = true;
}

void stop_queue_wait(struct stop_queue *queue, int64_t deadline, bool several)
{
    bool was_busy = queue->stops.count > 0;
    queue->stops.count = 0;
    if (++queue->batches % BATCHES_BETWEEN_WAKE_CHECKS == 0)
        sleep_for(queue, 0);
    if (was_busy && poll_briefly(queue, several))
        return;
    while (!gather(queue, several)) {
        int64_t left = deadline - clock_monotonic();
        if (left <= 0 || queue->woken)
            return;
        sleep_for(queue, left);
    }
}
