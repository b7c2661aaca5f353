/* java.util.concurrent, whose waits all end in park, with an object that says what for. */
#include "sampler/inspect/runtime/jvm/waits.h"

#include <inttypes.h>

#define CONCURRENT "java.util.concurrent."

enum { STATUS_TERMINATED = 2 };

/* Says whose it is, by the owner's java.lang.Thread. */
static bool add_owner(const struct jvm_inquiry *wait, uint64_t owner)
{
    struct jvm_heap *heap = &wait->threads->heap;
    struct finding *finding = wait->finding;
    if (jvm_wait_add_holder(wait, jvm_thread_of_object(wait->threads, owner)))
        return true;
    if (jvm_is_instance(wait->vm, owner, "java/lang/VirtualThread")) {
        buffer_append_string(&finding->detail, "it is held by ");
        jvm_append_virtual_thread(heap, owner, &finding->detail);
        buffer_append_string(&finding->detail, ", which is not mounted");
    } else if (wait_kind_is_lock(finding->wait.kind) &&
               jvm_thread_status(heap, owner) == STATUS_TERMINATED) {
        uint64_t id = jvm_word(wait->vm, jvm_field_of(heap, owner, FIELD_THREAD_ID));
        finding->wait.gone_holder = (pid_t)(id & INT32_MAX);
        buffer_printf(&finding->detail, "Java thread #%" PRIu64 " \"", id);
        jvm_append_string(heap, jvm_follow(heap, owner, FIELD_THREAD_NAME), &finding->detail);
        buffer_append_string(&finding->detail, "\" ended without unlocking it");
    }
    return false;
}

/* A lock's synchronizer is of a class within the lock's own. */
static void name_by_outer_class(const struct jvm_inquiry *wait, uint64_t blocker)
{
    struct buffer *name = &wait->finding->object;
    jvm_wait_set_object(wait, blocker);
    const char *inner = strchr(buffer_string(name), '$');
    if (inner && strncmp(name->data, CONCURRENT, strlen(CONCURRENT)) == 0)
        name->length = (size_t)(inner - name->data);
}

static void explain_read_write_lock(const struct jvm_inquiry *wait, uint64_t lock, uint64_t writer)
{
    struct finding *finding = wait->finding;
    bool reads = jvm_wait_find_frame(wait, CONCURRENT "locks.*$ReadLock.*", true);
    jvm_wait_begin(wait, WAIT_RWLOCK, "");
    finding->wait.access = reads ? ACCESS_READ : ACCESS_WRITE;
    if (writer) {
        finding->only_holders = add_owner(wait, writer);
        return;
    }
    /* A writer needs every reader to go, so one is enough for a proof. A reader is held up only by
     * a writer that is ahead of it, and that one may give up. */
    uint64_t reader = jvm_follow(&wait->threads->heap, lock, FIELD_FIRST_READER);
    finding->wait.read_locked = true;
    if (reader && add_owner(wait, reader)) {
        finding->wait.needs_all_holders = true;
        finding->only_holders = !reads;
        buffer_append_string(&finding->detail, "only the first of its readers is recorded");
    }
}

static bool explain_lock(const struct jvm_inquiry *wait, uint64_t blocker)
{
    uint64_t owner = jvm_follow(&wait->threads->heap, blocker, FIELD_LOCK_OWNER);
    if (jvm_is_instance(wait->vm, blocker, JVM_LOCKS "ReentrantReadWriteLock$Sync")) {
        explain_read_write_lock(wait, blocker, owner);
    } else if (jvm_is_instance(wait->vm, blocker, JVM_LOCKS "StampedLock")) {
        jvm_wait_begin(wait, WAIT_RWLOCK, "");
        wait->finding->wait.access =
            jvm_wait_find_frame(wait, "*.acquireRead", true) ? ACCESS_READ : ACCESS_WRITE;
    } else if (jvm_is_instance(wait->vm, blocker, JVM_LOCKS "ReentrantLock$Sync")) {
        jvm_wait_begin(wait, WAIT_MUTEX, "");
        wait->finding->only_holders = owner && add_owner(wait, owner);
    } else if (owner) {
        /* Another thread may be allowed to release a lock of the program's own making. */
        jvm_wait_begin(wait, WAIT_MUTEX, "");
        add_owner(wait, owner);
    } else {
        return false;
    }
    name_by_outer_class(wait, blocker);
    return true;
}

