/* Nearly all of Python's waits end in a lock. The object is found from the futex, and the frames of
 * the standard library around it say what it stands for. */
#include "sampler/inspect/runtime/python/waits.h"

#include "base/text.h"
#include "sampler/inspect/runtime/python/gil.h"
#include "sampler/inspect/runtime/python/waiter.h"

#include <signal.h>

enum { SLOTS_SEARCHED = 32, C_STACK_SEARCHED = 192, NEAR_STACK_POINTER = 4096, FUTURE_LIMIT = 64 };

/* A caller of Condition.wait, or of a wait of multiprocessing, that gives it its meaning. */
struct library_wait {
    const char *file, *function; /* the second is NULL for any */
    enum wait_kind kind;
    enum wait_access access;
    enum wait_purpose purpose;
    const char *futures; /* the variable that holds those that it waits for */
};

static const struct library_wait library_waits[] = {
    {"queue.py", "get", WAIT_QUEUE, ACCESS_READ, PURPOSE_WORK, NULL},
    {"queue.py", "put", WAIT_QUEUE, ACCESS_WRITE, PURPOSE_RESULT, NULL},
    {"queue.py", "join", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, NULL},
    {"concurrent/futures/_base.py", "result", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, "self"},
    {"concurrent/futures/_base.py", "exception", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, "self"},
    {"concurrent/futures/_base.py", "wait", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, "not_done"},
    {"concurrent/futures/_base.py", "as_completed", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT,
     "pending"},
    {"multiprocessing/pool.py", "wait", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, NULL},
    {"multiprocessing/pool.py", "next", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, NULL},
    {"multiprocessing/queues.py", "_feed", WAIT_QUEUE, ACCESS_READ, PURPOSE_WORK, NULL},
    {"multiprocessing/queues.py", "get", WAIT_QUEUE, ACCESS_READ, PURPOSE_WORK, NULL},
    {"multiprocessing/queues.py", "put", WAIT_QUEUE, ACCESS_WRITE, PURPOSE_RESULT, NULL},
    {"multiprocessing/queues.py", "join", WAIT_FUTURE, ACCESS_NONE, PURPOSE_RESULT, NULL},
};

static const struct {
    const char *class;
    enum wait_kind kind;
} primitives[] = {{"Condition", WAIT_CONDVAR},
                  {"Event", WAIT_FUTURE},
                  {"Semaphore", WAIT_SEMAPHORE},
                  {"Barrier", WAIT_BARRIER}};

static const struct python_frame *innermost(const struct python_frames *frames)
{
    ARRAY_FOR_EACH(frame, frames) {
        if (frame->code)
            return frame;
    }
    return NULL;
}

bool python_may_want_lock(const struct python_frames *frames)
{
    const struct python_frame *top = innermost(frames);
    return top && !frame_is(top, "threading.py", "wait") &&
           !frame_is(top, "threading.py", "join") &&
           !frame_is(top, "threading.py", "_wait_for_tstate_lock") &&
           !frame_is(top, "concurrent/futures/thread.py", "_worker");
}

/* Forgets what the C library said. */
static void restate(const struct python_waiter *waiter, enum wait_kind kind, const char *type,
                    uint64_t object)
{
    struct finding *finding = waiter->finding;
    finding->type.length = finding->object.length = finding->holders.count = 0;
    finding->only_holders = false;
    finding->may_change = wait_kind_is_lock(kind);
    finding->wait.kind = kind;
    finding->wait.access = ACCESS_NONE;
    finding->wait.address = object;
    finding->wait.gone_holder = 0;
    if (type)
        buffer_append_string(&finding->type, type);
}

/* Returns whether the program has a name for it. */
static bool restate_named(const struct python_waiter *waiter, enum wait_kind kind, const char *type,
                          uint64_t object)
{
    restate(waiter, kind, type, object);
    if (!type)
        object_append_type_name(waiter->heap, object, &waiter->finding->type);
    return survey_name(waiter->python, waiter->frames, object, &waiter->finding->object);
}

static void explain_gil(const struct python_waiter *waiter, uint64_t gil)
{
    uint64_t holder = gil_read_holder(waiter->python, gil);
    pid_t tid = python_tid_of(waiter->python,
                              heap_word(waiter->heap, holder, waiter->heap->layout->thread_ident));
    restate(waiter, WAIT_RUNTIME, "the GIL", gil);
    waiter->finding->wait.since = waiter->python->gil.changed;
    if (tid && tid != waiter->thread->tid)
        ARRAY_PUSH(&waiter->finding->holders, tid);
}

