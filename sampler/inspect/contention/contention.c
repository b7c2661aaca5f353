/* A thread's stack is called a holder's only with evidence from the moment of that stack:
 *
 * - a copy of the lock that came with its snapshot (target/lock_copies.h), or
 * - a later reading, if the thread has provably not run since its sample, or
 * - for a runtime's lock, which has no such copy, readings close to the stack or on both sides of
 *   it. That is marked as inferred.
 *
 * An inquiry is slow, so what a wait is for is remembered, and all inquiries together get
 * a small share of psample's own CPU time. */
#include "sampler/inspect/contention/contention.h"

#include "base/hash.h"
#include "sampler/inspect/wait/inquiry.h"

#include <fcntl.h>
#include <linux/futex.h>

#define KNOWN_FOR NS_PER_SECOND
#define UNKNOWN_FOR (50 * NS_PER_MS)
#define CLOSE_TO_STACK (500 * NS_PER_US)
#define FIRST_BUDGET (15 * NS_PER_MS)
#define BUDGET_MOST (20 * NS_PER_MS)
enum { CPU_PER_BUDGET = 20, KNOWN_SLOTS = 1024, CALLERS_IN_KEY = 3, RUNTIME_FRAMES_IN_KEY = 16 };
enum { AGREED_ENOUGH = 4, AGREED_AGAIN = 32, WAITS_PER_CHECK = 32 };
/* For this many rounds after a copy has shown its holder, copies are left to do so. */
enum { COPIES_TRUSTED_FOR = 5 };

struct contention_process {
    pid_t pid;
    struct target *target;
    struct space *space;
    struct runtime *runtime;
    struct process_cache cache;
    size_t thread_count;
    UT_hash_handle hh;
};

struct lock_key {
    uint64_t pid, address, object_hash;
};

struct known_lock {
    struct lock_key key;
    char *object, *type;
    enum wait_kind kind;
    bool of_library; /* libc's own code tells its owner, from this call */
    struct futex_wait call;
    bool announced;
    struct contention_thread *waiters; /* a list */
    int64_t last_wanted;

    pid_t holder; /* of the latest hold record, and the sample that it was about */
    uint64_t holder_sample;
    bool is_held_outside;              /* until a waiter leaves */
    uint64_t copied_round, read_round; /* the latest with a copy, and with a later reading */
    pid_t named;                       /* by that reading */
    int64_t named_since, named_at;     /* the first and last in a row that named it */
    UT_hash_handle hh;
};

struct contention_thread {
    pid_t tid, inner_tid; /* the second is 0 until it is needed */
    struct contention_process *process;
    uint64_t sample, round;   /* serial numbers */
    struct lock_key named_by; /* a lock that named it before its sample of that round */
    uint64_t named_round;
    int64_t stack_time;
    struct run_mark mark; /* zero unless the stack is true for as long as this is */
    char state;
    struct wait_call call;
    struct known_lock *awaited;
    struct contention_thread *next_waiter, **link_to_it;
    UT_hash_handle hh;
};

/* What the waits at one place turned out to be for. One may replace another. */
struct known_wait {
    uint64_t hash;
    bool is_lock;
    struct lock_key lock;
    int64_t until; /* of a futex */
    /* Of a place in a runtime's code. */
    unsigned agreed, unchecked;
    bool varies;
};

struct contention {
    struct record_sink sink;
    struct contention_process *processes;
    struct contention_thread *threads;
    struct known_lock *locks;
    struct known_wait waits[KNOWN_SLOTS];
    struct host_cache host_cache;
    struct finding finding;
    uint64_t round, samples, budget_round;
    int64_t budget, cpu_time;
};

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

static struct contention_thread *find_thread(const struct contention *contention, pid_t tid)
{
    struct contention_thread *thread;
    HASH_FIND_INT(contention->threads, &tid, thread);
    return thread;
}

static struct known_lock *find_lock(const struct contention *contention, const struct lock_key *key)
{
    struct known_lock *lock;
    HASH_FIND(hh, contention->locks, key, sizeof *key, lock);
    return lock;
}

static void leave_queue(struct contention_thread *thread)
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

static void join_queue(struct contention_thread *thread, struct known_lock *lock)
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
    struct contention_thread *thread = find_thread(contention, tid);
    if (!thread)
        return;
    leave_queue(thread);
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

