#include "sampler/inspect/locks/holders/claim.h"
#include "sampler/inspect/wait/graph.h"

#include <sys/param.h>

#define LASTED_LEAST (15 * NS_PER_MS)
#define STACKS_KEPT_FOR (3 * NS_PER_SECOND)

enum { HOLDER_LIMIT = 256 };

enum method { BY_CLEANUP, BY_CONTINUATION, METHOD_COUNT };

struct claim {
    uint64_t lock, share;
    bool is_judged[METHOD_COUNT], holds;
};

/* What has been worked out from one sample. */
struct thread_evidence {
    struct snapshot *snapshot;
    bool has_view, has_guesses;
    struct thread_view view;
    struct lock_guesses guesses;
    const struct lock_family *confirmed;
    bool is_refuted;
    ARRAY(struct claim) claims;
};

struct search {
    struct wait_graph *graph;
    struct graph_thread *waiter;
    int64_t now;
    bool has_read_memory, is_unfinished;
};

void thread_inference_deinit(struct thread_inference *inference)
{
    CLEANUP_FREE struct thread_evidence *evidence = TAKE(inference->evidence);
    if (!evidence)
        return;
    snapshot_destroy(evidence->snapshot);
    thread_view_deinit(&evidence->view);
    ARRAY_DEINIT(&evidence->claims);
}

static struct thread_evidence *evidence_of(struct graph_thread *thread)
{
    struct thread_inference *inference = &thread->inference;
    if (!inference->evidence) {
        const struct target *target = thread->process->target;
        struct snapshot *snapshot = snapshot_create(target->pid, thread->tid, target->machine);
        snapshot->time = clock_unix();
        snapshot->blocked = thread->blocked;
        snapshot->registers = inference->registers;
        inference->evidence = mem_zalloc(1, sizeof *inference->evidence);
        inference->evidence->view.snapshot = inference->evidence->snapshot = snapshot;
    }
    return inference->evidence;
}

void inference_take_sample(struct graph_thread *thread, const struct snapshot *snapshot,
                           bool has_run)
{
    struct thread_inference *inference = &thread->inference;
    if (!has_run)
        return;
    thread_inference_deinit(inference);
    inference->registers = snapshot->registers;
    inference->is_pending = false;
    inference->lock = 0;
    inference->tried.kind = TRY_NONE;
    if (snapshot->time > thread->process->inference.keeps_stacks_until)
        return;
    struct snapshot *kept = evidence_of(thread)->snapshot;
    kept->time = snapshot->time - snapshot->age;
    for (size_t i = 0; i < snapshot->copy_count; i++) {
        const struct stack_copy *copy = &snapshot->copies[i];
        if (copy->size)
            memcpy(snapshot_add_copy(kept, copy->address, copy->size)->bytes, copy->bytes,
                   copy->size);
    }
}

static struct program *begin_work(struct search *search)
{
    struct program *program =
        emulation_begin(search->graph, search->waiter->process, search->now, EMULATION_NEEDED);
    search->is_unfinished |= !program;
    if (program && !search->has_read_memory)
        program_forget_memory(program);
    search->has_read_memory |= program != NULL;
    return program;
}

static bool stays_put(const struct graph_thread *thread)
{
    return thread->process->target->is_one_instant ||
           (thread->state != 'R' && graph_thread_is_unmoved(thread));
}

static const struct thread_view *view_of(struct search *search, struct graph_thread *thread)
{
    struct thread_evidence *evidence = evidence_of(thread);
    if (!evidence->has_view)
        emulation_unwind(search->graph, thread, stays_put(thread), &evidence->view);
    evidence->has_view = true;
    return &evidence->view;
}

static bool is_on_futex(const struct graph_thread *thread)
{
    return thread->state != 'R' &&
           (thread->call.shape == SHAPE_FUTEX || thread->call.shape == SHAPE_RESTART);
}

static struct lock_guesses read_guesses(const struct graph_thread *thread)
{
    struct futex_wait wait = futex_wait_of(thread->process->target, &thread->call);
    struct futex_object object;
    if (thread->inference.tried.kind)
        lock_try_identify(wait.target, &thread->inference.tried, &object);
    else
        futex_identify(&wait, &thread->process->cache.libc, &object);
    return object.guesses;
}

