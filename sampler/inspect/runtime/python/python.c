/* CPython as a runtime: finding it, and the stack of each sample. */
#include "base/clock.h"
#include "sampler/inspect/runtime/python/gil.h"
#include "sampler/inspect/runtime/python/survey.h"
#include "sampler/inspect/runtime/python/tasks.h"
#include "sampler/inspect/runtime/python/waits.h"
#include "sampler/inspect/wait/call.h"
#include "sampler/target/space/module.h"

#include <inttypes.h>

/* Frames that nothing copied may still be read this long after a running thread's sample. */
#define LATEST_READ (2 * NS_PER_MS)
/* A thread that shows no sign of Python is looked for in a list that may be this old. */
#define STRANGER_LIST_AGE (200 * NS_PER_MS)
enum { NOTABLE_UNREAD_SHARE = 100 };

static const struct python_layout *choose_layout(struct python *python)
{
    const struct python_binary *binary = &python->binary;
    const char *why = binary->problem;
    const struct python_layout *layout = python_layout_find(binary->minor, false);
    uint8_t table[PYTHON_PUBLISHED_SIZE];
    if (!why && (!layout || !binary->runtime))
        why = "psample knows 3.8 to 3.15";
    if (!why && python->host->settings->sampling.event)
        why = "the samples of -e and -a come too late for them";
    if (!why && binary->minor >= 13) {
        bool is_read = target_read_memory(python->host->target, binary->runtime, table,
                                          sizeof table) == sizeof table;
        layout = is_read ? python_layout_published(binary->minor, table) : NULL;
        why = layout ? NULL : "this build lays out its data in a way that psample does not know";
    }
    if (why)
        python->problem = mem_strdup(why);
    return why ? NULL : layout;
}

static void *open_python(const struct runtime_host *host, const struct region *region)
{
    struct python_binary binary;
    if (!python_binary_read(&binary, region->module->image, region->bias))
        return NULL;
    struct python *python = mem_alloc(sizeof *python);
    *python = (struct python){.host = host, .binary = binary, .mapping = region->mapping};
    python->mapping.path = NULL;
    const struct python_layout *layout = choose_layout(python);
    if (layout)
        interpreter_init(&python->interpreter, host->target, layout, binary.runtime);
    python->weaver = (struct weaver){host, &python->binary, layout};
    runtime_describe(host, *binary.version ? binary.version : NULL, python->problem);
    return python;
}

static void close_python(void *state)
{
    struct python *python = state;
    survey_forget(python);
    python_forget_tasks(python);
    python_forget_threads(python);
    ARRAY_DEINIT(&python->thread_objects);
    interpreter_deinit(&python->interpreter);
    python_binary_deinit(&python->binary);
    free(python->problem);
    free(python);
}

static struct heap_plan make_plan(struct python *python, const struct python_thread *thread)
{
    struct heap_plan plan = {.copy = chain_copy,
                             .layout = python->weaver.layout,
                             .max_frames = 2 * python->host->settings->sampling.max_frames};
    if (thread) {
        plan.interpreter = thread->state.interpreter;
        plan.thread_state = thread->state.address;
        plan.thread_ident = thread->state.ident;
        plan.inner_tid = thread->inner_tid;
    }
    if (!plan.interpreter)
        plan.interpreter = interpreter_main(&python->interpreter);
    return plan;
}

static bool is_running(const struct target *target, pid_t tid)
{
    struct thread_position position;
    return target_read_position(target, tid, &position) && position.running;
}

/* A wait that keeps timing out, as for the GIL, is the same wait if its call is the same. */
static bool is_in_same_call(const struct target *target, const struct snapshot *snapshot)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    struct thread_position position;
    return target_read_position(target, snapshot->tid, &position) && !position.running &&
           position.pc == snapshot->registers.value[machine->pc] &&
           position.sp == snapshot->registers.value[machine->sp] &&
           position.arguments[0] == snapshot->registers.value[machine->syscall_arguments[0]];
}