static struct contention_thread *find_or_add_thread(struct contention *contention,
                                                    const struct observed_sample *sample)
{
    pid_t pid = sample->process->pid, tid = sample->snapshot->tid;
    struct contention_thread *thread = find_thread(contention, tid);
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

static bool is_unmoved(const struct contention_thread *thread)
{
    struct run_mark mark;
    return thread->mark.run_count &&
           target_read_run_mark(thread->process->target, thread->tid, &mark) &&
           run_mark_unchanged(&thread->mark, &mark);
}

static bool can_afford_inquiry(struct contention *contention)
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

static const struct finding *inquire_about(struct contention *contention,
                                           struct contention_thread *thread)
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
        .stack_is_current = is_unmoved(thread),
        .call = &thread->call,
        .finding = &contention->finding,
    });
    contention->budget -= cpu_time(CLOCK_THREAD_CPUTIME_ID) - start;
    struct wait_record *wait = &contention->finding.wait;
    if (wait->kind == WAIT_RUNTIME && !wait->object)
        wait->object = wait->type;
    return &contention->finding;
}

static struct lock_key key_of(const struct wait_record *wait)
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

static struct known_lock *learn_lock(struct contention *contention, const struct wait_record *wait)
{
    const struct lock_key key = key_of(wait);
    struct known_lock *lock = find_lock(contention, &key);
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

static struct futex_wait futex_wait_of(const struct contention_thread *thread)
{
    const struct wait_call *call = &thread->call;
    return (struct futex_wait){
        .target = thread->process->target,
        .address = call->subject,
        .sp = call->sp,
        .pc = call->pc,
        .expected = (uint32_t)call->arguments[2],
        .command = wait_call_futex_command(call),
        .private = call->arguments[1] & FUTEX_PRIVATE_FLAG,
        .timed = call->timed,
    };
}

static bool is_wait_for_lock(const struct wait_record *wait, const struct wait_call *call)
{
    return wait->purpose != PURPOSE_WORK &&
           (wait_kind_is_lock(wait->kind) || (wait->kind == WAIT_FUTEX && call_may_be_lock(call)));
}

/* By the innermost native calls, and by a futex or else the frames of the language. */
static uint64_t hash_wait(const struct observed_sample *sample, uint64_t futex,
                          const struct call_stack *woven)
{
    uint64_t key[2 + CALLERS_IN_KEY + RUNTIME_FRAMES_IN_KEY] = {(uint64_t)sample->process->pid,
                                                                futex};
    size_t length = 2;
    for (size_t i = 0; i < CALLERS_IN_KEY && i < sample->stack->frame_count; i++)
        key[length++] = sample->stack->frames[i].address;
    for (size_t i = 0; !futex && i < woven->frame_count && length < COUNT_OF(key); i++) {
        if (woven->frames[i].flags & FRAME_RUNTIME)
            key[length++] = woven->frames[i].address;
    }
    return hash_bytes(key, length * sizeof *key);
}

static struct known_wait *find_wait(struct contention *contention, uint64_t hash)
{
    struct known_wait *known = &contention->waits[hash % KNOWN_SLOTS];
    if (known->hash != hash)
        *known = (struct known_wait){.hash = hash};
    return known;
}

/* False if it was a lock that has been forgotten. */
static bool recall(const struct contention *contention, const struct known_wait *known,
                   struct known_lock **lock)
{
    *lock = known->is_lock ? find_lock(contention, &known->lock) : NULL;
    return *lock || !known->is_lock;
}

static void remember(struct known_wait *known, const struct known_lock *lock)
{
    known->is_lock = lock;
    known->lock = lock ? lock->key : (struct lock_key){0};
}

/* A library's own lock, or else what may be one, by the futex alone: this costs a few reads. */
static struct known_lock *identify_by_futex(struct contention *contention,
                                            const struct contention_thread *thread)
{
    const struct futex_wait call = futex_wait_of(thread);
    struct futex_object object;
    futex_identify(&call, &thread->process->cache.libc, &object);
    const struct wait_record wait = {.pid = thread->process->pid,
                                     .kind = object.kind,
                                     .address = object.address,
                                     .type = object.type};
    if (!is_wait_for_lock(&wait, &thread->call))
        return NULL;
    struct known_lock *lock = learn_lock(contention, &wait);
    if (object.kind != WAIT_FUTEX && object.address) {
        lock->of_library = true;
        lock->call = call;
    }
    return lock;
}

static void note_answer(struct known_wait *place, const struct known_lock *lock)
{
    const struct lock_key before = place->lock;
    remember(place, lock);
    if (place->agreed && memcmp(&before, &place->lock, sizeof before) != 0) {
        place->varies = true;
        place->agreed = 0;
    }
    place->agreed += place->agreed < AGREED_AGAIN;
    place->varies &= place->agreed < AGREED_AGAIN;
}

/* A runtime's futex may be the thread's own, whatever it waits for, and an inquiry about a thread
 * that has moved on says nothing. So a place whose waits have all been for one lock is taken to
 * keep to it, and is checked now and then. */
static struct known_lock *identify_in_runtime(struct contention *contention,
                                              struct contention_thread *thread,
                                              struct known_wait *place)
{
    struct known_lock *lock;
    bool is_known = place->agreed && !place->varies && recall(contention, place, &lock);
    if (is_known && place->agreed >= AGREED_ENOUGH && ++place->unchecked % WAITS_PER_CHECK)
        return lock;
    /* The first looks at a new place are owed to its waits, whatever they cost. */
    bool is_owed =
        !place->agreed && ++place->unchecked <= AGREED_ENOUGH && contention->budget > -BUDGET_MOST;
    const struct wait_record *wait =
        is_owed || can_afford_inquiry(contention) ? &inquire_about(contention, thread)->wait : NULL;
    /* One that keeps timing out for the GIL has always moved. */
    if (wait && ((wait->kind == WAIT_RUNTIME && thread->call.timed) || is_unmoved(thread))) {
        lock = is_wait_for_lock(wait, &thread->call) ? learn_lock(contention, wait) : NULL;
        note_answer(place, lock);
        return lock;
    }
    if (is_known)
        return lock;
    /* A runtime's hint can be late too, so it is not enough to call a wait one for a lock. */
    return place->is_lock
               ? learn_lock(contention, &(struct wait_record){.pid = thread->process->pid})
               : NULL;
}

static struct known_lock *identify_by_descriptor(struct contention *contention,
                                                 const struct contention_thread *thread)
{
    enum { SET_LOCK_AND_WAIT_64 = 14 };
    const struct wait_call *call = &thread->call;
    const struct target *target = thread->process->target;
    uint64_t command = call->arguments[1];
    CLEANUP(buffer_deinit) struct buffer path = {0};
    if ((call->shape == SHAPE_FCNTL && command != F_SETLKW && command != F_OFD_SETLKW &&
         command != SET_LOCK_AND_WAIT_64) ||
        !target->ops->host->read_descriptor_name(target, (int32_t)call->subject, &path))
        return NULL;
    return learn_lock(contention, &(struct wait_record){
                                      .pid = target->pid,
                                      .kind = call->shape == SHAPE_FLOCK ? WAIT_FLOCK : WAIT_FCNTL,
                                      .object = buffer_string(&path)});
}

static struct known_lock *identify(struct contention *contention, struct contention_thread *thread,
                                   const struct observed_sample *sample,
                                   const struct call_stack *woven)
{
    const struct wait_call *call = &thread->call;
    if (call->shape == SHAPE_FLOCK || call->shape == SHAPE_FCNTL)
        return identify_by_descriptor(contention, thread);
    if (sample->hints.wants_lock ||
        (call->shape == SHAPE_FUTEX && woven->frames != sample->stack->frames)) {
        uint64_t hash = hash_wait(sample, 0, woven);
        const struct known_wait *place = &contention->waits[hash % KNOWN_SLOTS];
        if (sample->hints.wants_lock || (place->hash == hash && place->is_lock))
            return identify_in_runtime(contention, thread, find_wait(contention, hash));
    }
    if (!call_may_be_lock(call))
        return NULL;
    struct known_wait *known = find_wait(contention, hash_wait(sample, call->subject, woven));
    struct known_lock *lock;
    if (thread->stack_time < known->until && recall(contention, known, &lock))
        return lock;
    lock = identify_by_futex(contention, thread);
    remember(known, lock);
    known->until =
        thread->stack_time + (lock && lock->kind == WAIT_FUTEX ? UNKNOWN_FOR : KNOWN_FOR);
    return lock;
}

static struct lock_identity identity_of(const struct known_lock *lock)
{
    return (struct lock_identity){(pid_t)lock->key.pid, lock->key.address, lock->object};
}

static void write_wait(struct contention *contention, struct contention_thread *thread,
                       struct known_lock *lock)
{
    /* A reader names a lock by the mapping that it lies in. */
    if (!lock->announced && lock->key.address)
        space_announce_address(thread->process->space, lock->key.address);
    lock->announced = true;
    lock->last_wanted = thread->stack_time;
    const struct lock_wait_record wait = {thread->tid, identity_of(lock), lock->kind, lock->type};
    contention->sink.accept(contention->sink.context,
                            &(struct record){RECORD_LOCK_WAIT, .lock_wait = wait});
}

static void write_hold(struct contention *contention, struct known_lock *lock,
                       struct lock_hold_record hold)
{
    const struct contention_thread *holder = find_thread(contention, hold.tid);
    lock->holder = hold.tid;
    lock->is_held_outside = hold.evidence == HOLD_OUTSIDE;
    lock->holder_sample = holder && hold.evidence != HOLD_OUTSIDE ? holder->sample : 0;
    hold.lock = identity_of(lock);
    contention->sink.accept(contention->sink.context,
                            &(struct record){RECORD_LOCK_HOLD, .lock_hold = hold});
}

/* A process whose lock is as it was copied. */
struct copied_target {
    struct target target;
    const struct target *live;
    const struct lock_copy *copy;
};

static size_t read_copied(const struct target *target, uint64_t address, void *out, size_t size)
{
    const struct copied_target *copied = (const struct copied_target *)target;
    uint64_t offset = address - lock_copy_start(copied->copy->futex);
    if (offset > sizeof copied->copy->words || size > sizeof copied->copy->words - offset)
        return target_read_memory(copied->live, address, out, size);
    memcpy(out, (const char *)copied->copy->words + offset, size);
    return size;
}

/* In its own pid namespace; 0 for none. With no copy, as the lock is now. */
static pid_t library_owner(struct contention_process *process, const struct known_lock *lock,
                           const struct lock_copy *copy)
{
    static const struct target_ops ops = {.read_memory = read_copied};
    const struct copied_target copied = {
        {.ops = &ops, .pid = process->pid, .machine = process->target->machine},
        process->target,
        copy};
    struct futex_wait call = lock->call;
    call.target = copy ? &copied.target : process->target;
    struct futex_object object = {0};
    if (process->cache.libc.known)
        futex_identify(&call, &process->cache.libc, &object);
    return object.address == lock->key.address ? object.owner : 0;
}

static pid_t inner_tid(struct contention_thread *thread)
{
    if (!thread->inner_tid)
        thread->inner_tid = inner_tid_of(thread->process->target, thread->tid);
    return thread->inner_tid;
}

static void take_copy(struct contention *contention, struct contention_thread *thread,
                      const struct lock_copy *copy, struct call_stack own_stack)
{
    static const enum hold_evidence evidence[] = {[LOCK_WITH_STACK] = HOLD_RECORDED,
                                                  [LOCK_BEFORE_STACK] = HOLD_INFERRED,
                                                  [LOCK_APART] = HOLD_NO_STACK,
                                                  [LOCK_SKIPPED] = HOLD_SKIPPED};
    /* The lock starts at its futex, or some words before. */
    for (uint64_t word = 0; word <= LOCK_COPY_FUTEX_WORD; word++) {
        const struct lock_key key = {(uint64_t)thread->process->pid,
                                     copy->futex - word * sizeof *copy->words, 0};
        struct known_lock *lock = find_lock(contention, &key);
        if (!lock || !lock->of_library)
            continue;
        pid_t owner = library_owner(thread->process, lock, copy);
        if (owner && owner == inner_tid(thread)) {
            lock->copied_round = contention->round;
            write_hold(contention, lock,
                       (struct lock_hold_record){thread->tid, .evidence = evidence[copy->timing],
                                                 .stack = own_stack});
        }
        return;
    }
}

void contention_prompt_stack(struct contention *contention, const struct snapshot *snapshot,
                             const struct call_stack *stack)
{
    struct contention_thread *thread = find_thread(contention, snapshot->tid);
    for (size_t i = 0; thread && stack->frame_count && i < snapshot->locks.count; i++)
        take_copy(contention, thread, &snapshot->locks.items[i], *stack);
}

/* For a holder that has run between its stack and the reading that named it. One that was sampled
 * in the queue has taken the lock since, and caused none of this wait. */
static void write_moving_hold(struct contention *contention, struct known_lock *lock,
                              const struct contention_thread *holder)
{
    if (holder->awaited == lock)
        return;
    /* A thread that runs the interpreter does so with the runtime's lock. */
    bool is_near =
        lock->kind == WAIT_RUNTIME ||
        llabs(lock->named_at - holder->stack_time) <= CLOSE_TO_STACK ||
        (lock->named_since <= holder->stack_time && holder->stack_time <= lock->named_at);
    bool is_of_hold = !lock->of_library && holder->state == 'R' && is_near;
    write_hold(contention, lock,
               (struct lock_hold_record){holder->tid,
                                         .evidence = is_of_hold ? HOLD_INFERRED : HOLD_NO_STACK});
}

void contention_sample(struct contention *contention, const struct observed_sample *sample,
                       const struct call_stack *woven)
{
    const struct snapshot *snapshot = sample->snapshot;
    if (sample->process->is_one_instant)
        return;
    struct contention_thread *thread = find_or_add_thread(contention, sample);
    leave_queue(thread);
    thread->sample = ++contention->samples;
    thread->stack_time = snapshot->time - snapshot->age;
    thread->mark = snapshot->age ? (struct run_mark){0} : snapshot->mark;
    thread->state = snapshot->state;
    thread->round = contention->round;
    for (size_t i = 0; i < snapshot->locks.count; i++)
        take_copy(contention, thread, &snapshot->locks.items[i], (struct call_stack){0});
    struct known_lock *lock = NULL;
    if (snapshot->state == 'S' || snapshot->state == 'D') {
        wait_call_init(&thread->call, snapshot);
        lock = identify(contention, thread, sample, woven);
    }
    if (lock) {
        join_queue(thread, lock);
        write_wait(contention, thread, lock);
    }
    lock = thread->named_round == thread->round ? find_lock(contention, &thread->named_by) : NULL;
    if (lock && lock->copied_round != contention->round)
        write_moving_hold(contention, lock, thread);
}

static void name_holder(struct contention *contention, struct known_lock *lock, pid_t tid,
                        bool is_inferred)
{
    lock->named_at = clock_unix();
    if (tid != lock->named || contention->round - lock->read_round > 1)
        lock->named_since = lock->named_at;
    lock->named = tid;
    struct contention_thread *holder = find_thread(contention, tid);
    if (!holder)
        return;
    if (holder->awaited != lock && is_unmoved(holder)) {
        write_hold(contention, lock,
                   (struct lock_hold_record){tid, .evidence =
                                                      is_inferred ? HOLD_INFERRED : HOLD_RECORDED});
    } else if (holder->round == contention->round) {
        write_moving_hold(contention, lock, holder);
    } else {
        holder->named_by = lock->key;
        holder->named_round = contention->round;
    }
}

static void read_holder(struct contention *contention, struct known_lock *lock)
{
    struct contention_thread *waiter = lock->waiters;
    if (lock->of_library && lock->call.private && inner_tid(waiter) == waiter->tid) {
        const struct contention_thread *owner =
            find_thread(contention, library_owner(waiter->process, lock, NULL));
        if (owner && owner->process == waiter->process)
            name_holder(contention, lock, owner->tid, false);
        return;
    }
    if (!can_afford_inquiry(contention))
        return;
    const struct finding *finding = inquire_about(contention, waiter);
    const struct lock_key key = key_of(&finding->wait);
    if (memcmp(&key, &lock->key, sizeof key) != 0 || !finding->holders.count ||
        contention->host_cache.stale)
        return;
    pid_t first = finding->holders.items[0];
    const struct contention_thread *sampled = find_thread(contention, first);
    if (!sampled || (finding->wait.holders_are_processes && sampled->process->thread_count > 1)) {
        if (!is_unmoved(waiter))
            return;
        const char *names = finding->wait.holder_names;
        CLEANUP_FREE char *name = names ? mem_strndup(names, strcspn(names, "\n")) : NULL;
        write_hold(contention, lock,
                   (struct lock_hold_record){first, .evidence = HOLD_OUTSIDE, .name = name});
        return;
    }
    ARRAY_FOR_EACH(tid, &finding->holders)
        name_holder(contention, lock, *tid, finding->wait.holders_inferred);
}

static bool wants_reading(const struct contention *contention, const struct known_lock *lock)
{
    if (!lock->waiters || lock->is_held_outside || (!lock->key.address && !lock->key.object_hash) ||
        lock->read_round == contention->round ||
        contention->round - lock->copied_round <= COPIES_TRUSTED_FOR)
        return false;
    const struct contention_thread *holder = find_thread(contention, lock->holder);
    return !holder || holder->sample != lock->holder_sample;
}

void contention_find_holders(struct contention *contention)
{
    for (struct known_lock *lock = contention->locks; lock; lock = lock->hh.next) {
        if (!wants_reading(contention, lock))
            continue;
        read_holder(contention, lock);
        lock->read_round = contention->round;
    }
}
