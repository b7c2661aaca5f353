#include "sampler/inspect/wait/graph.h"

#include "format/writer.h"

#include <sys/param.h>

enum { ON_OWN_STACK = 384 };
/* A thread that waits for a CPU between two tries is running all that time. */
enum { STARVED_SAMPLES_OF_A_RETRY = 12 };

static void graph_process_destroy(struct graph_process *process)
{
    process_cache_deinit(&process->cache);
    process_inference_deinit(&process->inference);
    free(process);
}

void wait_graph_deinit(struct wait_graph *graph)
{
    HASH_DESTROY_ALL(graph->processes, graph_process_destroy);
    host_cache_deinit(&graph->host_cache);
    graph_inference_deinit(&graph->inference);
}

struct graph_thread *wait_graph_find_thread(const struct wait_graph *graph, pid_t tid)
{
    struct graph_thread *thread;
    HASH_FIND(hh, graph->threads, &tid, sizeof tid, thread);
    return thread;
}

struct graph_process *wait_graph_find_process(const struct wait_graph *graph, pid_t pid)
{
    struct graph_process *process;
    HASH_FIND(hh, graph->processes, &pid, sizeof pid, process);
    return process;
}

void wait_graph_add_thread(struct wait_graph *graph, struct graph_thread *thread,
                           const struct target *target, pid_t tid)
{
    struct graph_process *process = wait_graph_find_process(graph, target->pid);
    if (!process) {
        process = mem_alloc(sizeof *process);
        *process = (struct graph_process){.pid = target->pid, .target = target};
        HASH_ADD(hh, graph->processes, pid, sizeof process->pid, process);
    }
    thread->tid = tid;
    thread->process = process;
    HASH_ADD(hh, graph->threads, tid, sizeof thread->tid, thread);
}

void wait_graph_remove_thread(struct wait_graph *graph, struct graph_thread *thread)
{
    graph->changed = true;
    HASH_DEL(graph->threads, thread);
    finding_deinit(&thread->finding);
    thread_inference_deinit(&thread->inference);
}

void wait_graph_remove_process(struct wait_graph *graph, struct graph_process *process)
{
    HASH_DEL(graph->processes, process);
    graph_process_destroy(process);
}

/* The waiters of some locks sleep on futexes of their own. */
static uint64_t awaited_address(const struct graph_thread *thread)
{
    return thread->inference.lock && !thread->may_want_lock ? thread->inference.lock
                                                            : thread->call.subject;
}

static struct futex_exit *exit_slot(struct wait_graph *graph, const struct graph_thread *thread)
{
    uint64_t key[] = {(uint64_t)thread->process->pid, awaited_address(thread)};
    return &graph->exits[hash_bytes(key, sizeof key) % FUTEX_EXIT_SLOTS];
}

/* On a busy machine, a thread that sleeps between tries of a lock is often found woken, and still
 * in its sleep's syscall for want of a processor. */
static bool wakes_to_retry(const struct graph_thread *thread, const struct snapshot *snapshot)
{
    if (snapshot->state != 'R' || snapshot->syscall == NO_SYSCALL || !thread->trying_since ||
        !(thread->finding.wait.retries || thread->inference.last_tried.kind))
        return false;
    struct wait_call call;
    wait_call_init(&call, snapshot);
    return wait_call_same_place(&call, &thread->call);
}

/* Whether it has run for too long to be between two tries. A starved thread is found at one place
 * again and again, and with no schedstat in many. */
static bool take_running_sample(struct graph_thread *thread, const struct snapshot *snapshot)
{
    uint64_t state = hash_bytes(snapshot->registers.value, sizeof snapshot->registers.value);
    thread->running_places +=
        !thread->running_samples++ || !snapshot->registers.known || state != thread->running_state;
    thread->running_state = state;
    return thread->running_samples > STARVED_SAMPLES_OF_A_RETRY ||
           (!thread->hides_cpu_waits && thread->running_places > RUNNING_SAMPLES_OF_A_RETRY);
}