/* Returns false if the thread is in a condition wait that has released the lock. */
static bool read_own_wait(struct graph_thread *thread, const struct ownerless_lock *lock,
                          struct own_wait *wait)
{
    struct thread_evidence *evidence = evidence_of(thread);
    *wait = (struct own_wait){.is_on_futex = is_on_futex(thread)};
    if (!wait->is_on_futex)
        return true;
    if (!evidence->has_guesses)
        evidence->guesses = read_guesses(thread);
    evidence->has_guesses = true;
    wait->is_for_lock = thread->call.arguments[0] - lock->address <
                        MAX(lock->family->word_size, lock->family->futex_span);
    for (unsigned i = 0; i < evidence->guesses.count; i++) {
        if (evidence->guesses.locks[i].address == lock->address) {
            wait->is_for_lock = true;
            wait->share = evidence->guesses.locks[i].wanted_share;
        }
    }
    return evidence->guesses.released_mutex != lock->address;
}

static struct claim *claim_of(struct graph_thread *thread, const struct ownerless_lock *lock)
{
    struct thread_evidence *evidence = evidence_of(thread);
    ARRAY_FOR_EACH(claim, &evidence->claims) {
        if (claim->lock == lock->address && claim->share == lock->held_share)
            return claim;
    }
    ARRAY_PUSH(&evidence->claims, (struct claim){lock->address, .share = lock->held_share});
    return &evidence->claims.items[evidence->claims.count - 1];
}

/* True the first time that a method finds that the thread holds the lock, and ever after. */
static bool holds(struct search *search, struct graph_thread *thread,
                  const struct ownerless_lock *lock, enum method method)
{
    struct claim *claim = claim_of(thread, lock);
    struct program *program = claim->holds || claim->is_judged[method] ? NULL : begin_work(search);
    if (program) {
        struct own_wait wait;
        claim->is_judged[method] = true;
        claim->holds = read_own_wait(thread, lock, &wait) &&
                       (method == BY_CLEANUP ? holds_by_cleanup : holds_by_continuation)(
                           program, view_of(search, thread), lock, wait);
        emulation_end(search->graph);
    }
    if (!claim->holds)
        return false;
    /* One that has moved counts only by a copy of its stack, made while the waiter slept. */
    const struct snapshot *snapshot = thread->inference.evidence->snapshot;
    return (snapshot->copy_count && snapshot->time >= search->waiter->still_since) ||
           stays_put(thread);
}

typedef ARRAY(const struct graph_thread *) thread_list;

static int compare_stillness(const void *left, const void *right)
{
    const struct graph_thread *const *a = left, *const *b = right;
    int order = COMPARE((*a)->still_since, (*b)->still_since);
    return order ? order : COMPARE((*a)->tid, (*b)->tid);
}

/* Those that have been still for longest come first. */
static void find_claimants(struct search *search, const struct ownerless_lock *lock,
                           thread_list *claimants)
{
    for (enum method method = 0; method < METHOD_COUNT && claimants->count < MAX(lock->readers, 1);
         method++) {
        claimants->count = 0;
        for (struct graph_thread *thread = search->graph->threads; thread;
             thread = thread->hh.next) {
            if (thread->process == search->waiter->process &&
                !thread_state_is_dead(thread->state) && holds(search, thread, lock, method))
                ARRAY_PUSH(claimants, thread);
        }
    }
    if (claimants->count > 1)
        qsort(claimants->items, claimants->count, sizeof(struct graph_thread *), compare_stillness);
}

/* A reader waits for other readers only because a writer does, and that one may give up. */
static bool has_timed_rival(const struct search *search, const struct ownerless_lock *lock)
{
    for (struct graph_thread *thread = search->graph->threads; thread; thread = thread->hh.next) {
        struct own_wait wait;
        if (thread->process == search->waiter->process && thread->call.timed &&
            read_own_wait(thread, lock, &wait) && wait.is_for_lock)
            return true;
    }
    return false;
}