static void explain_join(const struct python_waiter *waiter, uint64_t thread)
{
    pid_t tid = python_tid_of(
        waiter->python, object_integer(waiter->heap, object_get(waiter->heap, thread, "_ident")));
    restate(waiter, WAIT_JOIN, NULL, 0);
    waiter->finding->only_holders = true;
    waiter->finding->may_change = !tid;
    if (tid)
        ARRAY_PUSH(&waiter->finding->holders, tid);
}

static void explain_shutdown(const struct python_waiter *waiter)
{
    struct finding *finding = waiter->finding;
    restate(waiter, WAIT_JOIN, NULL, 0);
    finding->only_holders = finding->wait.needs_all_holders = finding->may_change = true;
    buffer_append_string(&finding->detail,
                         "the program has ended, and waits for its threads that are no daemons");
    for (const struct python_thread *thread = waiter->python->threads; thread;
         thread = thread->hh.next) {
        uint64_t object = python_thread_object(waiter->python, thread->state.ident);
        uint64_t is_daemon = object_get(waiter->heap, object, "_daemonic");
        if (thread != waiter->thread && is_daemon && !object_integer(waiter->heap, is_daemon))
            ARRAY_PUSH(&finding->holders, thread->tid);
    }
}

static void explain_import(const struct python_waiter *waiter, uint64_t lock)
{
    struct python_heap *heap = waiter->heap;
    restate(waiter, WAIT_ONCE, "the import of", lock);
    text_append(heap, object_get(heap, lock, "name"), &waiter->finding->object);
    find_recorded_holder(waiter, object_integer(heap, object_get(heap, lock, "owner")));
}

static bool is_main_thread(const struct python_waiter *waiter)
{
    return waiter->thread->tid == waiter->inquiry->target->pid;
}

/* Python's own handlers are for SIGINT and, with faulthandler, for crashes. */
static bool may_have_handlers(const struct python_waiter *waiter)
{
    const struct inquiry *inquiry = waiter->inquiry;
    static const int wakers[] = {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGCHLD};
    uint64_t caught = 0;
    if (inquiry->host)
        inquiry->host->read_caught_signals(inquiry->target, &caught);
    for (size_t i = 0; i < COUNT_OF(wakers); i++) {
        if (caught >> (wakers[i] - 1) & 1)
            return true;
    }
    return false;
}

static void explain_library_wait(const struct python_waiter *waiter,
                                 const struct python_frame *frame, const struct library_wait *row)
{
    struct python_heap *heap = waiter->heap;
    struct finding *finding = waiter->finding;
    uint64_t self = frame_get(heap, frame, "self");
    if (self)
        restate_named(waiter, row->kind, NULL, self);
    else
        restate(waiter, row->kind, row->futures ? "futures" : "Queue", 0);
    finding->wait.access = row->access;
    finding->wait.purpose = row->purpose;
    /* Only a worker takes from a queue for a living. */
    if (row->purpose == PURPOSE_WORK && is_main_thread(waiter) && !finding->wait.shared)
        finding->wait.purpose = PURPOSE_RESULT;
    if (frame_is(frame, "queue.py", "join"))
        buffer_printf(
            &finding->detail, "task_done() is yet to be called for %llu of its items",
            (unsigned long long)object_integer(heap, object_get(heap, self, "unfinished_tasks")));
    if (!row->futures)
        return;
    CLEANUP_ARRAY struct address_array futures = {0};
    if (self)
        ARRAY_PUSH(&futures, self);
    if (self ||
        collection_items(heap, frame_get(heap, frame, row->futures), FUTURE_LIMIT, &futures))
        find_future_holders(waiter, &futures);
    finding->may_change = true;
}

static bool is_primitive_frame(const struct python_frame *frame)
{
    return frame_is(frame, "threading.py", NULL) ||
           frame_is(frame, "multiprocessing/synchronize.py", NULL);
}

static const struct library_wait *find_library_wait(const struct python_frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(library_waits); i++) {
        if (frame_is(frame, library_waits[i].file, library_waits[i].function))
            return &library_waits[i];
    }
    return NULL;
}