bool jvm_wants_lock(struct jvm_heap *heap, uint64_t thread)
{
    struct jvm *vm = heap->vm;
    uint64_t object = jvm_thread_object(vm, thread), passenger = jvm_thread_passenger(vm, thread);
    uint64_t blocker = jvm_follow(heap, passenger ? passenger : object, FIELD_THREAD_BLOCKER);
    return jvm_thread_status(heap, object) & STATUS_BLOCKED ||
           jvm_is_instance(vm, blocker, JVM_LOCKS "ReentrantLock$Sync") ||
           jvm_is_instance(vm, blocker, JVM_LOCKS "ReentrantReadWriteLock$Sync") ||
           jvm_is_instance(vm, blocker, JVM_LOCKS "StampedLock");
}

/* By the method that was called, since a Condition does not say what it belongs to. */
static bool explain_by_method(const struct jvm_inquiry *wait, uint64_t blocker)
{
    static const struct {
        const char *glob;
        enum wait_kind kind;
        enum wait_access access;
    } methods[] = {
        {CONCURRENT "*@(Queue|Deque).@(take|poll)*", WAIT_QUEUE, ACCESS_READ},
        {CONCURRENT "*@(Queue|Deque).@(put*|offer*|transfer|tryTransfer)", WAIT_QUEUE,
         ACCESS_WRITE},
        {CONCURRENT "@(CyclicBarrier|Phaser|Exchanger).*", WAIT_BARRIER, ACCESS_NONE},
        {CONCURRENT "Semaphore.*", WAIT_SEMAPHORE, ACCESS_NONE},
        {CONCURRENT "@(CountDownLatch.await|FutureTask.get)", WAIT_FUTURE, ACCESS_NONE},
        {CONCURRENT "@(CompletableFuture|ForkJoinTask).@(get|join|invoke)", WAIT_FUTURE,
         ACCESS_NONE},
        {CONCURRENT "*@(Executor|Pool).awaitTermination", WAIT_FUTURE, ACCESS_NONE},
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        const char *method = jvm_wait_find_frame(wait, methods[i].glob, true);
        if (!method)
            continue;
        jvm_wait_begin(wait, methods[i].kind, "");
        wait->finding->wait.access = methods[i].access;
        wait->finding->wait.address = blocker;
        buffer_append(&wait->finding->object, method, (size_t)(strrchr(method, '.') - method));
        return true;
    }
    return false;
}

/* A signal moves a thread from its Condition to the queue of the lock, and does not wake it. */
static bool is_queued_for(const struct jvm_inquiry *wait, uint64_t lock)
{
    enum { QUEUE_LIMIT = 256 };
    struct jvm_heap *heap = &wait->threads->heap;
    uint64_t node = jvm_follow(heap, lock, FIELD_QUEUE_TAIL);
    for (unsigned i = 0; node && i < QUEUE_LIMIT; i++) {
        if (jvm_follow(heap, node, FIELD_NODE_WAITER) == wait->object ||
            jvm_follow(heap, node, FIELD_NODE_THREAD) == wait->object)
            return true;
        node = jvm_follow(heap, node, FIELD_NODE_PREVIOUS);
    }
    return false;
}

void jvm_explain_park(const struct jvm_inquiry *wait)
{
    struct jvm_heap *heap = &wait->threads->heap;
    uint64_t blocker = jvm_follow(heap, wait->object, FIELD_THREAD_BLOCKER);
    uint64_t lock = jvm_follow(heap, blocker, FIELD_CONDITION_LOCK);
    wait->finding->outlasts_timeout = is_queued_for(wait, lock);
    if (explain_lock(wait, wait->finding->outlasts_timeout ? lock : blocker))
        return;
    if (explain_by_method(wait, blocker)) {
        /* Any thread may cancel a task, so its runner is no proof. */
        uint64_t runner = jvm_follow(heap, blocker, FIELD_TASK_RUNNER);
        wait->finding->may_change = jvm_field_of(heap, blocker, FIELD_TASK_RUNNER);
        if (runner)
            add_owner(wait, runner);
        return;
    }
    bool is_condition = jvm_wait_find_frame(wait, CONCURRENT "locks.*$ConditionObject.*", true);
    jvm_wait_begin(wait, WAIT_CONDVAR, is_condition ? "Condition" : "park");
    wait->finding->may_change = is_condition;
    if (is_condition)
        wait->finding->wait.address = blocker;
    else
        jvm_wait_set_object(wait, blocker);
}