void wait_graph_take_sample(struct wait_graph *graph, struct graph_thread *thread,
                            const struct snapshot *snapshot, bool wants_lock)
{
    /* A new segment brings the same sample again. */
    bool is_new = !snapshot->blocked || !run_mark_unchanged(&thread->mark, &snapshot->mark);
    bool has_run = is_new && !snapshot->continues_last;
    if (has_run && thread->blocked && !thread->call.timed &&
        (thread->may_want_lock || thread->inference.lock))
        *exit_slot(graph, thread) =
            (struct futex_exit){thread->process->pid, awaited_address(thread), snapshot->time};
    if (has_run)
        thread->still_since = snapshot->time;
    graph->changed |= thread->deadlocked;
    thread->examined = thread->deadlocked = false;
    thread->written = 0;
    thread->state = (char)(wakes_to_retry(thread, snapshot) ? 'S' : snapshot->state);
    thread->mark = snapshot->mark;
    thread->blocked = thread->state == 'S' || thread->state == 'D' || thread->state == 'I';
    inference_take_sample(thread, snapshot, is_new);
    thread->hides_cpu_waits |= snapshot->blocked && snapshot->mark.source != RUN_MARK_SCHEDSTAT;
    if (thread->state == 'R') {
        if (take_running_sample(thread, snapshot))
            thread->trying_since = 0;
        return;
    }
    thread->running_samples = thread->running_places = 0;
    struct wait_call call;
    wait_call_init(&call, snapshot);
    if (!thread->trying_since || !wait_call_same_place(&call, &thread->call)) {
        thread->trying_since = snapshot->time;
        thread->runs_before_trying = snapshot->mark.run_count;
        thread->sleeps_before_trying = 0;
        thread->last_holder = 0;
    }
    thread->call = call;
    thread->may_want_lock = wants_lock || call_may_be_lock(&call);
}

void wait_graph_skip_break(struct wait_graph *graph, struct pace_break pause)
{
    for (struct graph_thread *thread = graph->threads; thread; thread = thread->hh.next) {
        /* The round that broke off may have gone on after it, with a record that counts the break.
         */
        if (thread->still_since > pause.end - pause.length && !thread->deadlocked)
            thread->examined = false;
        thread->trying_since += break_since(pause, thread->trying_since);
        thread->holder_since += break_since(pause, thread->holder_since);
    }
}

/* The position is read too, since a thread that was woken but has not run yet has its old mark. */
bool graph_thread_is_unmoved(const struct graph_thread *thread)
{
    struct thread_position position;
    struct run_mark mark;
    return target_read_position(thread->process->target, thread->tid, &position) &&
           !position.running && target_read_run_mark(thread->process->target, thread->tid, &mark) &&
           run_mark_unchanged(&thread->mark, &mark);
}

bool graph_thread_wants_lock(const struct graph_thread *thread)
{
    if (thread->examined && thread->finding.wait.kind != WAIT_FUTEX)
        return wait_kind_is_lock(thread->finding.wait.kind);
    return thread->may_want_lock || thread->inference.is_pending;
}