/* For a sample that came without its frames, as a thread's first does. */
static void read_late(struct python *python, const struct python_thread *thread,
                      const struct snapshot *snapshot, struct heap_stack *stack)
{
    const struct target *target = python->host->target;
    struct heap_plan plan = make_plan(python, thread);
    if (target->is_one_instant || snapshot->blocked) {
        heap_plan_copy(&plan, target, stack);
        if (runtime_thread_is_unmoved(python->host, snapshot))
            return;
        heap_plan_copy_running(&plan, target, stack);
        if (!is_in_same_call(target, snapshot))
            stack->moment = HEAP_TORN;
        return;
    }
    heap_plan_copy_running(&plan, target, stack);
    if (clock_unix() - snapshot->time > LATEST_READ || !is_running(target, snapshot->tid))
        stack->moment = HEAP_TORN;
}

static void adopt_state(struct python *python, struct python_thread *thread, uint64_t address)
{
    struct python_heap *heap = &python->interpreter.heap;
    if (thread->state.address != address)
        thread->state = (struct thread_state){
            address, heap_word(heap, address, heap->layout->thread_interpreter),
            heap_word(heap, address, heap->layout->thread_ident), thread->inner_tid, true};
}

static bool look_for_state(struct python *python, struct python_thread *thread,
                           const struct runtime_sample *sample, bool is_evaluating)
{
    struct interpreter *interpreter = &python->interpreter;
    const struct snapshot *snapshot = sample->snapshot;
    if (!is_evaluating && thread->first_seen < interpreter->threads_listed &&
        snapshot->time - interpreter->threads_listed < STRANGER_LIST_AGE)
        return false;
    return python_find_state(python, thread, snapshot->thread_pointer) && thread->state.has_frames;
}

static bool has_code(const struct python_frames *frames)
{
    ARRAY_FOR_EACH(frame, frames) {
        if (frame->code)
            return true;
    }
    return false;
}

/* Code that had lasted, so that its names were not copied, has given way to other code. */
static bool may_be_misnamed(const struct heap_stack *stack, const struct python_frames *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        const struct python_code *code = frames->items[i].code;
        if (code && code->has_replaced && !stack->frames.items[i].names.are_copied)
            return true;
    }
    return false;
}

static void show_unread(struct python *python, const struct runtime_sample *sample,
                        struct runtime_stack *out)
{
    python->unread_samples++;
    ARRAY_PUSH(&out->frames,
               runtime_frame(python->host, &(struct runtime_frame_record){
                                               .function = "[frames changed while being read]"}));
    weave_apart(&python->weaver, sample, &(struct python_frames){0}, &out->frames);
    out->end = sample->native.end;
}

static void show_frames(struct python *python, const struct runtime_sample *sample,
                        const struct heap_stack *stack, struct python_frames *frames,
                        struct runtime_stack *out)
{
    bool makes_sense =
        stack->moment != HEAP_TORN && interpreter_resolve(&python->interpreter, stack, frames);
    /* Code can be freed between the copy and now, but not while its thread stands still. */
    if (stack->moment == HEAP_TORN ||
        ((!makes_sense || may_be_misnamed(stack, frames)) &&
         !runtime_thread_is_unmoved(python->host, sample->snapshot))) {
        show_unread(python, sample, out);
        return;
    }
    if (!has_code(frames))
        return;
    if (stack->moment == HEAP_OF_SNAPSHOT)
        weave_together(&python->weaver, sample, frames, &out->frames);
    else
        weave_apart(&python->weaver, sample, frames, &out->frames);
    out->end = !makes_sense                 ? STACK_END_CORRUPT
               : stack->end != STACK_WHOLE  ? stack->end
               : sample->native.frame_count ? sample->native.end
                                            : STACK_WHOLE;
    out->hints.loop_turn = python_loop_turn(python, frames, stack->turn);
}