/* That is how a program idles until it is told to end. */
static void restate_as_signal(const struct python_waiter *waiter, const char *why)
{
    restate(waiter, WAIT_SIGNAL, NULL, 0);
    waiter->finding->wait.purpose = PURPOSE_WORK;
    buffer_append_string(&waiter->finding->detail, why);
}

/* An Event waits in a Condition, and a Queue or a Future in either. The outermost is the one that
 * the program knows. */
static void explain_signalled_wait(const struct python_waiter *waiter)
{
    const struct python_frame *frame = waiter->frames->items, *end = frame + waiter->frames->count;
    uint64_t object = 0;
    enum wait_kind kind = WAIT_CONDVAR;
    for (; frame < end && is_primitive_frame(frame); frame++) {
        uint64_t self = frame_get(waiter->heap, frame, "self");
        for (size_t i = 0; i < COUNT_OF(primitives); i++) {
            if (object_is_a(waiter->heap, self, primitives[i].class)) {
                object = self;
                kind = primitives[i].kind;
            }
        }
    }
    const struct library_wait *row = frame < end ? find_library_wait(frame) : NULL;
    if (row) {
        explain_library_wait(waiter, frame, row);
        return;
    }
    bool has_name = restate_named(waiter, kind, NULL, object);
    if (kind == WAIT_FUTURE && !has_name && frame < end && !frame->code->library_file &&
        code_uses_name(waiter->heap, frame->code->address, "Event"))
        restate_as_signal(waiter, "it rests in an Event that nothing else refers to");
    else if (kind == WAIT_FUTURE && is_main_thread(waiter) && may_have_handlers(waiter))
        restate_as_signal(waiter, "it waits for an Event, which a signal's handler may set");
    else if (is_main_thread(waiter))
        waiter->finding->wait.purpose = PURPOSE_RESULT;
}

static void explain_semlock(const struct python_waiter *waiter, uint64_t semlock)
{
    enum { COUNT_AND_MAXIMUM = 2 };
    struct python_heap *heap = waiter->heap;
    const struct python_frames *frames = waiter->frames;
    const struct python_frame *top = frames->items;
    const struct python_frame *caller = top + (is_primitive_frame(top) && frames->count > 1);
    bool is_lock = object_field(heap, semlock, COUNT_AND_MAXIMUM) >> 32 == 1;
    const struct library_wait *row = find_library_wait(caller);
    waiter->finding->wait.shared = true;
    /* The idle workers of a pool queue up for the lock that lets one of them read. */
    if (frame_is(top, "multiprocessing/synchronize.py", "wait") ||
        (row && (!is_lock || row->purpose == PURPOSE_WORK))) {
        explain_signalled_wait(waiter);
        return;
    }
    restate(waiter, is_lock ? WAIT_MUTEX : WAIT_SEMAPHORE,
            is_lock ? "multiprocessing.Lock" : "multiprocessing.Semaphore", semlock);
    struct buffer *name = &waiter->finding->object;
    survey_name(waiter->python, frames, semlock, name);
    if (text_ends_with(buffer_string(name), "._semlock"))
        name->length -= strlen("._semlock");
    if (is_lock)
        find_semlock_holder(waiter, semlock);
}

static void explain_lock(const struct python_waiter *waiter, uint64_t lock)
{
    struct python_heap *heap = waiter->heap;
    const struct python_frame *top = waiter->frames->items;
    if (object_is(heap, lock, "_multiprocessing.SemLock")) {
        explain_semlock(waiter, lock);
    } else if (object_is_a(heap, lock, "_queue.SimpleQueue")) {
        restate_named(waiter, WAIT_QUEUE, "SimpleQueue", lock);
        waiter->finding->wait.access = ACCESS_READ;
        waiter->finding->wait.purpose = is_main_thread(waiter) ? PURPOSE_RESULT : PURPOSE_WORK;
    } else if (frame_is(top, "threading.py", "wait") && frame_get(heap, top, "waiter") == lock) {
        explain_signalled_wait(waiter);
    } else if (frame_is(top, "<frozen importlib._bootstrap>", "acquire") &&
               object_get(heap, frame_get(heap, top, "self"), "wakeup") == lock) {
        explain_import(waiter, frame_get(heap, top, "self"));
    } else if (object_is_a(heap, lock, "_thread.RLock")) {
        restate_named(waiter, WAIT_MUTEX, "RLock", lock);
        find_rlock_holder(waiter, lock);
    } else {
        restate_named(waiter, WAIT_MUTEX, "Lock", lock);
        find_lock_holder(waiter, lock);
    }
}

