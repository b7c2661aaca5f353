#include "sampler/capture/stack_plan.h"

#include "sampler/arch/arch.h"
#include "sampler/arch/unwind_arch.h"

#include <sys/param.h>

enum {
    PAGE = 4096,
    /* A blocked thread's unwinding can read on from the live stack. */
    BLOCKED_WINDOW = 4 << 10,
    FIRST_WINDOW = 32 << 10,
    FIRST_OWN_WINDOW = 16 << 10,
    FIRST_OWN_DEPTH = 1 << 20,
    LARGEST_COPY = 16 << 20,
    /* More than this between a stack's end and the anchor is not just thread-local storage. */
    ANCHOR_SLACK = 64 << 10,
    /* The outermost frame's rules may name a few words past it. */
    MARGIN = 64,
};

static bool within_below(uint64_t address, uint64_t top, uint64_t depth)
{
    return address < top && top - address <= depth;
}

static uint64_t own_depth(const struct stack_plan *plan)
{
    return plan->own_depth ? plan->own_depth : FIRST_OWN_DEPTH;
}

void stack_plan_learn(struct stack_plan *plan, const struct stack_lesson *lesson)
{
    uint64_t missing = lesson->missing_address;
    if (lesson->whole) {
        plan->last_reach = lesson->reach;
        if (within_below(lesson->reach + ANCHOR_SLACK, plan->anchor, own_depth(plan)))
            plan->own_depth = plan->anchor - lesson->reach;
        else if (within_below(lesson->reach, plan->anchor, ANCHOR_SLACK) &&
                 within_below(lesson->sp, plan->anchor, LARGEST_COPY) &&
                 plan->anchor - lesson->sp > FIRST_OWN_DEPTH)
            plan->own_depth = LARGEST_COPY;
        return;
    }
    if (!missing)
        return;
    plan->last_reach = 0;
    if (within_below(lesson->sp, missing, LARGEST_COPY))
        plan->window = MAX(plan->window, MIN(4 * (missing - lesson->sp), LARGEST_COPY));
    if (within_below(missing, plan->anchor, LARGEST_COPY) &&
        !within_below(lesson->sp, missing, plan->window))
        plan->own_window = MAX(plan->own_window, plan->anchor - missing + PAGE);
}

static void copy_range(const struct proc_process *process, struct snapshot *snapshot,
                       uint64_t start, uint64_t end)
{
    struct stack_copy *copy = snapshot_add_copy(snapshot, start, end - start);
    copy->size = proc_read_memory(process, start, copy->bytes, end - start);
    /* The page below a stack pointer need not be mapped. */
    uint64_t next_page = (start | (PAGE - 1)) + 1;
    if (!copy->size && next_page < end && next_page > start) {
        copy->address = next_page;
        copy->size = proc_read_memory(process, next_page, copy->bytes, end - next_page);
    }
}

static bool is_on_own_stack(const struct stack_plan *plan, uint64_t sp)
{
    return within_below(sp, plan->anchor, own_depth(plan));
}

/* Returns false for a value that cannot be a stack pointer. */
static bool copy_stack_at(const struct stack_plan *plan, const struct proc_process *process,
                          struct snapshot *snapshot, uint64_t sp)
{
    if (sp < PAGE || sp > UINT64_MAX / 2)
        return false;
    uint64_t end = sp + MAX(plan->window, snapshot->blocked ? BLOCKED_WINDOW : FIRST_WINDOW);
    if (is_on_own_stack(plan, sp))
        end = plan->anchor + MARGIN;
    else if (snapshot->blocked && within_below(sp, plan->last_reach, FIRST_WINDOW))
        end = MAX(end, plan->last_reach + MARGIN);
    copy_range(process, snapshot, sp - arch_red_zone(snapshot->machine), end);
    return true;
}

void stack_plan_copy(const struct stack_plan *plan, const struct proc_process *process,
                     struct snapshot *snapshot)
{
    uint64_t sp = snapshot->registers.value[machine_info(snapshot->machine)->sp], interrupted_sp;
    if (!copy_stack_at(plan, process, snapshot, sp))
        return;
    bool elsewhere = !is_on_own_stack(plan, sp) && !snapshot->blocked;
    if (elsewhere &&
        arch_interrupted_sp(snapshot->machine, snapshot->copies, sp, &interrupted_sp) &&
        copy_stack_at(plan, process, snapshot, interrupted_sp))
        return;

    uint64_t own_window = MAX(plan->own_window, FIRST_OWN_WINDOW);
    if ((elsewhere || plan->own_window) && plan->anchor > own_window)
        copy_range(process, snapshot, plan->anchor - own_window, plan->anchor + MARGIN);
}
