/* Gives emulation its share of the time, and the frames to start from. */
#include "sampler/inspect/wait/graph.h"
#include "sampler/unwind/unwind.h"

#include <sys/param.h>

#define DEBT_MOST (400 * NS_PER_MS)
#define SPECULATIVE_DEBT_MOST (50 * NS_PER_MS)
#define PROGRAM_LIFE NS_PER_SECOND

enum { TIME_PER_DEBT = 50, FRAME_LIMIT = 512 };

void graph_inference_deinit(struct graph_inference *inference)
{
    if (inference->unwinder)
        unwinder_destroy(TAKE(inference->unwinder));
}

void process_inference_deinit(struct process_inference *inference)
{
    program_destroy(TAKE(inference->program));
    interner_deinit(&inference->plain_sleeps);
}

static int64_t processor_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return ns_from_timespec(time);
}

static bool has_time(struct wait_graph *graph, int64_t now, enum emulation_need need)
{
    struct graph_inference *budget = &graph->inference;
    if (now > budget->debt_time) {
        budget->debt = MAX(0, budget->debt - (now - budget->debt_time) / TIME_PER_DEBT);
        budget->debt_time = now;
    }
    return budget->debt < (need == EMULATION_NEEDED ? DEBT_MOST : SPECULATIVE_DEBT_MOST);
}

struct program *emulation_begin(struct wait_graph *graph, struct graph_process *process,
                                int64_t now, enum emulation_need need)
{
    struct process_inference *inference = &process->inference;
    if (!process->space || !has_time(graph, now, need))
        return NULL;
    if (now - inference->program_time > PROGRAM_LIFE) {
        program_destroy(inference->program);
        inference->program = program_create(process->target, process->space);
        inference->program_time = now;
    }
    if (inference->program)
        graph->inference.debt -= processor_time();
    return inference->program;
}

void emulation_end(struct wait_graph *graph)
{
    graph->inference.debt += processor_time();
}

void emulation_unwind(struct wait_graph *graph, const struct graph_thread *thread, bool stays_put,
                      struct thread_view *view)
{
    struct unwinder **unwinder = &graph->inference.unwinder;
    if (!*unwinder) {
        *unwinder = unwinder_create(UNWINDER_CFI, FRAME_LIMIT);
        unwinder_keep_registers(*unwinder, true);
    }
    struct unwind_result result;
    unwind(*unwinder, thread->process->space, view->snapshot, stays_put, &result);
    const struct stack_frame *frames = result.stack.frames;
    for (size_t i = 0; i < result.stack.frame_count && !(frames[i].flags & FRAME_GUESSED); i++)
        ARRAY_PUSH(&view->frames, (struct view_frame){result.registers[i],
                                                      i && !(frames[i].flags & FRAME_INTERRUPTED)});
    view->is_in_syscall = thread->state != 'R' && thread->call.row;
    thread_view_recover_registers(view, thread->process->inference.program);
}