static void read_stack(void *state, const struct runtime_sample *sample, struct runtime_stack *out)
{
    struct python *python = state;
    const struct snapshot *snapshot = sample->snapshot;
    if (python->problem)
        return;
    survey_forget(python);
    interpreter_begin_look(&python->interpreter, snapshot->time);
    struct python_thread *thread = python_thread(python, snapshot->tid);
    bool is_evaluating = weave_is_evaluating(&python->weaver, &sample->native);
    CLEANUP(heap_stack_deinit) struct heap_stack late = {0};
    const struct heap_stack *stack = &snapshot->heap;
    if (stack->thread_state) {
        adopt_state(python, thread, stack->thread_state);
    } else if (stack->moment == HEAP_NOT_COPIED) {
        bool has_frames = look_for_state(python, thread, sample, is_evaluating);
        /* With no native stack, nothing says that a later instant can stand for this one. */
        if (has_frames && (sample->native.frame_count || snapshot->blocked))
            read_late(python, thread, snapshot, &late);
        else if (is_evaluating && !runtime_thread_is_unmoved(python->host, snapshot))
            late.moment = HEAP_TORN;
        stack = &late;
    }
    python->samples++;
    CLEANUP_ARRAY struct python_frames frames = {0};
    if (stack->moment != HEAP_NOT_COPIED)
        show_frames(python, sample, stack, &frames, out);
    thread->wanted_gil = 0;
    struct wait_call call;
    wait_call_init(&call, snapshot);
    if (snapshot->blocked && call.shape == SHAPE_FUTEX) {
        out->retries_wait = gil_note_wait(python, thread, snapshot, call.subject);
        out->hints.wants_lock = out->retries_wait || python_may_want_lock(&frames);
    }

    thread->has_run_python |= is_evaluating || thread->state.address;
    out->first_heap_plan = make_plan(python, NULL);
    if (thread->has_run_python)
        out->heap_plan = make_plan(python, thread);
    if (thread->state.address) {
        out->name = python_thread_name(python, thread);
        out->describes_thread = out->name;
    }
}

static void note_unread(struct python *python, int64_t now)
{
    const struct record_sink *sink = &python->host->sink;
    uint64_t samples = python->samples - python->samples_before_segment;
    if (python->unread_samples * NOTABLE_UNREAD_SHARE > samples &&
        !python->host->settings->hang.dump) {
        CLEANUP_FREE char *text =
            mem_format("in %" PRIu64 " of %" PRIu64 " samples, Python's frames changed before they "
                       "could be read, and are left out",
                       python->unread_samples, samples);
        sink->accept(sink->context,
                     &(struct record){RECORD_NOTE, .note = {now, "torn-frames", 0,
                                                            python->unread_samples, text}});
    }
    python->samples_before_segment = python->samples;
    python->unread_samples = 0;
}

static struct runtime_watch tick(void *state, int64_t now, bool last)
{
    struct python *python = state;
    if (python->problem)
        return (struct runtime_watch){0};
    survey_forget(python);
    if (last)
        note_unread(python, now);
    struct runtime_watch watch = python_watch_tasks(python, now, last);
    watch.wants_more |= gil_needs_longer_look(python, now);
    return watch;
}

static void explain_wait(void *state, const struct inquiry *inquiry)
{
    struct python *python = state;
    if (!python->problem)
        python_explain_wait(python, inquiry);
}

static bool still_waits(void *state, pid_t tid)
{
    struct python *python = state;
    survey_forget(python);
    interpreter_begin_look(&python->interpreter, clock_unix());
    return gil_is_still_wanted(python, python_thread(python, tid));
}

static void thread_gone(void *state, pid_t tid)
{
    survey_forget(state);
    python_forget_thread(state, tid);
}

const struct runtime_ops python_runtime = {.language = "python",
                                           .open = open_python,
                                           .close = close_python,
                                           .read_stack = read_stack,
                                           .explain_wait = explain_wait,
                                           .tick = tick,
                                           .still_waits = still_waits,
                                           .thread_gone = thread_gone,
                                           .spares_blocked_threads = true};
