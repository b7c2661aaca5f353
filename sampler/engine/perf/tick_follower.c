#include "sampler/engine/perf/tick_follower.h"

#include "base/clock.h"
#include "sampler/common/priority.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>

/* The target is charged for the interrupt and for our wakeup, which take from 3 to 50 us, depending
 * on the machine. A thread that was not preempted then runs on for longer. */
#define SLOWEST_INTERRUPT (60 * NS_PER_US)
#define INTERRUPT_JITTER (10 * NS_PER_US)
/* We cannot take a CPU from a real-time thread. */
#define STARVED_AFTER (50 * NS_PER_MS)
#define UNPINNED_FOR NS_PER_SECOND
enum { FOLLOWER_STACK_SIZE = 256 << 10, COSTS_KEPT = 15 };
/* From a tick to the end of its copy may take one part in this many of the target's time. Handing
 * the CPU back adds to that. */
enum { TIME_PER_COST = 36 };

struct tick_follower {
    pthread_t thread;
    int event, end_request;
    struct perf_ring ring; /* the event's mapping, with a place in it of our own */
    uint64_t sample_type;
    const struct target *process;
    cpu_set_t cpus; /* that psample was given */
    int64_t asked_period;
    _Atomic int64_t period;
    int64_t quickest_interrupt, costs[COSTS_KEPT];
    size_t cost_count;
    bool has_pinned;
    _Atomic int64_t pinned_after; /* monotonic */
    int64_t awaited_since;        /* the reader's; 0 while it is up to date */

    pthread_mutex_t lock; /* over the rest */
    struct heap_plan plan;
    int64_t copied_tick;
    struct heap_stack copied;
};

static uint64_t running_time(const struct tick_follower *follower)
{
    uint64_t counter;
    return read(follower->event, &counter, sizeof counter) == sizeof counter ? counter : 0;
}

/* A thread that has blocked since is no longer where it ran, unless that is in the same call. */
static enum heap_moment judge_late_copy(const struct tick_follower *follower,
                                        const struct perf_sample *tick)
{
    struct thread_position position;
    if (!target_read_position(follower->process, tick->tid, &position))
        return HEAP_TORN;
    if (position.running)
        return HEAP_LATER;
    DESTROY(snapshot) struct snapshot *then = perf_sample_snapshot(tick);
    const struct machine_info *machine = machine_info(follower->process->machine);
    return tick->in_kernel && then->registers.value[machine->sp] == position.sp &&
                   then->registers.value[machine->pc] == position.pc
               ? HEAP_LATER
               : HEAP_TORN;
}

static void copy_for_tick(struct tick_follower *follower, const struct heap_plan *plan,
                          const struct perf_sample *tick, struct heap_stack *out)
{
    /* The counter of an event that ticks only once stops there, whatever the thread does next. */
    if (!follower->asked_period) {
        heap_plan_copy_running(plan, follower->process, out);
        return;
    }
    bool was_there = sched_getcpu() == tick->cpu;
    /* Unpinned, our next wakeup would go to an idle CPU. */
    if ((!was_there || !follower->has_pinned) && CPU_ISSET((size_t)tick->cpu, &follower->cpus) &&
        clock_monotonic() > follower->pinned_after)
        follower->has_pinned = thread_pin(pthread_self(), tick->cpu);
    uint64_t before = running_time(follower);
    int64_t charged = (int64_t)(before - tick->counter);
    bool is_prompt = was_there && charged <= 2 * follower->quickest_interrupt + INTERRUPT_JITTER;
    if (is_prompt && charged > 0)
        follower->quickest_interrupt = MIN(follower->quickest_interrupt, charged);
    heap_plan_copy(plan, follower->process, out);
    if (running_time(follower) != before)
        heap_plan_copy_running(plan, follower->process, out);
    else if (out->moment == HEAP_OF_SNAPSHOT && !is_prompt)
        out->moment = HEAP_LATER;
}

/* Then every wakeup takes the CPU. The capture thread's nice value is below 0 only if psample may
 * raise it, and the user has not asked for less. */
static void prefer_real_time(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER && getpriority(PRIO_PROCESS, 0) < 0)
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
}

/* Each tick stands for the running time until the next, so a longer period keeps the shares. */
static void keep_to_budget(struct tick_follower *follower, int64_t cost)
{
    follower->costs[follower->cost_count++] = cost;
    if (follower->cost_count < COSTS_KEPT)
        return;
    follower->cost_count = 0;
    qsort(follower->costs, COSTS_KEPT, sizeof cost, compare_int64);
    int64_t period = MAX(follower->costs[COSTS_KEPT / 2] * TIME_PER_COST, follower->asked_period);
    if (llabs(period - follower->period) * 8 > period &&
        ioctl(follower->event, PERF_EVENT_IOC_PERIOD, &period) == 0)
        follower->period = period;
}

