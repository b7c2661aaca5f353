#include "sampler/rounds/visit.h"

#include "base/clock.h"
#include "base/random.h"
#include "sampler/common/priority.h"
#include "sampler/rounds/look.h"

#include <sched.h>
#include <sys/param.h>

/* The sleep lets the threads forget our arrival, and the scheduler let us in again at once. That
 * takes longer where threads keep blocking and waking each other. */
#define HURRIED_SLEEP (30 * NS_PER_US)
#define SHORTEST_SLEEP (50 * NS_PER_US)
#define SETTLING_SLEEP (700 * NS_PER_US)
#define ALL_SETTLING_SLEEPS (8 * NS_PER_MS)
#define LONGEST_SLEEP (1500 * NS_PER_US)
#define STOP_PATIENCE (150 * NS_PER_US)
#define DISPLACER_PATIENCE (5 * NS_PER_MS)
#define DISPLACER_SPIN (100 * NS_PER_US)
#define DISPLACER_POLL (10 * NS_PER_US)
/* With up to this many threads left, each is checked for having come over from another CPU. */
enum { FEW_THREADS = 32 };
/* A visit itself puts a thread on its CPU a few times. */
enum { FEW_RUNS = 6 };

struct visit {
    struct targets *targets;
    struct id_array *tids;
    cpu_set_t cpus; /* that are still to be visited */
    int cpu;
    bool has_cpu, has_moved;
    bool knows_switch; /* when we took the CPU over, by its own clock */
    int64_t switch_time;
};

/* We could not take a CPU from a real-time thread. */
static bool refresh_cpu(struct target_thread *thread)
{
    struct thread_stat stat;
    if (!kept_files_stat(&thread->files, &stat))
        return false;
    thread->cpu = stat.is_real_time ? -1 : stat.cpu;
    return true;
}

static bool is_in(const cpu_set_t *cpus, int cpu)
{
    return cpu >= 0 && CPU_ISSET((size_t)cpu, cpus);
}

static struct error *sleep_there(struct visit *visit, int64_t due)
{
    struct targets *targets = visit->targets;
    visit->has_cpu = thread_pin(pthread_self(), visit->cpu);
    visit->has_moved |= visit->has_cpu;
    if (!visit->has_cpu) { /* our cpuset has shrunk */
        CPU_CLR((size_t)visit->cpu, &targets->self.cpus);
        return NULL;
    }
    TRY(targets->engine->ops->serve(targets->engine, due));
    /* A tracer is woken by stops as well, and so says nothing of the moment by taking the CPU. */
    visit->knows_switch = !targets->engine->ops->stays_attached &&
                          own_thread_charge_time(&targets->self, &visit->switch_time);
    return NULL;
}

/* Stops are served until the very moment, or it would find every thread in one. Were we to sleep
 * then, our CPU would take over the displaced thread. */
static struct error *await_displacer(struct visit *visit, int64_t due)
{
    struct engine *engine = visit->targets->engine;
    struct displacer *displacer = visit->targets->displacer;
    for (int64_t now = clock_monotonic();
         !displacer_has_cpu(displacer) && now < due + DISPLACER_PATIENCE; now = clock_monotonic()) {
        bool spins = llabs(now - due) < DISPLACER_SPIN && sched_getcpu() != visit->cpu;
        TRY(engine->ops->serve(engine,
                               spins ? now : MAX(due - DISPLACER_SPIN, now + DISPLACER_POLL)));
    }
    visit->has_cpu = displacer_has_cpu(displacer);
    visit->knows_switch = visit->has_cpu && displacer_switch_time(displacer, &visit->switch_time);
    return NULL;
}

static struct error *take_cpu(struct visit *visit, int64_t typical_sleep)
{
    struct targets *targets = visit->targets;
    int64_t due = clock_monotonic() + typical_sleep / 2 +
                  (int64_t)random_below(&targets->random, (uint64_t)typical_sleep);
    visit->has_cpu = false;
    if (!targets->engine->ops->stays_attached || CPU_COUNT(&targets->self.cpus) == 1)
        return sleep_there(visit, due);
    if (!targets->displacer)
        targets->displacer = displacer_create();
    return targets->displacer && displacer_aim(targets->displacer, visit->cpu, due)
               ? await_displacer(visit, due)
               : NULL;
}

static bool may_be_here(const struct visit *visit, const struct target_thread *thread)
{
    return thread->cpu == visit->cpu || visit->tids->count <= FEW_THREADS;
}