/* An object's first field is its lock, or points to it. The lock is the semaphore that the thread
 * sleeps in or, from 3.13, the address that it has parked on. */
static uint64_t match_lock(struct python_heap *heap, uint64_t object, uint64_t sleeps_on)
{
    if (object_is_a(heap, object, "builtin_function_or_method"))
        object = heap_word(heap, object, heap->layout->builtin_self);
    bool is_it = object + heap->layout->object_header == sleeps_on ||
                 object_field(heap, object, 0) == sleeps_on;
    return is_it && (lock_within(heap, object) == object ||
                     object_is_a(heap, object, "_queue.SimpleQueue"))
               ? object
               : 0;
}

static uint64_t search_slots(struct python_heap *heap, uint64_t slots, size_t count,
                             uint64_t sleeps_on)
{
    uint64_t lock = 0;
    for (size_t i = 0; i < count && !lock; i++)
        lock = match_lock(heap, heap_reference(heap, slots, i * PYTHON_WORD), sleeps_on);
    return lock;
}

static uint64_t find_lock(const struct python_waiter *waiter)
{
    struct python_heap *heap = waiter->heap;
    const struct wait_call *call = waiter->inquiry->call;
    uint64_t sleeps_on = call->subject, lock = 0;
    if (heap->layout->minor >= 13 && call->subject - call->sp < NEAR_STACK_POINTER) {
        sleeps_on = heap_word(heap, call->subject - PYTHON_WORD, 0);
        lock = match_lock(heap, sleeps_on - heap->layout->object_header, sleeps_on);
    }
    if (!lock && sleeps_on)
        lock =
            search_slots(heap, frame_stack(heap, waiter->frames->items), SLOTS_SEARCHED, sleeps_on);
    return lock || !sleeps_on ? lock : search_slots(heap, call->sp, C_STACK_SEARCHED, sleeps_on);
}

static void explain_futex(const struct python_waiter *waiter)
{
    const struct python_frame *top = waiter->frames->items;
    enum wait_kind kind = waiter->finding->wait.kind;
    if (kind == WAIT_MUTEX || kind == WAIT_RWLOCK) /* an extension's own */
        return;
    if (frame_is(top, "threading.py", "join") ||
        frame_is(top, "threading.py", "_wait_for_tstate_lock")) {
        explain_join(waiter, frame_get(waiter->heap, top, "self"));
    } else if (frame_is(top, "threading.py", "_shutdown")) {
        explain_shutdown(waiter);
    } else {
        uint64_t lock = find_lock(waiter);
        if (lock)
            explain_lock(waiter, lock);
    }
}

static void explain_child(const struct python_waiter *waiter)
{
    struct python_heap *heap = waiter->heap;
    uint64_t child = frame_get(heap, frames_find(waiter->frames, "subprocess.py", "wait"), "self");
    static const char *const streams[] = {"stdout", "stderr"};
    for (size_t i = 0; child && i < COUNT_OF(streams) && !waiter->finding->detail.length; i++) {
        uint64_t stream = object_get(heap, child, streams[i]);
        if (stream && !object_is(heap, stream, "NoneType") &&
            !frames_find(waiter->frames, "subprocess.py", "communicate"))
            buffer_printf(&waiter->finding->detail,
                          "the child's %s is a pipe, which wait() does not read, as communicate() "
                          "would",
                          streams[i]);
    }
}

void python_explain_wait(struct python *python, const struct inquiry *inquiry)
{
    enum call_shape shape = inquiry->call->shape;
    if (shape != SHAPE_FUTEX && shape != SHAPE_WAIT4)
        return;
    survey_begin(python);
    const struct python_thread *thread = python_thread(python, inquiry->tid);
    struct python_waiter waiter = {
        python, &python->interpreter.heap, inquiry, inquiry->finding, thread, NULL};
    uint64_t gil = shape == SHAPE_FUTEX ? gil_at(python, thread, inquiry->call->subject) : 0;
    if (gil) {
        explain_gil(&waiter, gil);
        return;
    }
    waiter.frames = survey_frames(python, thread);
    if (waiter.frames->count && shape == SHAPE_FUTEX)
        explain_futex(&waiter);
    else if (waiter.frames->count)
        explain_child(&waiter);
}
