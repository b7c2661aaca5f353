/* Gives emulation its share of the time, and the frames to start from. */
#include "sampler/arch/arch.h"
#include "sampler/inspect/wait/graph.h"
#include "sampler/unwind/unwind.h"

#include <sys/param.h>

#define DEBT_MOST (400 * NS_PER_MS)
#define SPECULATIVE_DEBT_MOST (50 * NS_PER_MS)
#define PROGRAM_LIFE NS_PER_SECOND

/* A dump, or the end of --until-hang, has no later look at which to go on. */
enum { LAST_DEBT_FACTOR = 8 };
enum { TIME_PER_DEBT = 50, FRAME_LIMIT = 512, RIVAL_LIMIT = 4 };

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
    int64_t most = need == EMULATION_NEEDED ? DEBT_MOST : SPECULATIVE_DEBT_MOST;
    return budget->debt < (budget->is_last_look ? LAST_DEBT_FACTOR * most : most);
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

/* Which calls to a leaf the unwinder may take for the one that the thread is in. */
struct call_choice {
    struct program *program;
    uint64_t only; /* a return address; 0 for any that fits the syscall's arguments */
    bool lists;    /* it takes none, and lists those that it would */
    size_t count;
    uint64_t listed[RIVAL_LIMIT + 1];
};

static bool refutes_call(void *context, const struct registers *leaf,
                         const struct registers *caller)
{
    struct call_choice *choice = context;
    uint64_t pc = caller->value[machine_info(program_machine(choice->program))->pc];
    if (choice->only)
        return pc != choice->only;
    if (syscall_refutes_caller(choice->program, leaf, caller))
        return true;
    bool is_new = choice->lists && choice->count < COUNT_OF(choice->listed);
    for (size_t i = 0; i < choice->count; i++)
        is_new &= choice->listed[i] != pc;
    if (is_new)
        choice->listed[choice->count++] = pc;
    return choice->lists;
}

static void unwind_view(struct unwinder *unwinder, struct space *space, bool stays_put,
                        struct call_choice *choice, struct thread_view *view)
{
    unwinder_filter_calls(unwinder,
                          (struct call_filter){view->is_in_syscall ? refutes_call : NULL, choice});
    struct unwind_result result;
    unwind(unwinder, space, view->snapshot, stays_put, &result);
    const struct stack_frame *frames = result.stack.frames;
    view->frames.count = 0;
    for (size_t i = 0; i < result.stack.frame_count && !(frames[i].flags & FRAME_GUESSED); i++)
        ARRAY_PUSH(&view->frames, (struct view_frame){result.registers[i],
                                                      i && !(frames[i].flags & FRAME_INTERRUPTED)});
    thread_view_recover_registers(view, choice->program);
}

void emulation_unwind(struct wait_graph *graph, const struct graph_thread *thread, bool stays_put,
                      struct thread_view *view)
{
    struct unwinder **unwinder = &graph->inference.unwinder;
    if (!*unwinder) {
        *unwinder = unwinder_create(UNWINDER_CFI, FRAME_LIMIT);
        unwinder_keep_registers(*unwinder, true);
    }
    struct space *space = thread->process->space;
    struct call_choice choice = {.program = thread->process->inference.program};
    view->is_in_syscall = thread->state != 'R' && thread->call.row;
    unwind_view(*unwinder, space, stays_put, &choice, view);
    if (view->frames.count != 1 || !arch_of(view->snapshot->machine)->link_register)
        return;
    choice.lists = true;
    unwind_view(*unwinder, space, stays_put, &choice, view);
    for (size_t i = 0; i < choice.count && choice.count <= RIVAL_LIMIT; i++) {
        if (i) {
            const struct thread_view rival = {.is_in_syscall = true, .snapshot = view->snapshot};
            view = view->rival = mem_copy(&rival, sizeof rival);
        }
        choice.only = choice.listed[i];
        unwind_view(*unwinder, space, stays_put, &choice, view);
    }
}
