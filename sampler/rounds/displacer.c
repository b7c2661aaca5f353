#include "sampler/rounds/displacer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/common/priority.h"
#include "sampler/target/live/own_thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#define LONGEST_HOLD (200 * NS_PER_US)

enum phase { IDLE, AIMED, HOLDING, RELEASED, ENDING };

struct displacer {
    pthread_t thread;
    sem_t orders;
    _Atomic enum phase phase;
    int64_t due;
    bool knows_switch;
    int64_t switch_time;
};

static bool advance(struct displacer *displacer, enum phase from, enum phase to)
{
    return atomic_compare_exchange_strong(&displacer->phase, &from, to);
}

static void take_cpu(struct displacer *displacer, const struct own_thread *self)
{
    struct timespec due = clock_deadline(displacer->due);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    displacer->knows_switch = own_thread_charge_time(self, &displacer->switch_time);
    advance(displacer, AIMED, HOLDING);
    for (int64_t end = clock_monotonic() + LONGEST_HOLD;
         displacer->phase == HOLDING && clock_monotonic() < end;) {
    }
    if (!advance(displacer, HOLDING, IDLE))
        advance(displacer, RELEASED, IDLE);
}

static void *run(void *argument)
{
    struct displacer *displacer = argument;
    CLEANUP(own_thread_deinit) struct own_thread self;
    pthread_setname_np(pthread_self(), "psample-timer");
    priority_prefer_latency();
    own_thread_init(&self);
    while (displacer->phase != ENDING) {
        if (sem_wait(&displacer->orders) == 0 && displacer->phase != ENDING)
            take_cpu(displacer, &self);
    }
    return NULL;
}

struct displacer *displacer_create(void)
{
    CLEANUP_FREE struct displacer *displacer = mem_zalloc(1, sizeof *displacer);
    sem_init(&displacer->orders, 0, 0);
    return pthread_create(&displacer->thread, NULL, run, displacer) == 0 ? TAKE(displacer) : NULL;
}

void displacer_destroy(struct displacer *displacer)
{
    displacer->phase = ENDING;
    sem_post(&displacer->orders);
    pthread_join(displacer->thread, NULL);
    free(displacer);
}

bool displacer_aim(struct displacer *displacer, int cpu, int64_t due)
{
    if (displacer->phase != IDLE || !thread_pin(displacer->thread, cpu))
        return false;
    displacer->due = due;
    displacer->phase = AIMED;
    sem_post(&displacer->orders);
    return true;
}

bool displacer_has_cpu(const struct displacer *displacer)
{
    return displacer->phase == HOLDING;
}

bool displacer_switch_time(const struct displacer *displacer, int64_t *time)
{
    *time = displacer->switch_time;
    return displacer->knows_switch;
}

void displacer_release(struct displacer *displacer)
{
    if (!advance(displacer, AIMED, RELEASED))
        advance(displacer, HOLDING, RELEASED);
}
