#include "sampler/inspect/runtime/python/tasks.h"

#include "base/text.h"
#include "format/pace.h"
#include "format/wait_rules.h"
#include "sampler/inspect/runtime/python/survey.h"
#include "sampler/inspect/runtime/python/task_objects.h"

#include <inttypes.h>
#include <sys/param.h>

#define READ_AGAIN_SOON (100 * NS_PER_MS)
#define READ_AGAIN NS_PER_SECOND
enum { REST_PER_COST = 100, LEAST_REST_PER_COST = 4, CHILD_LIMIT = 256 };
/* Futures reuse their addresses, so a healthy loop is often read in the same state twice. An alarm
 * that watches for days needs more readings to rule that out than one report does. */
enum { READINGS_OF_A_STAY = 8, READINGS_OF_AN_ALARM = 24 };

struct task {
    struct task_object object;
    struct python_frames frames;
    struct claim_array claims;
    struct id_array holders;
    struct task_record record; /* with no strings and no lists */
    uint64_t subject;          /* what it waits for, as the program knows it */
};

struct task_list {
    ARRAY(struct task) tasks;
    struct interner places; /* of tasks, by address */
    struct interner locks;
    struct id_array lock_holders; /* by the id of a lock: a place, or -1 for several */
    bool is_whole;
};

/* The readings in a row that have had one wait. */
struct task_stay {
    int64_t since;
    uint64_t readings;
    uint64_t samples_before; /* of the process's threads */
};

/* The waits for locks and for other tasks at the last reading. */
struct task_watch {
    struct interner waits;
    ARRAY(struct task_stay) stays;
    int64_t first_reading, next_reading;
    struct task_stay oldest_lock_wait; /* zero for none */
};

static const struct {
    const char *file, *class;
    enum wait_kind kind;
} primitives[] = {
    {"asyncio/locks.py", "Lock", WAIT_MUTEX},
    {"asyncio/locks.py", "Event", WAIT_FUTURE},
    {"asyncio/locks.py", "Condition", WAIT_CONDVAR},
    {"asyncio/locks.py", "Barrier", WAIT_BARRIER},
    {"asyncio/locks.py", "Semaphore", WAIT_SEMAPHORE},
    {"asyncio/queues.py", "Queue", WAIT_QUEUE},
};

/* uvloop has no frames of its own, so there a coroutine shows that a callback is being run. */
uint64_t python_loop_turn(struct python *python, const struct python_frames *frames, uint64_t turn)
{
    bool in_callback = false;
    ARRAY_FOR_EACH(frame, frames) {
        in_callback |= frame_is(frame, "asyncio/events.py", "_run") ||
                       (frame->code && frame->code->flags & CODE_IS_COROUTINE);
        if (frame_is(frame, "asyncio/base_events.py", "_run_once") ||
            frame_is(frame, "asyncio/runners.py", "run")) {
            if (!python->tasks)
                python->tasks = mem_zalloc(1, sizeof *python->tasks);
            return in_callback ? turn + 1 : 0;
        }
    }
    return 0;
}

static void task_watch_deinit(struct task_watch *watch)
{
    interner_deinit(&watch->waits);
    ARRAY_DEINIT(&watch->stays);
}

void python_forget_tasks(struct python *python)
{
    if (python->tasks)
        task_watch_deinit(python->tasks);
    free(TAKE(python->tasks));
}

static void task_list_deinit(struct task_list *list)
{
    ARRAY_FOR_EACH(task, &list->tasks) {
        ARRAY_DEINIT(&task->frames);
        ARRAY_DEINIT(&task->claims);
        ARRAY_DEINIT(&task->holders);
    }
    ARRAY_DEINIT(&list->tasks);
    interner_deinit(&list->places);
    interner_deinit(&list->locks);
    ARRAY_DEINIT(&list->lock_holders);
}

/* A coroutine that runs has its calls on some thread's stack. */
static void read_running(struct python *python, const struct python_frame *outermost,
                         struct task *task)
{
    for (const struct python_thread *thread = python->threads; thread; thread = thread->hh.next) {
        const struct python_frames *frames = survey_frames(python, thread);
        for (size_t last = 0; last < frames->count; last++) {
            if (frames->items[last].address != outermost->address)
                continue;
            for (size_t i = 0; i <= last; i++)
                ARRAY_PUSH(&task->frames, frames->items[i]);
            task->record.tid = thread->tid;
            return;
        }
    }
    ARRAY_PUSH(&task->frames, *outermost);
}