static int64_t later(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

/* Each run counts as a wake-up, until the kernel's count of sleeps can tell it from a preemption.
 */
static uint64_t wakeups_while_trying(struct graph_thread *thread)
{
    uint64_t runs = thread->mark.run_count - thread->runs_before_trying;
    struct thread_status status;
    if (!target_read_status(thread->process->target, thread->tid, &status) ||
        status.voluntary_switches <= runs)
        return runs;
    if (!thread->sleeps_before_trying)
        thread->sleeps_before_trying = status.voluntary_switches - runs;
    uint64_t sleeps = status.voluntary_switches - thread->sleeps_before_trying;
    return sleeps < runs ? sleeps : runs;
}

/* A waiter that keeps timing out is still behind the lock, and one that sleeps on is not held up by
 * any one thread if the lock keeps changing hands. */
static int64_t waiting_since(struct wait_graph *graph, struct graph_thread *thread, int64_t now)
{
    const struct finding *finding = &thread->finding;
    if (!graph_thread_wants_lock(thread))
        return thread->still_since;
    /* Readers that come and go keep a writer out all the same. */
    pid_t holder_id = finding->holders.count && !finding->wait.needs_all_holders
                          ? finding->holders.items[0]
                          : finding->wait.gone_holder;
    if (holder_id && thread->last_holder && holder_id != thread->last_holder)
        thread->holder_since = now;
    if (holder_id)
        thread->last_holder = holder_id;
    /* A thread that has not run has waited through any break. */
    int64_t trying_since = MIN(thread->trying_since, thread->still_since);
    /* A database wakes a waiter once, to look for a deadlock. Any more, and it may have been
     * served. */
    if (finding->wait.kind == WAIT_SERVER_LOCK)
        return later(wakeups_while_trying(thread) <= 1 ? trying_since : thread->still_since,
                     thread->holder_since);
    if (thread->call.shape != SHAPE_FUTEX)
        return later(finding->wait.retries ? trying_since : thread->still_since,
                     thread->holder_since);

    /* Where the call does not show a lock, its earlier ends were not noted. */
    bool is_tracked = thread->may_want_lock || thread->call.timed ||
                      !(thread->inference.lock || thread->inference.is_pending ||
                        finding->wait.kind == WAIT_RWLOCK);
    int64_t since = later(is_tracked ? trying_since : thread->still_since, thread->holder_since);
    const struct futex_exit *last_exit = exit_slot(graph, thread);
    if (last_exit->pid != thread->process->pid || last_exit->futex != awaited_address(thread) ||
        finding->wait.gone_holder)
        return since;
    /* A waiter that left while the holder slept was only taking a signal. */
    const struct graph_thread *holder = wait_graph_find_thread(graph, holder_id);
    return later(since, holder && holder->blocked && holder->still_since < last_exit->time
                            ? holder->still_since
                            : last_exit->time);
}

static void write_if_news(struct wait_graph *graph, struct graph_thread *thread)
{
    struct record record = {.kind = RECORD_WAIT, .wait = thread->finding.wait};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    record_write(&record, &text);
    uint64_t hash = hash_bytes(text.data, text.length);
    if (hash == thread->written)
        return;
    thread->written = hash;
    graph->changed |= thread->finding.only_holders;
    record.wait.time = thread->looked;
    graph->sink.accept(graph->sink.context, &record);
}

void wait_graph_examine(struct wait_graph *graph, struct graph_thread *thread)
{
    const struct target *target = thread->process->target;
    struct finding *finding = &thread->finding;
    bool second_look = thread->examined;
    inquire(&(struct inquiry){
        .target = target,
        .space = thread->process->space,
        .runtime = thread->process->runtime,
        .host = target->ops->host,
        .host_cache = &graph->host_cache,
        .process = &thread->process->cache,
        .tid = thread->tid,
        .state = thread->state,
        .stack_is_current = thread->call.subject - thread->call.sp >= ON_OWN_STACK ||
                            graph_thread_is_unmoved(thread),
        .call = &thread->call,
        .tried = thread->inference.tried.kind ? &thread->inference.tried : NULL,
        .finding = finding,
    });
    infer_lock(graph, thread);
    thread->examined = true;
    thread->moved = (second_look || finding->holders.count || finding->wait.gone_holder) &&
                    !graph_thread_is_unmoved(thread);
    int64_t now = thread->looked = clock_unix();

    /* What is read after the thread has moved on says nothing of its sample, unless it is one that
     * keeps timing out and coming back. */
    if (thread->moved &&
        (second_look || (!thread->call.timed && thread->call.shape == SHAPE_FUTEX))) {
        finding->holders.count = finding->wait.holders.count = 0;
        finding->wait.gone_holder = 0;
        finding->only_holders = false;
    }
    finding->wait.since = thread->moved && !thread->call.timed
                              ? now
                              : later(finding->wait.since, waiting_since(graph, thread, now));
    if (!thread->moved || !second_look)
        write_if_news(graph, thread);
}
