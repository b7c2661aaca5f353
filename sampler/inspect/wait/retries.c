/* Decides which sleeping threads to run on, to see whether they try a lock. */
#include "sampler/inspect/locks/holders/retry.h"
#include "sampler/inspect/wait/graph.h"

#define SEARCH_AGAIN_AFTER (250 * NS_PER_MS)
#define LONGEST_SLEEP (60 * NS_PER_SECOND)

enum { PLAIN_SLEEP_LIMIT = 4096 };

static bool is_sleep(const struct wait_call *call)
{
    return call->shape == SHAPE_SLEEP ||
           (call->timed && ((call->shape == SHAPE_POLL && !(uint32_t)call->arguments[1]) ||
                            (call->shape == SHAPE_SELECT && !(uint32_t)call->arguments[0])));
}

static uint64_t hash_stack(const struct call_stack *stack)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < stack->frame_count; i++) {
        const uint64_t pair[] = {hash, stack->frames[i].address};
        hash = hash_bytes(pair, sizeof pair);
    }
    return hash;
}

/* One sample may have a register that the next has lost. */
static bool is_other_lock(const struct lock_try *left, const struct lock_try *right)
{
    return left->kind != right->kind ||
           (left->address && right->address && left->address != right->address) ||
           (left->fd >= 0 && right->fd >= 0 && left->fd != right->fd);
}

/* With no time left for it, what was last found of this sleep stands. */
static void search(struct wait_graph *graph, struct graph_thread *thread,
                   const struct snapshot *snapshot)
{
    struct thread_inference *inference = &thread->inference;
    const struct target *target = thread->process->target;
    struct program *program =
        emulation_begin(graph, thread->process, snapshot->time,
                        inference->last_tried.kind ? EMULATION_NEEDED : EMULATION_SPECULATIVE);
    if (!program)
        return;
    program_forget_memory(program);
    struct thread_view view = {.snapshot = snapshot};
    emulation_unwind(graph, thread, target->is_one_instant, &view);
    struct lock_try tried;
    enum retry_finding finding = find_retry(program, &view, target, &tried);
    thread_view_deinit(&view);
    emulation_end(graph);

    struct interner *plain = &thread->process->inference.plain_sleeps;
    if (plain->entries.count == PLAIN_SLEEP_LIMIT)
        interner_deinit(plain);
    if (finding == RETRY_NO_TRY)
        intern(plain, &inference->sleep_stack, sizeof inference->sleep_stack, NULL);
    if (finding == RETRY_FOUND && is_other_lock(&tried, &inference->last_tried))
        thread->trying_since = snapshot->time;
    inference->last_tried = finding == RETRY_FOUND ? tried : (struct lock_try){0};
}

bool infer_retry(struct wait_graph *graph, struct graph_thread *thread,
                 const struct snapshot *snapshot, const struct call_stack *stack)
{
    struct thread_inference *inference = &thread->inference;
    struct interner *plain = &thread->process->inference.plain_sleeps;
    if (!thread->blocked)
        return false;
    bool may_retry =
        !thread->may_want_lock && is_sleep(&thread->call) && thread->call.timeout <= LONGEST_SLEEP;
    uint64_t hash = may_retry ? hash_stack(stack) : 0;
    if (hash != inference->sleep_stack) {
        inference->sleep_stack = hash;
        inference->next_retry_search = 0;
        inference->last_tried = (struct lock_try){0};
    }
    if (may_retry && snapshot->time >= inference->next_retry_search &&
        intern_find(plain, &hash, sizeof hash) == INTERN_NONE) {
        search(graph, thread, snapshot);
        inference->next_retry_search = snapshot->time + SEARCH_AGAIN_AFTER;
    }
    inference->tried = inference->last_tried;
    return inference->tried.kind != TRY_NONE;
}