static void add_claims(struct task_list *list, const struct task *task, pid_t place)
{
    ARRAY_FOR_EACH(claim, &task->claims) {
        bool added;
        uint32_t id = intern(&list->locks, &claim->lock, sizeof claim->lock, &added);
        if (added)
            ARRAY_PUSH(&list->lock_holders, place);
        else if (list->lock_holders.items[id] != place)
            list->lock_holders.items[id] = -1;
    }
}

static void add_task(struct python *python, const struct task_object *object,
                     struct task_list *list)
{
    struct interpreter *interpreter = &python->interpreter;
    struct python_frame outermost;
    bool added = false;
    if (interpreter_generator_frame(interpreter, object->coroutine, &outermost))
        intern(&list->places, &object->address, sizeof object->address, &added);
    if (!added)
        return;
    struct task task = {.object = *object, .record.pid = python->host->target->pid};
    if (generator_is_running(&interpreter->heap, object->coroutine)) {
        read_running(python, &outermost, &task);
        task.record.state = "running";
    } else {
        task_read_awaits(interpreter, object->coroutine, &task.frames);
        task.record.waits =
            object->awaited && !object_is(&interpreter->heap, object->awaited, "NoneType");
        task.record.state = task.record.waits ? "waiting" : "ready";
    }
    claims_collect(interpreter, &task.frames, &task.claims);
    add_claims(list, &task, (pid_t)list->tasks.count);
    ARRAY_PUSH(&list->tasks, task);
}

static bool add_awaited_task(const struct task_list *list, struct task *task, uint64_t future)
{
    uint32_t place = intern_find(&list->places, &future, sizeof future);
    if (place != INTERN_NONE)
        ARRAY_PUSH(&task->holders, (pid_t)place);
    return place != INTERN_NONE;
}

static bool explain_primitive(struct python_heap *heap, const struct task_list *list,
                              struct task *task)
{
    const struct python_frame *top = task->frames.items;
    for (size_t i = 0; i < COUNT_OF(primitives); i++) {
        uint64_t self = frame_is(top, primitives[i].file, NULL) ? frame_get(heap, top, "self") : 0;
        if (!object_is_a(heap, self, primitives[i].class))
            continue;
        task->subject = self;
        task->record.kind = primitives[i].kind;
        task->record.type = primitives[i].class;
        if (task->record.kind == WAIT_QUEUE)
            task->record.access = strcmp(top->code->name, "put") == 0 ? ACCESS_WRITE : ACCESS_READ;
        uint32_t lock = intern_find(&list->locks, &self, sizeof self);
        if (task->record.kind == WAIT_MUTEX && lock != INTERN_NONE &&
            list->lock_holders.items[lock] >= 0) {
            ARRAY_PUSH(&task->holders, list->lock_holders.items[lock]);
            task->record.holders_inferred = task->record.needs_all_holders = true;
        }
        return true;
    }
    return false;
}

static void explain_group(struct python_heap *heap, const struct task_list *list, struct task *task,
                          uint64_t children)
{
    CLEANUP_ARRAY struct address_array futures = {0};
    collection_items(heap, children, CHILD_LIMIT, &futures);
    ARRAY_FOR_EACH(future, &futures)
        add_awaited_task(list, task, *future);
    task->record.needs_all_holders = true;
}

/* `async with timeout()` is on the value stack like a lock, and wait_for has a frame. */
static bool has_timeout(struct python_heap *heap, const struct task *task)
{
    ARRAY_FOR_EACH(claim, &task->claims) {
        if (object_is(heap, claim->lock, "Timeout"))
            return true;
    }
    return frames_find(&task->frames, "asyncio/tasks.py", "wait_for");
}

