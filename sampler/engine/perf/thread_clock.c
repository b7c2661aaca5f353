#include "sampler/engine/perf/thread_clock.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <sys/ioctl.h>

enum {
    FIRST_RING = 64 << 10, /* for one record */
    SMALLEST_RING = 16 << 10,
    USUAL_RING = 64 << 10,
    LARGEST_RING = 256 << 10,
    RECORD_OVERHEAD = 1536, /* registers and kernel frames */
};

/* With kernel hits left out, the first tick is repeated until one falls in user code. */
static int64_t first_period(const struct thread_clock *clock)
{
    return (clock->with_kernel ? 20 : 100) * NS_PER_US;
}

static size_t copy_size_for(size_t ring_size)
{
    return ring_size / 4 - RECORD_OVERHEAD;
}

static void close_event(struct thread_clock *clock)
{
    tick_follower_destroy(TAKE(clock->follower));
    perf_ring_deinit(&clock->ring);
    cleanup_fd(&clock->fd);
}

static bool open_event(struct thread_clock *clock, size_t ring_size)
{
    bool first = clock->awaits_first;
    struct perf_event_attr attributes =
        perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    size_t copy_size = first ? ring_size - RECORD_OVERHEAD : copy_size_for(ring_size);
    perf_sample_request(&attributes, clock->with_kernel, copy_size);
    attributes.sample_type |= clock->with_kernel ? 0 : PERF_SAMPLE_READ;
    if (!clock->with_kernel_frames)
        attributes.exclude_callchain_kernel = 1;
    attributes.sample_period = (uint64_t)(first ? first_period(clock) : clock->period);
    attributes.write_backward = 1;
    attributes.disabled = first;
    /* Unless a follower waits on the ring, let the thread wake as little as can be. */
    attributes.watermark = 1;
    attributes.wakeup_watermark = (uint32_t)ring_size;
    if (clock->heap_plan.copy)
        attributes.sample_type |= PERF_SAMPLE_CPU | PERF_SAMPLE_READ;
    if (clock->heap_plan.copy || clock->wakes) {
        attributes.watermark = 0;
        attributes.wakeup_events = 1;
    }
    clock->sample_type = attributes.sample_type;
    clock->counter_at_tick = 0;
    clock->fd = perf_open(&attributes, clock->tid, -1);
    if (clock->fd < 0 && errno == EINVAL) {
        attributes.write_backward = 0; /* before Linux 4.7 */
        clock->fd = perf_open(&attributes, clock->tid, -1);
    }
    if (clock->fd < 0 || !perf_ring_map(&clock->ring, clock->fd, ring_size, true))
        return false;
    if (clock->heap_plan.copy)
        clock->follower =
            tick_follower_create(clock->fd, &clock->ring, clock->sample_type,
                                 first ? 0 : clock->period, clock->process, &clock->heap_plan);
    return !first || ioctl(clock->fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

/* Settles for a smaller ring when locked memory is short. */
static bool reopen(struct thread_clock *clock, size_t ring_size)
{
    for (;; ring_size /= 2) {
        close_event(clock);
        if (open_event(clock, ring_size))
            return true;
        if (clock->fd < 0 || errno != EPERM)
            return false;
        if (ring_size <= SMALLEST_RING) {
            errno = ENOMEM;
            return false;
        }
    }
}

bool thread_clock_start(struct thread_clock *clock)
{
    clock->fd = -1;
    clock->awaits_first = true;
    return reopen(clock, FIRST_RING);
}

void thread_clock_deinit(struct thread_clock *clock)
{
    close_event(clock);
    buffer_deinit(&clock->record);
    heap_stack_deinit(&clock->heap);
}

bool thread_clock_set_heap_plan(struct thread_clock *clock, const struct heap_plan *plan)
{
    bool needs_other_event = !plan->copy != !clock->heap_plan.copy;
    clock->heap_plan = *plan;
    if (clock->follower)
        tick_follower_set_plan(clock->follower, plan);
    if (!needs_other_event)
        return true;
    clock->record.length = 0;
    clock->awaits_first = true;
    return reopen(clock, FIRST_RING);
}

int64_t thread_clock_period(const struct thread_clock *clock)
{
    return clock->follower && !clock->awaits_first ? tick_follower_period(clock->follower)
                                                   : clock->period;
}

static void keep_newest(struct thread_clock *clock)
{
    const struct perf_event_header *record = clock->fd < 0 ? NULL : perf_ring_newest(&clock->ring);
    struct perf_sample sample;
    if (!record || !perf_sample_parse(record, clock->sample_type, &sample) ||
        sample.time < clock->rearmed)
        return;
    clock->record.length = 0;
    buffer_append(&clock->record, record, record->size);
    perf_sample_parse((const void *)clock->record.data, clock->sample_type, &clock->latest);
    clock->counter_at_tick = sample.counter;
    clock->heap.moment = HEAP_NOT_COPIED;
    clock->awaits_heap = clock->follower;
}

/* The counter goes on in the kernel, so a tick that left no sample shows in it. */
static bool missed_a_tick(const struct thread_clock *clock)
{
    int64_t period = clock->awaits_first ? first_period(clock) : thread_clock_period(clock);
    int64_t overdue = period + 20 * NS_PER_US;
    bool is_fresh = clock->record.length &&
                    (clock->awaits_first || clock_monotonic() - clock->latest.time < overdue);
    uint64_t counter;
    return !clock->with_kernel && !is_fresh &&
           read(clock->fd, &counter, sizeof counter) == sizeof counter &&
           counter - clock->counter_at_tick > (uint64_t)overdue;
}

enum tick thread_clock_read(struct thread_clock *clock)
{
    keep_newest(clock);
    uint64_t counter_at_tick = clock->counter_at_tick;
    bool in_kernel = missed_a_tick(clock);
    if (in_kernel) {
        keep_newest(clock); /* in case it came only now */
        in_kernel = clock->counter_at_tick == counter_at_tick;
    }
    if (clock->awaits_first && !in_kernel && !clock->record.length)
        return TICK_NONE_YET;

    if (!clock->awaits_first && !clock->is_deep && clock->latest.stack_fills_copy) {
        clock->is_deep = clock->awaits_first = true;
        clock->record.length = 0;
        return reopen(clock, FIRST_RING) ? TICK_NONE_YET : TICK_BROKEN;
    }
    if (in_kernel || !clock->record.length)
        return TICK_IN_KERNEL;
    clock->awaits_heap = clock->awaits_heap && clock->follower &&
                         !tick_follower_read(clock->follower, clock->latest.time, &clock->heap);
    return clock->awaits_heap ? TICK_NONE_YET : TICK_SAMPLED;
}

bool thread_clock_continue(struct thread_clock *clock)
{
    if (!clock->awaits_first)
        return true;
    clock->awaits_first = false;
    /* A copy ends early where readable memory does, which is soon after the stack. */
    clock->is_deep |= clock->latest.stack_size > copy_size_for(USUAL_RING) * 3 / 4;
    return reopen(clock, clock->is_deep ? LARGEST_RING : USUAL_RING) || errno == ESRCH;
}

bool thread_clock_rearm(struct thread_clock *clock)
{
    keep_newest(clock);
    if (!clock->record.length)
        return true; /* the last is still to come */
    clock->record.length = 0;
    clock->rearmed = clock_monotonic();
    return ioctl(clock->fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}
