#include "sampler/inspect/runtime/python/state.h"

#include "base/clock.h"
#include "sampler/inspect/wait/inquiry.h"

#include <sys/param.h>

#define RENAMING_AT_MOST NS_PER_SECOND
enum { THREAD_OBJECT_LIMIT = 32768 };

struct python_thread *python_thread(struct python *python, pid_t tid)
{
    const struct target *target = python->host->target;
    struct python_thread *thread;
    HASH_FIND_INT(python->threads, &tid, thread);
    if (thread)
        return thread;
    thread = mem_alloc(sizeof *thread);
    *thread = (struct python_thread){.tid = tid, .inner_tid = tid, .first_seen = clock_unix()};
    if (!python->knows_namespace || python->has_own_namespace) {
        thread->inner_tid = inner_tid_of(target, tid);
        python->has_own_namespace |= thread->inner_tid && thread->inner_tid != tid;
        python->knows_namespace |= thread->inner_tid != 0;
    }
    HASH_ADD_INT(python->threads, tid, thread);
    return thread;
}

static void destroy_thread(struct python_thread *thread)
{
    free(thread->name);
    free(thread);
}

void python_forget_thread(struct python *python, pid_t tid)
{
    struct python_thread *thread;
    HASH_FIND_INT(python->threads, &tid, thread);
    if (thread) {
        HASH_DEL(python->threads, thread);
        destroy_thread(thread);
    }
}

void python_forget_threads(struct python *python)
{
    HASH_DESTROY_ALL(python->threads, destroy_thread);
}

bool python_find_state(struct python *python, struct python_thread *thread, uint64_t thread_pointer)
{
    struct interpreter *interpreter = &python->interpreter;
    if (interpreter->threads_listed < interpreter->look_time)
        interpreter_list_threads(interpreter);
    uint64_t ident = thread_pointer;
    ARRAY_FOR_EACH(listed, &interpreter->threads) {
        if (thread_ident_matches(python->host->target->machine, listed->ident, thread_pointer))
            ident = listed->ident;
    }
    const struct thread_state *state = interpreter_find_thread(
        interpreter, ident ? 0 : thread->inner_tid, ident ? ident : thread->state.ident);
    thread->state = state ? *state : (struct thread_state){0};
    return state;
}

pid_t python_tid_of(struct python *python, uint64_t ident)
{
    for (const struct python_thread *thread = python->threads; thread; thread = thread->hh.next) {
        if (ident && thread->state.ident == ident)
            return thread->tid;
    }
    return 0;
}

static void read_thread_objects(struct python *python)
{
    struct python_heap *heap = &python->interpreter.heap;
    if (!object_is(heap, python->threading, "module"))
        python->threading = interpreter_module(&python->interpreter, "threading");
    python->thread_objects.count = 0;
    python->thread_objects_read = heap->since;
    for (struct entries active = dict_entries(heap, object_get(heap, python->threading, "_active"));
         python->thread_objects.count < THREAD_OBJECT_LIMIT && entries_next(heap, &active);)
        ARRAY_PUSH(&python->thread_objects,
                   (struct thread_object){object_integer(heap, active.key), active.value});
}

uint64_t python_thread_object(struct python *python, uint64_t ident)
{
    if (python->thread_objects_read < python->interpreter.look_time)
        read_thread_objects(python);
    ARRAY_FOR_EACH(entry, &python->thread_objects) {
        if (entry->ident == ident)
            return entry->object;
    }
    return 0;
}

/* A thread is most likely to get its name soon after it starts. */
const char *python_thread_name(struct python *python, struct python_thread *thread)
{
    struct python_heap *heap = &python->interpreter.heap;
    int64_t now = clock_unix();
    if (now < thread->next_naming)
        return thread->name;
    thread->next_naming = now + MIN(now - thread->first_seen, RENAMING_AT_MOST);
    CLEANUP(buffer_deinit) struct buffer name = {0};
    uint64_t object = python_thread_object(python, thread->state.ident);
    if (!object_is(heap, object, "_DummyThread") &&
        text_append(heap, object_get(heap, object, "_name"), &name) && name.length) {
        free(thread->name);
        thread->name = buffer_take(&name);
    }
    return thread->name;
}