static void explain_task(struct python_heap *heap, const struct task_list *list, struct task *task)
{
    const struct python_frame *top = task->frames.items;
    struct task_record *record = &task->record;
    record->kind = WAIT_FUTURE;
    record->timed = has_timeout(heap, task);
    if (explain_primitive(heap, list, task))
        return;
    if (frame_is(top, "asyncio/tasks.py", "sleep")) {
        record->kind = WAIT_SLEEP;
        record->timed = true;
    } else if (frame_is(top, "asyncio/streams.py", "_wait_for_data")) {
        record->type = "data on a stream";
    } else if (frame_is(top, "asyncio/base_events.py", "serve_forever")) {
        record->type = "the server to close";
    } else if (frame_is(top, "asyncio/taskgroups.py", NULL)) {
        record->type = "the tasks of a TaskGroup";
        explain_group(heap, list, task, object_get(heap, frame_get(heap, top, "self"), "_tasks"));
    } else if (object_is(heap, task->object.awaited, "_GatheringFuture")) {
        record->type = "the tasks of a gather";
        explain_group(heap, list, task, object_get(heap, task->object.awaited, "_children"));
    } else if (add_awaited_task(list, task, task->object.awaited)) {
        record->kind = WAIT_JOIN;
    } else {
        record->type = "Future";
        task->subject = task->object.awaited;
    }
}

static void read_tasks(struct python *python, struct task_list *list)
{
    CLEANUP_ARRAY struct task_objects objects = {0};
    list->is_whole = task_objects_list(&python->interpreter, &objects);
    ARRAY_FOR_EACH(object, &objects)
        add_task(python, object, list);
    ARRAY_FOR_EACH(task, &list->tasks) {
        if (task->record.waits && task->frames.count)
            explain_task(&python->interpreter.heap, list, task);
    }
    list->is_whole &= !heap_is_exhausted(&python->interpreter.heap);
}

/* While no thread has run, there is no chance to rule out. */
static bool is_borne_out(const struct python *python, const struct task_stay *stay,
                         uint64_t readings)
{
    return stay->readings >= readings || stay->samples_before == python->samples;
}

/* The loop runs on while we read, so a wait is trusted once two readings have it. */
static void compare_with_last_reading(struct python *python, struct task_list *list, int64_t now)
{
    struct task_watch *before = python->tasks;
    /* A healthy loop can come back to the same waits in a break. Readings have their own, since a
     * slow search delays them and not the rounds. */
    int64_t late = now - before->next_reading, first = before->first_reading;
    struct pace_break pause = {now, gap_is_break(late, READ_AGAIN_SOON) ? late : 0};
    struct task_watch watch = {.first_reading = first ? first + break_since(pause, first) : now};
    bool is_core = python->host->target->is_one_instant;
    ARRAY_FOR_EACH(task, &list->tasks) {
        struct task_record *record = &task->record;
        bool wants_lock = record->waits && record->kind == WAIT_MUTEX;
        if (!wants_lock && !task->holders.count)
            continue;
        const struct task *holder =
            wants_lock && task->holders.count ? &list->tasks.items[task->holders.items[0]] : task;
        const uint64_t key[] = {task->object.address, task->object.awaited,
                                (uint64_t)task->frames.items->offset, holder->object.address};
        uint32_t earlier = intern_find(&before->waits, key, sizeof key);
        struct task_stay stay = {.since = now, .samples_before = python->samples};
        if (earlier != INTERN_NONE) {
            stay = before->stays.items[earlier];
            stay.since += break_since(pause, stay.since);
        }
        stay.readings++;
        intern(&watch.waits, key, sizeof key, NULL);
        ARRAY_PUSH(&watch.stays, stay);
        record->moving = !is_core && earlier == INTERN_NONE;
        record->waited = is_core ? 0 : now - stay.since;
        record->stuck =
            wants_lock && (is_core || (record->waited >= STUCK_AFTER &&
                                       is_borne_out(python, &stay, READINGS_OF_A_STAY)));
        if (wants_lock && stay.readings > watch.oldest_lock_wait.readings)
            watch.oldest_lock_wait = stay;
    }
    task_watch_deinit(before);
    *before = watch;
}

/* A task that was given no name has "Task-N", or from 3.12 just the number. */
static void name_task(struct python_heap *heap, const struct task *task, struct buffer *name,
                      struct task_record *record)
{
    record->id = object_integer(heap, task->object.name);
    if (record->id)
        buffer_printf(name, "Task-%" PRIu64, record->id);
    else if (text_append(heap, task->object.name, name) &&
             text_starts_with(buffer_string(name), "Task-"))
        record->id = strtoull(name->data + strlen("Task-"), NULL, 10);
    record->name = name->length ? buffer_string(name) : NULL;
    record->id = record->id ? record->id : task->object.address;
}

