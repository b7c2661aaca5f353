/* Who holds what a Python thread waits for, among the threads of its own process. */
#include "sampler/inspect/runtime/python/waiter.h"

enum { QUEUED_LIMIT = 4096 };

static bool was_forked(const struct python_waiter *waiter)
{
    const struct target *target = waiter->inquiry->target;
    struct thread_stat stat;
    return target_read_stat(target, target->pid, &stat) && stat.forked_without_exec;
}

static struct interpreter *with_current_threads(struct python *python)
{
    struct interpreter *interpreter = &python->interpreter;
    if (interpreter->threads_listed < interpreter->look_time)
        interpreter_list_threads(interpreter);
    return interpreter;
}

/* Returns how many threads make such a claim, and the last of them. */
static size_t count_claimants(struct python *python, struct claim wanted, pid_t *claimant)
{
    size_t count = 0;
    for (const struct python_thread *thread = python->threads; thread; thread = thread->hh.next) {
        ARRAY_FOR_EACH(claim, survey_claims(python, thread)) {
            if (claim->lock == wanted.lock && claim->is_weak == wanted.is_weak) {
                count++;
                *claimant = thread->tid;
                break;
            }
        }
    }
    return count;
}

void find_lock_holder(const struct python_waiter *waiter, uint64_t lock)
{
    struct finding *finding = waiter->finding;
    pid_t claimant = 0;
    size_t count = count_claimants(waiter->python, (struct claim){lock, false}, &claimant);
    if (!count)
        count = count_claimants(waiter->python, (struct claim){lock, true}, &claimant);
    if (count == 1) {
        ARRAY_PUSH(&finding->holders, claimant);
        finding->wait.holders_inferred = finding->only_holders = true;
        return;
    }
    const struct interpreter *interpreter = with_current_threads(waiter->python);
    if (count) {
        buffer_append_string(&finding->detail, "the holder is unknown: several threads are in a "
                                               "`with` on this Lock, so one has released it");
    } else if (interpreter->has_all_threads && interpreter->threads.count == 1 &&
               was_forked(waiter)) {
        finding->wait.purpose = PURPOSE_FORSAKEN;
        buffer_append_string(&finding->detail,
                             "no other thread is left to release it: this process is a fork, and "
                             "a lock that another thread held at the fork stays locked");
    } else {
        buffer_append_string(&finding->detail,
                             "the holder is unknown: a Lock records none, and no thread is in a "
                             "`with` on it. Look for a bare acquire()");
    }
}

void find_recorded_holder(const struct python_waiter *waiter, uint64_t ident)
{
    struct finding *finding = waiter->finding;
    pid_t tid = python_tid_of(waiter->python, ident);
    if (tid) {
        ARRAY_PUSH(&finding->holders, tid);
        finding->only_holders = true;
        return;
    }
    const struct interpreter *interpreter = with_current_threads(waiter->python);
    if (!ident || !interpreter->has_all_threads || interpreter_find_thread(interpreter, 0, ident))
        return;
    finding->wait.purpose = PURPOSE_FORSAKEN;
    buffer_append_string(&finding->detail,
                         was_forked(waiter) ? "its recorded holder is no thread of this process: "
                                              "it has ended, or was left behind by fork"
                                            : "its recorded holder has ended without releasing it");
}

/* After the lock itself comes its owner, in every version. */
void find_rlock_holder(const struct python_waiter *waiter, uint64_t lock)
{
    find_recorded_holder(waiter, object_field(waiter->heap, lock, 1));
}

/* A SimpleQueue has a list until 3.12, and then a ring. Neither is in a header, so what is found
 * there counts only if it is the very future. */
static bool is_queued(struct python_heap *heap, uint64_t queue, uint64_t future)
{
    enum { LIST = 2, RING = 3, RING_SIZE = 4 };
    CLEANUP_ARRAY struct address_array items = {0};
    if (heap->layout->minor <= 12) {
        collection_items(heap, object_field(heap, queue, LIST), QUEUED_LIMIT, &items);
    } else {
        uint64_t ring = object_field(heap, queue, RING),
                 size = object_field(heap, queue, RING_SIZE);
        for (uint64_t i = 0; i < size && i < QUEUED_LIMIT; i++)
            ARRAY_PUSH(&items, heap_word(heap, ring, i * PYTHON_WORD));
    }
    ARRAY_FOR_EACH(item, &items) {
        if (object_get(heap, *item, "future") == future)
            return true;
    }
    return false;
}

static void add_holder(struct finding *finding, pid_t tid)
{
    ARRAY_FOR_EACH(holder, &finding->holders) {
        if (*holder == tid)
            return;
    }
    ARRAY_PUSH(&finding->holders, tid);
}

struct pool_search {
    size_t runners, workers;
    bool may_grow; /* the pool that has it queued could start another worker */
};

static void search_pools(const struct python_waiter *waiter, uint64_t future,
                         struct pool_search *search)
{
    struct python_heap *heap = waiter->heap;
    uint64_t last_queue = 0;
    bool is_pending = text_is(heap, object_get(heap, future, "_state"), "PENDING"), has_it = false;
    for (const struct python_thread *thread = waiter->python->threads; thread;
         thread = thread->hh.next) {
        const struct python_frame *worker = frames_find(survey_frames(waiter->python, thread),
                                                        "concurrent/futures/thread.py", "_worker");
        if (!worker)
            continue;
        if (!is_pending) {
            if (object_get(heap, frame_get(heap, worker, "work_item"), "future") == future) {
                add_holder(waiter->finding, thread->tid);
                search->runners++;
            }
            continue;
        }
        uint64_t queue = frame_get(heap, worker, "work_queue");
        if (queue != last_queue)
            has_it = is_queued(heap, queue, future);
        last_queue = queue;
        if (!has_it)
            continue;
        add_holder(waiter->finding, thread->tid);
        search->workers++;
        uint64_t pool = object_field(heap, frame_get(heap, worker, "executor_reference"), 0);
        search->may_grow |= object_field(heap, object_get(heap, pool, "_threads"), 1) <
                            object_integer(heap, object_get(heap, pool, "_max_workers"));
    }
}

void find_future_holders(const struct python_waiter *waiter, const struct address_array *futures)
{
    struct finding *finding = waiter->finding;
    struct pool_search search = {0};
    bool is_explained = true;
    ARRAY_FOR_EACH(future, futures) {
        size_t before = search.runners + search.workers;
        search_pools(waiter, *future, &search);
        is_explained &= search.runners + search.workers > before;
    }
    if (!is_explained)
        finding->holders.count = 0;
    finding->wait.holders_inferred = finding->holders.count;
    finding->only_holders = !search.may_grow;
    if (!is_explained || !search.workers || search.runners)
        return;
    buffer_append_string(&finding->detail,
                         frames_find(waiter->frames, "concurrent/futures/thread.py", "_worker")
                             ? "a task of a pool waits for another, which is queued until a "
                               "worker is free"
                             : "its task is queued until a worker of the pool is free");
}