static void name_holders(struct search *search, const struct ownerless_lock *lock)
{
    struct finding *finding = &search->waiter->finding;
    CLEANUP_ARRAY thread_list claimants = {0};
    find_claimants(search, lock, &claimants);
    size_t expected = MAX(lock->readers, 1), count = claimants.count;
    if (count != expected ||
        claimants.items[count - 1]->still_since >= search->now - STACKS_KEPT_FOR / 2)
        search->waiter->process->inference.keeps_stacks_until = search->now + STACKS_KEPT_FOR;
    if (count > expected)
        buffer_printf(&finding->detail,
                      "%zu threads seem to hold it, which cannot be, so none is named", count);
    else if (count && count < expected)
        buffer_printf(&finding->detail, "only %zu of its %zu readers could be found", count,
                      expected);
    else if (!count && search->is_unfinished)
        buffer_append_string(&finding->detail, "the search for its holder ran out of time");
    for (size_t i = 0; count <= expected && i < MIN(count, HOLDER_LIMIT); i++)
        ARRAY_PUSH(&finding->holders, claimants.items[i]->tid);
    if (!finding->holders.count)
        return;
    finding->wait.holders = (struct id_list){finding->holders.items, finding->holders.count};
    finding->wait.holders_inferred = true;
    finding->wait.needs_all_holders = lock->readers;
    finding->only_holders =
        !lock->readers || lock->access == ACCESS_WRITE || !has_timed_rival(search, lock);
}

/* NULL if it waits for none of them, or if that cannot be told yet. */
static const struct ownerless_lock *
choose_guess(struct search *search, const struct lock_guesses *guesses, bool has_lasted)
{
    const struct ownerless_lock *locks = guesses->locks;
    if (locks[0].is_certain)
        return locks;
    struct thread_evidence *evidence = evidence_of(search->waiter);
    struct process_inference *process = &search->waiter->process->inference;
    for (unsigned i = 0;
         i < guesses->count && search->waiter->still_since <= process->confirmed_time; i++) {
        if (locks[i].family == process->confirmed.family &&
            locks[i].address == process->confirmed.address)
            evidence->confirmed = locks[i].family;
    }
    struct program *program =
        has_lasted && !evidence->confirmed && !evidence->is_refuted ? begin_work(search) : NULL;
    for (unsigned i = 0; program && i < guesses->count && !evidence->confirmed; i++) {
        if (waiter_confirms(program, view_of(search, search->waiter), &locks[i])) {
            evidence->confirmed = locks[i].family;
            process->confirmed = locks[i];
            process->confirmed_time = search->now;
        }
    }
    if (program) {
        evidence->is_refuted = !evidence->confirmed;
        emulation_end(search->graph);
    }
    for (unsigned i = 0; i < guesses->count; i++) {
        if (locks[i].family == evidence->confirmed)
            return &locks[i];
    }
    return NULL;
}

static void describe_lock(struct finding *finding, const struct ownerless_lock *lock)
{
    const char *type = lock->family->type;
    finding->wait.kind = lock->family->kind;
    finding->wait.access = lock->access;
    finding->wait.address = lock->address;
    finding->wait.read_locked = lock->readers;
    finding->wait.shared = false;
    finding->type.length = 0;
    buffer_printf(&finding->type, "%s%s%s", lock->readers ? "read-locked" : "",
                  lock->readers && type ? " " : "", type ? type : "");
    finding->wait.type = finding->type.length ? buffer_string(&finding->type) : NULL;
}

void infer_lock(struct wait_graph *graph, struct graph_thread *thread)
{
    struct finding *finding = &thread->finding;
    const struct target *target = thread->process->target;
    thread->inference.is_pending = false;
    thread->inference.lock = 0;
    bool is_unexplained =
        finding->wait.kind == WAIT_FUTEX && finding->wait.purpose == PURPOSE_UNKNOWN;
    bool is_tried = finding->wait.retries && finding->wait.address && thread->inference.tried.kind;
    if (finding->holders.count || !(is_tried || (thread->call.shape == SHAPE_FUTEX &&
                                                 (is_unexplained || finding->wait.read_locked))))
        return;
    const struct lock_guesses guesses = read_guesses(thread);
    if (!guesses.count)
        return;

    struct search search = {graph, thread, .now = clock_unix()};
    bool can_emulate = thread->process->space && emulator_of(target->machine);
    int64_t since = thread->call.timed ? thread->trying_since : thread->still_since;
    bool has_lasted = can_emulate && (target->is_one_instant || search.now - since >= LASTED_LEAST);
    const struct ownerless_lock *lock = choose_guess(&search, &guesses, has_lasted);
    thread->inference.is_pending = !lock && can_emulate && !has_lasted;
    finding->may_change |= lock || thread->inference.is_pending || search.is_unfinished;
    if (!lock)
        return;
    thread->inference.lock = lock->address;
    if (is_unexplained)
        describe_lock(finding, lock);
    if (has_lasted)
        name_holders(&search, lock);
    finding->wait.detail = finding->detail.length ? buffer_string(&finding->detail) : NULL;
}
