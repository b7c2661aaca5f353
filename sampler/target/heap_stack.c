#include "sampler/target/heap_stack.h"

void heap_stack_deinit(struct heap_stack *stack)
{
    ARRAY_DEINIT(&stack->frames);
    buffer_deinit(&stack->texts);
}

void heap_stack_assign(struct heap_stack *stack, const struct heap_stack *from)
{
    struct heap_stack copy = *from;
    copy.frames = stack->frames;
    copy.texts = stack->texts;
    copy.frames.count = copy.texts.length = 0;
    if (from->texts.length)
        buffer_append(&copy.texts, from->texts.data, from->texts.length);
    ARRAY_FOR_EACH(frame, &from->frames)
        ARRAY_PUSH(&copy.frames, *frame);
    *stack = copy;
}

void heap_plan_copy(const struct heap_plan *plan, const struct target *process,
                    struct heap_stack *out)
{
    *out = (struct heap_stack){.frames = out->frames, .texts = out->texts};
    out->frames.count = out->texts.length = 0;
    if (plan->copy && plan->copy(plan, process, out))
        out->moment = HEAP_OF_SNAPSHOT;
}

/* The innermost frame may have gone on to another line. */
static bool have_same_calls(const struct heap_stack *first, const struct heap_stack *second)
{
    if (first->frames.count != second->frames.count || first->end != second->end)
        return false;
    for (size_t i = 0; i < first->frames.count; i++) {
        const struct heap_frame *one = &first->frames.items[i], *other = &second->frames.items[i];
        if (one->address != other->address || one->code != other->code ||
            (i && one->position != other->position))
            return false;
    }
    return true;
}

void heap_plan_copy_running(const struct heap_plan *plan, const struct target *process,
                            struct heap_stack *out)
{
    CLEANUP(heap_stack_deinit) struct heap_stack again = {0};
    heap_plan_copy(plan, process, out);
    if (out->moment == HEAP_NOT_COPIED)
        return;
    heap_plan_copy(plan, process, &again);
    bool is_broken = out->end == STACK_END_CORRUPT || out->end == STACK_END_UNREADABLE;
    out->moment = !is_broken && have_same_calls(out, &again) ? HEAP_LATER : HEAP_TORN;
}
