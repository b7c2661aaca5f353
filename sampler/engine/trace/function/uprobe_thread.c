#include "sampler/engine/trace/function/uprobe_thread.h"

#include "sampler/engine/perf/events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

enum { SMALLEST_RING = 16 << 10, KERNEL_ENOTSUPP = 524 };

struct hit_sample {
    struct perf_event_header header;
    uint64_t time, abi, registers[ARCH_PROBE_REGISTER_COUNT];
};

static size_t ring_size(size_t ring_count)
{
    return ring_count < 16 ? 2 << 20 : ring_count < 128 ? 512 << 10 : 64 << 10;
}

static bool join_ring(struct uprobe_thread *thread, struct uprobe_events *events, int fd)
{
    if (thread->ring.control)
        return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, thread->fds.items[0]) == 0;
    for (size_t size = ring_size(events->ring_count); size >= SMALLEST_RING; size /= 4) {
        if (perf_ring_map(&thread->ring, fd, size, false)) {
            events->ring_count++;
            return true;
        }
    }
    return false;
}

static bool signal_hits(int fd, pid_t tid)
{
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    return fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, UPROBE_STOP_SIGNAL) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static int open_disabled(const struct uprobe_event *event, pid_t tid)
{
    struct perf_event_attr attributes = perf_attributes(PERF_TYPE_TRACEPOINT, event->id);
    attributes.sample_period = 1;
    attributes.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = arch_probe_register_mask();
    attributes.disabled = true;
    return perf_open(&attributes, tid, -1);
}

/* NULL when the thread has ended. */
static struct error *explain_failure(int cause, pid_t tid)
{
    if (cause == ESRCH || cause == ENODEV)
        return NULL;
    if (cause == KERNEL_ENOTSUPP || cause == ENOEXEC)
        return error_create("the kernel refuses a uprobe on one of these functions' instructions; "
                            "use --engine ptrace");
    return perf_explain_failure(cause, "a uprobe", tid);
}

struct error *uprobe_thread_catch_up(struct uprobe_thread *thread, struct uprobe_events *events)
{
    while (thread->fds.count < events->events.count) {
        CLEANUP_FD int fd = open_disabled(&events->events.items[thread->fds.count], thread->tid);
        if (fd < 0 || !join_ring(thread, events, fd) || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
            return explain_failure(errno, thread->tid);
        ARRAY_PUSH(&thread->fds, take_fd(&fd));
    }
    return NULL;
}

struct error *uprobe_thread_stop_at(struct uprobe_thread *thread, const struct uprobe_event *event,
                                    uint64_t address)
{
    if (thread->stops)
        return NULL;
    CLEANUP_FREE char *filter = mem_format("__probe_ip == 0x%" PRIx64, address);
    CLEANUP_FD int fd = open_disabled(event, thread->tid);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) || !signal_hits(fd, thread->tid) ||
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
        return explain_failure(errno, thread->tid);
    thread->stops = true;
    thread->stop_fd = take_fd(&fd);
    return NULL;
}

enum uprobe_reading uprobe_thread_read(struct uprobe_thread *thread, struct trap_frame *frame,
                                       int64_t *time)
{
    struct perf_ring *ring = &thread->ring;
    const struct perf_event_header *header = ring->control ? perf_ring_at(ring, ring->tail) : NULL;
    if (!header)
        return UPROBE_NONE;
    bool is_hit = header->type == PERF_RECORD_SAMPLE && header->size >= sizeof(struct hit_sample);
    if (is_hit) {
        const struct hit_sample *sample = (const struct hit_sample *)header;
        arch_trap_frame_from_perf(sample->registers, frame);
        *time = (int64_t)sample->time;
        thread->hits_read++;
    }
    perf_ring_pop(ring);
    return is_hit ? UPROBE_HIT : UPROBE_LOSS;
}

uint64_t uprobe_thread_disable(const struct uprobe_thread *thread)
{
    uint64_t total = 0, count;
    ARRAY_FOR_EACH(fd, &thread->fds) {
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
        if (read(*fd, &count, sizeof count) == sizeof count)
            total += count;
    }
    return total;
}

void uprobe_thread_deinit(struct uprobe_thread *thread, struct uprobe_events *events, bool lives_on)
{
    if (thread->stops)
        close(thread->stop_fd);
    events->ring_count -= thread->ring.control != NULL;
    for (size_t i = 1; i < thread->fds.count; i++)
        ioctl(thread->fds.items[i], PERF_EVENT_IOC_SET_OUTPUT, -1);
    perf_ring_deinit(&thread->ring);
    for (size_t i = 0; i < thread->fds.count; i++) {
        struct uprobe_event *event = &events->events.items[i];
        if (!lives_on || event->kept_tid == thread->tid)
            cleanup_fd(&event->kept_fd);
        if (lives_on) {
            close(thread->fds.items[i]);
        } else {
            event->kept_fd = thread->fds.items[i];
            event->kept_tid = thread->tid;
        }
    }
    ARRAY_DEINIT(&thread->fds);
}

bool uprobe_raised(const struct uprobe_thread *thread, const siginfo_t *info)
{
    return thread->stops && info->si_signo == UPROBE_STOP_SIGNAL && info->si_code == POLL_IN &&
           info->si_fd == thread->stop_fd;
}