/* The thread that had the CPU until we woke; NULL if that was none of ours. */
static struct target_thread *find_displaced(const struct visit *visit)
{
    ARRAY_FOR_EACH(tid, visit->tids) {
        struct target_thread *thread = targets_thread(visit->targets, *tid);
        struct run_mark mark;
        int64_t charged;
        if (thread && may_be_here(visit, thread) && kept_files_run_mark(&thread->files, &mark) &&
            !run_mark_unchanged(&thread->mark, &mark) &&
            kept_files_charge_time(&thread->files, &charged) && charged == visit->switch_time)
            return thread;
    }
    return NULL;
}

/* A thread is looked at if it is here now, whatever it is doing. */
static void look_from_here(struct visit *visit)
{
    struct targets *targets = visit->targets;
    struct target_thread *displaced = visit->knows_switch ? find_displaced(visit) : NULL;
    pid_t displaced_tid = displaced ? displaced->tid : 0;
    if (displaced)
        look_on_visit(targets, displaced, true, CPU_SEEN_ON);

    size_t left = 0;
    ARRAY_FOR_EACH(tid, visit->tids) {
        struct target_thread *thread = targets_thread(targets, *tid);
        if (!thread || *tid == displaced_tid)
            continue;
        if (may_be_here(visit, thread) && kept_files_run_mark(&thread->files, &thread->mark) &&
            look_is_due(targets, thread))
            refresh_cpu(thread);
        if (thread->cpu == visit->cpu)
            look_on_visit(targets, thread, true,
                          visit->knows_switch ? CPU_SEEN_WAITING : CPU_UNSEEN);
        else
            visit->tids->items[left++] = *tid;
    }
    visit->tids->count = left;
    const struct engine_ops *ops = targets->engine->ops;
    if (displaced_tid && ops->await_answer)
        ops->await_answer(targets->engine, displaced_tid, clock_monotonic() + STOP_PATIENCE);
}

/* The one that we are on first; -1 for none. */
static int next_cpu(const struct visit *visit)
{
    int here = sched_getcpu(), next = -1;
    ARRAY_FOR_EACH(tid, visit->tids) {
        const struct target_thread *thread = targets_thread(visit->targets, *tid);
        if (thread && is_in(&visit->cpus, thread->cpu) && (next < 0 || thread->cpu == here))
            next = thread->cpu;
    }
    return next;
}

/* Returns how long to sleep on each CPU. */
static int64_t plan_visits(const struct visit *visit)
{
    struct targets *targets = visit->targets;
    cpu_set_t used;
    CPU_ZERO(&used);
    bool switches_often = false;
    ARRAY_FOR_EACH(tid, visit->tids) {
        struct target_thread *thread = targets_thread(targets, *tid);
        if (!thread || (look_is_due(targets, thread) && !refresh_cpu(thread)))
            continue;
        if (is_in(&visit->cpus, thread->cpu))
            CPU_SET((size_t)thread->cpu, &used);
        switches_often |= thread->recent_runs > FEW_RUNS;
    }
    int64_t cpus = MAX(CPU_COUNT(&used), 1);
    int64_t least = switches_often ? MIN(SETTLING_SLEEP, ALL_SETTLING_SLEEPS / cpus) : 0;
    int64_t fair = MIN(targets->settings->sampling.interval / (4 * cpus), LONGEST_SLEEP);
    return MAX(MAX(fair, least), SHORTEST_SLEEP);
}

struct error *visit_threads(struct targets *targets, struct id_array *tids, enum visit_pace pace)
{
    /* We keep to the CPUs that we were given. */
    struct visit visit = {.targets = targets, .tids = tids, .cpus = targets->self.cpus};
    struct error *error = NULL;
    int64_t sleep = plan_visits(&visit);
    if (pace == VISIT_HURRIED)
        sleep = HURRIED_SLEEP;
    while (!error && (visit.cpu = next_cpu(&visit)) >= 0) {
        CPU_CLR((size_t)visit.cpu, &visit.cpus);
        error = take_cpu(&visit, sleep);
        /* So soon, threads are still waiting because of our arrival. */
        visit.knows_switch &= pace == VISIT_CALM;
        if (!error && visit.has_cpu)
            look_from_here(&visit);
        if (targets->displacer)
            displacer_release(targets->displacer);
    }
    if (visit.has_moved)
        sched_setaffinity(0, sizeof targets->self.cpus, &targets->self.cpus);
    ARRAY_FOR_EACH(tid, tids) {
        struct target_thread *thread = targets_thread(targets, *tid);
        /* One that has moved to where we had been gets a few more chances. */
        if (thread &&
            !(is_in(&targets->self.cpus, thread->cpu) && look_next_round(targets, thread)))
            look_on_visit(targets, thread, false, CPU_UNSEEN);
    }
    tids->count = 0;
    return error;
}
