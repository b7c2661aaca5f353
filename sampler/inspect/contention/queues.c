#include "sampler/inspect/contention/queues.h"

#define FIRST_BUDGET (15 * NS_PER_MS)
enum { CPU_PER_BUDGET = 20 };

static int64_t cpu_time(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return ns_from_timespec(time);
}

struct contention *contention_create(struct record_sink sink)
{
    struct contention *contention = mem_zalloc(1, sizeof *contention);
    contention->sink = sink;
    contention->round = COPIES_TRUSTED_FOR + 1;
    contention->budget = FIRST_BUDGET;
    return contention;
}

static void destroy_lock(struct known_lock *lock)
{
    free(lock->object);
    free(lock->type);
    free(lock);
}

static void destroy_process(struct contention_process *process)
{
    process_cache_deinit(&process->cache);
    free(process);
}

void contention_destroy(struct contention *contention)
{
    HASH_DESTROY_ALL(contention->threads, free);
    HASH_DESTROY_ALL(contention->locks, destroy_lock);
    HASH_DESTROY_ALL(contention->processes, destroy_process);
    host_cache_deinit(&contention->host_cache);
    finding_deinit(&contention->finding);
    free(contention);
}

struct contention_thread *queues_find_thread(const struct contention *contention, pid_t tid)
{
    struct contention_thread *thread;
    HASH_FIND_INT(contention->threads, &tid, thread);
    return thread;
}

struct known_lock *queues_find_lock(const struct contention *contention, const struct lock_key *key)
{
    struct known_lock *lock;
    HASH_FIND(hh, contention->locks, key, sizeof *key, lock);
    return lock;
}

void queues_leave(struct contention_thread *thread)
{
    if (!thread->awaited)
        return;
    *thread->link_to_it = thread->next_waiter;
    if (thread->next_waiter)
        thread->next_waiter->link_to_it = thread->link_to_it;
    /* It may have been woken by a release. */
    thread->awaited->is_held_outside = false;
    thread->awaited->named = 0;
    thread->awaited = NULL;
}

void queues_join(struct contention_thread *thread, struct known_lock *lock)
{
    thread->awaited = lock;
    thread->next_waiter = lock->waiters;
    thread->link_to_it = &lock->waiters;
    if (lock->waiters)
        lock->waiters->link_to_it = &thread->next_waiter;
    lock->waiters = thread;
}

void contention_thread_gone(struct contention *contention, pid_t tid)
{
    struct contention_thread *thread = queues_find_thread(contention, tid);
    if (!thread)
        return;
    queues_leave(thread);
    thread->process->thread_count--;
    HASH_DEL(contention->threads, thread);
    free(thread);
}

/* Of one process, or with pid 0 those that nothing has waited for since the time. */
static void forget_locks(struct contention *contention, pid_t pid, int64_t since)
{
    for (struct known_lock *lock = contention->locks, *next; lock; lock = next) {
        next = lock->hh.next;
        if (pid ? lock->key.pid != (uint64_t)pid : lock->waiters || lock->last_wanted >= since)
            continue;
        HASH_DEL(contention->locks, lock);
        destroy_lock(lock);
    }
}

void contention_process_gone(struct contention *contention, pid_t pid)
{
    struct contention_process *process;
    HASH_FIND_INT(contention->processes, &pid, process);
    if (!process)
        return;
    for (struct contention_thread *thread = contention->threads, *next; thread; thread = next) {
        next = thread->hh.next;
        if (thread->process == process)
            contention_thread_gone(contention, thread->tid);
    }
    forget_locks(contention, pid, 0);
    HASH_DEL(contention->processes, process);
    destroy_process(process);
}

void contention_forget_sent(struct contention *contention)
{
    for (struct known_lock *lock = contention->locks; lock; lock = lock->hh.next) {
        lock->announced = false;
        lock->holder = 0;
        lock->is_held_outside = false;
    }
}