static void send_task(struct python *python, const struct task *task, const struct task *main_task)
{
    const struct runtime_host *host = python->host;
    CLEANUP(buffer_deinit) struct buffer name = {0}, object = {0};
    CLEANUP_ARRAY struct frame_array stack = {0};
    struct task_record record = task->record;
    name_task(&python->interpreter.heap, task, &name, &record);
    ARRAY_FOR_EACH(frame, &task->frames)
        ARRAY_PUSH(&stack, weave_frame(&python->weaver, frame));
    record.stack = (struct call_stack){stack.items, stack.count, STACK_WHOLE};
    record.holders = (struct id_list){task->holders.items, task->holders.count};
    record.is_main = task == main_task;
    record.address = task->subject;
    if (task->subject &&
        name_object(&python->survey->names, &python->interpreter.heap, &task->frames,
                    main_task ? &main_task->frames : survey_main_frames(python), task->subject,
                    &object))
        record.object = buffer_string(&object);
    runtime_announce_stack(host, &record.stack);
    host->sink.accept(host->sink.context, &(struct record){RECORD_TASK, .task = record});
}

static void send_tasks(struct python *python, const struct task_list *list, int64_t now)
{
    const struct runtime_host *host = python->host;
    struct task_list_record header = {
        now, host->target->pid, "python",
        list->is_whole ? NULL : "there are too many to read, or they changed while being read"};
    host->sink.accept(host->sink.context, &(struct record){RECORD_TASK_LIST, .task_list = header});
    uint64_t future = frame_get(
        &python->interpreter.heap,
        frames_find(survey_main_frames(python), "asyncio/base_events.py", "run_until_complete"),
        "future");
    uint32_t place = intern_find(&list->places, &future, sizeof future);
    const struct task *main_task = place == INTERN_NONE ? NULL : &list->tasks.items[place];
    ARRAY_FOR_EACH(task, &list->tasks)
        send_task(python, task, main_task);
}

static int64_t rest_after(const struct python *python, int64_t cost)
{
    uint64_t readings = python->tasks->oldest_lock_wait.readings;
    if (python->host->settings->hang.dump || (readings > 1 && readings < READINGS_OF_AN_ALARM))
        return MAX(READ_AGAIN_SOON, cost * LEAST_REST_PER_COST);
    return MAX(readings == 1 ? READ_AGAIN_SOON : READ_AGAIN, cost * REST_PER_COST);
}

static void take_reading(struct python *python, int64_t now, bool last)
{
    CLEANUP(task_list_deinit) struct task_list list = {0};
    survey_begin(python);
    read_tasks(python, &list);
    if (!python->tasks && list.tasks.count)
        python->tasks = mem_zalloc(1, sizeof *python->tasks);
    if (python->tasks) {
        compare_with_last_reading(python, &list, now);
        python->tasks->next_reading =
            now + rest_after(python, clock_unix() - python->interpreter.look_time);
    }
    if (python->tasks && last)
        send_tasks(python, &list, now);
    survey_forget(python);
}

struct runtime_watch python_watch_tasks(struct python *python, int64_t now, bool last)
{
    if (last || (python->tasks && now >= python->tasks->next_reading))
        take_reading(python, now, last);
    const struct task_watch *watch = python->tasks;
    if (!watch || !watch->oldest_lock_wait.readings)
        return (struct runtime_watch){0};
    const struct task_stay *stay = &watch->oldest_lock_wait;
    int64_t lasted = now - stay->since, look = now - watch->first_reading;
    bool is_stuck = lasted >= STUCK_AFTER;
    return (struct runtime_watch){
        .wants_more = is_stuck ? !is_borne_out(python, stay, READINGS_OF_A_STAY)
                               : look < STUCK_AFTER + READ_AGAIN_SOON &&
                                     (!look || wait_may_get_stuck(lasted, look)),
        .hung_since =
            is_stuck && is_borne_out(python, stay, READINGS_OF_AN_ALARM) ? stay->since : 0};
}