static void *follow(void *argument)
{
    struct tick_follower *follower = argument;
    CLEANUP(heap_stack_deinit) struct heap_stack stack = {0};
    prefer_real_time();
    struct pollfd watched[] = {{follower->event, POLLIN, 0}, {follower->end_request, POLLIN, 0}};
    for (;;) {
        if (poll(watched, COUNT_OF(watched), -1) < 0)
            continue;
        if (watched[1].revents)
            return NULL;
        if (watched[0].revents & ~POLLIN) /* the target has ended */
            watched[0].fd = -1;
        const struct perf_event_header *record = perf_ring_newest(&follower->ring);
        struct perf_sample tick;
        if (!record || !perf_sample_parse(record, follower->sample_type, &tick))
            continue;
        pthread_mutex_lock(&follower->lock);
        struct heap_plan plan = follower->plan;
        pthread_mutex_unlock(&follower->lock);

        copy_for_tick(follower, &plan, &tick, &stack);
        if (stack.moment == HEAP_LATER)
            stack.moment = judge_late_copy(follower, &tick);
        pthread_mutex_lock(&follower->lock);
        heap_stack_assign(&follower->copied, &stack);
        follower->copied_tick = tick.time;
        pthread_mutex_unlock(&follower->lock);
        if (stack.moment == HEAP_OF_SNAPSHOT)
            keep_to_budget(follower, clock_monotonic() - tick.time);
    }
}

static void release(struct tick_follower *follower)
{
    cleanup_fd(&follower->end_request);
    buffer_deinit(&follower->ring.joined);
    heap_stack_deinit(&follower->copied);
    free(follower);
}

/* It inherits the capture thread's signal mask and its claim to a CPU. */
struct tick_follower *tick_follower_create(int event, const struct perf_ring *ring,
                                           uint64_t sample_type, int64_t period,
                                           const struct target *process,
                                           const struct heap_plan *plan)
{
    struct tick_follower *follower = mem_alloc(sizeof *follower);
    *follower = (struct tick_follower){
        .event = event,
        .end_request = eventfd(0, EFD_CLOEXEC),
        .ring = {.control = ring->control, .data = ring->data, .size = ring->size},
        .sample_type = sample_type,
        .process = process,
        .asked_period = period,
        .period = period,
        .quickest_interrupt = SLOWEST_INTERRUPT,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .plan = *plan};
    sched_getaffinity(getpid(), sizeof follower->cpus, &follower->cpus);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, FOLLOWER_STACK_SIZE);
    bool started = follower->end_request >= 0 &&
                   pthread_create(&follower->thread, &attributes, follow, follower) == 0;
    pthread_attr_destroy(&attributes);
    if (!started) {
        release(follower);
        return NULL;
    }
    pthread_setname_np(follower->thread, "psample-ticks");
    return follower;
}

/* Ours is a CPU that can be had. */
static void bring_here(struct tick_follower *follower)
{
    follower->pinned_after = clock_monotonic() + UNPINNED_FOR;
    thread_pin(follower->thread, sched_getcpu());
}

void tick_follower_destroy(struct tick_follower *follower)
{
    if (!follower)
        return;
    bring_here(follower);
    eventfd_write(follower->end_request, 1);
    pthread_join(follower->thread, NULL);
    release(follower);
}

void tick_follower_set_plan(struct tick_follower *follower, const struct heap_plan *plan)
{
    pthread_mutex_lock(&follower->lock);
    follower->plan = *plan;
    pthread_mutex_unlock(&follower->lock);
}

int64_t tick_follower_period(const struct tick_follower *follower)
{
    return follower->period;
}

bool tick_follower_read(struct tick_follower *follower, int64_t tick, struct heap_stack *out)
{
    pthread_mutex_lock(&follower->lock);
    bool is_copied = follower->copied_tick == tick;
    if (is_copied)
        heap_stack_assign(out, &follower->copied);
    pthread_mutex_unlock(&follower->lock);
    int64_t now = clock_monotonic();
    if (is_copied || !follower->awaited_since)
        follower->awaited_since = is_copied ? 0 : now;
    if (is_copied || now - follower->awaited_since < STARVED_AFTER)
        return is_copied;
    bring_here(follower);
    out->moment = HEAP_TORN;
    return true;
}