void contention_begin_round(struct contention *contention)
{
    enum { ROUNDS_PER_SWEEP = 64 };
    if (++contention->round % ROUNDS_PER_SWEEP == 0)
        forget_locks(contention, 0, clock_unix() - KNOWN_FOR);
}

struct contention_thread *queues_add_thread(struct contention *contention,
                                            const struct observed_sample *sample)
{
    pid_t pid = sample->process->pid, tid = sample->snapshot->tid;
    struct contention_thread *thread = queues_find_thread(contention, tid);
    if (thread && thread->process->pid == pid)
        return thread;
    contention_thread_gone(contention, tid);
    struct contention_process *process;
    HASH_FIND_INT(contention->processes, &pid, process);
    if (!process) {
        process = mem_alloc(sizeof *process);
        *process = (struct contention_process){.pid = pid,
                                               .target = sample->process,
                                               .space = sample->space,
                                               .runtime = sample->runtime};
        HASH_ADD_INT(contention->processes, pid, process);
    }
    thread = mem_alloc(sizeof *thread);
    *thread = (struct contention_thread){.tid = tid, .process = process};
    process->thread_count++;
    HASH_ADD_INT(contention->threads, tid, thread);
    return thread;
}

bool thread_is_as_sampled(const struct contention_thread *thread)
{
    struct run_mark mark;
    return thread->mark.run_count &&
           target_read_run_mark(thread->process->target, thread->tid, &mark) &&
           run_mark_unchanged(&thread->mark, &mark);
}

bool can_afford_inquiry(struct contention *contention)
{
    if (contention->budget <= 0 && contention->budget_round != contention->round) {
        int64_t used = cpu_time(CLOCK_PROCESS_CPUTIME_ID);
        contention->budget += (used - contention->cpu_time) / CPU_PER_BUDGET;
        contention->budget = contention->budget < BUDGET_MOST ? contention->budget : BUDGET_MOST;
        contention->cpu_time = used;
        contention->budget_round = contention->round;
    }
    return contention->budget > 0;
}

const struct finding *inquire_about(struct contention *contention, struct contention_thread *thread)
{
    struct contention_process *process = thread->process;
    int64_t start = cpu_time(CLOCK_THREAD_CPUTIME_ID);
    contention->host_cache.wanted = clock_unix();
    inquire(&(struct inquiry){
        .target = process->target,
        .space = process->space,
        .runtime = process->runtime,
        .host = process->target->ops->host,
        .host_cache = &contention->host_cache,
        .process = &process->cache,
        .tid = thread->tid,
        .state = thread->state,
        .stack_is_current = thread_is_as_sampled(thread),
        .call = &thread->call,
        .finding = &contention->finding,
    });
    contention->budget -= cpu_time(CLOCK_THREAD_CPUTIME_ID) - start;
    struct wait_record *wait = &contention->finding.wait;
    if (wait->kind == WAIT_RUNTIME && !wait->object)
        wait->object = wait->type;
    return &contention->finding;
}

struct lock_key lock_key_of(const struct wait_record *wait)
{
    bool by_name = !wait->address && wait->object;
    return (struct lock_key){(uint64_t)wait->pid, wait->address,
                             by_name ? hash_bytes(wait->object, strlen(wait->object)) : 0};
}

static void replace_text(char **kept, const char *text)
{
    if (!text)
        return;
    free(*kept);
    *kept = mem_strdup(text);
}

struct known_lock *queues_learn_lock(struct contention *contention, const struct wait_record *wait)
{
    const struct lock_key key = lock_key_of(wait);
    struct known_lock *lock = queues_find_lock(contention, &key);
    if (!lock) {
        lock = mem_alloc(sizeof *lock);
        *lock = (struct known_lock){.key = key, .kind = wait->kind};
        HASH_ADD(hh, contention->locks, key, sizeof key, lock);
    }
    if (wait->kind != WAIT_FUTEX)
        lock->kind = wait->kind;
    replace_text(&lock->object, wait->object);
    replace_text(&lock->type, wait->type);
    return lock;
}
