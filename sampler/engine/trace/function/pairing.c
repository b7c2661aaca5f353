#include "sampler/engine/trace/function/pairing.h"

#include "base/clock.h"

/* No signal stack is smaller, so two stack pointers this close are on the same stack. */
enum { SAME_STACK_DISTANCE = 2048 };

void pairing_deinit(struct call_pairing *pairing)
{
    ARRAY_DEINIT(&pairing->calls);
}

static struct open_call *innermost(const struct call_pairing *pairing)
{
    return pairing->calls.count ? &pairing->calls.items[pairing->calls.count - 1] : NULL;
}

static void end_down_to(struct call_pairing *pairing, size_t depth, enum call_end end, int64_t time)
{
    while (pairing->calls.count > depth) {
        struct open_call *call = &pairing->calls.items[--pairing->calls.count];
        int64_t duration = time - call->entered;
        if (pairing->calls.count)
            call[-1].inner += duration;
        struct record record;
        record.kind = RECORD_CALL;
        record.call = (struct call_record){.time = clock_to_unix(call->entered),
                                           .duration = duration,
                                           .self = duration - call->inner,
                                           .pid = pairing->pid,
                                           .tid = pairing->tid,
                                           .function = call->function,
                                           .depth = (uint32_t)pairing->calls.count,
                                           .end = end};
        error_destroy(pairing->sink.accept(pairing->sink.context, &record));
    }
}

/* Catches what an unwinder that we do not know has left behind. A call far below the new one may
 * instead have been interrupted by a handler on another stack. */
static void end_overwritten(struct call_pairing *pairing, uint64_t sp, int64_t time)
{
    size_t depth = pairing->calls.count;
    for (size_t i = depth; i-- > 0 && pairing->calls.items[i].sp <= sp;)
        if (sp - pairing->calls.items[i].sp < SAME_STACK_DISTANCE)
            depth = i;
    end_down_to(pairing, depth, CALL_UNWOUND, time);
}

void pairing_enter(struct call_pairing *pairing, const char *function, uint64_t sp, int64_t time)
{
    struct open_call *outer = innermost(pairing);
    enum next_entry next = NEXT_IS_NEW;
    pairing->last_seen = time;
    if (pairing->calls.count && outer->sp == sp) {
        next = outer->next;
        outer->next = NEXT_IS_NEW;
    }
    if (next == NEXT_IS_LOOP)
        return;
    if (next == NEXT_IS_NEW)
        end_overwritten(pairing, sp, time);
    outer = innermost(pairing);
    ARRAY_PUSH(&pairing->calls,
               (struct open_call){.function = function,
                                  .sp = sp,
                                  .entered = time,
                                  .above_outer = pairing->calls.count &&
                                                 (outer->above_outer || sp > outer->sp)});
}

/* One more than the depth of the innermost call with this stack pointer; 0 for none. */
static size_t find_call(const struct call_pairing *pairing, uint64_t sp)
{
    for (size_t count = pairing->calls.count; count > 0; count--) {
        const struct open_call *call = &pairing->calls.items[count - 1];
        if (call->sp == sp)
            return count;
        if (call->sp > sp && !call->above_outer)
            break;
    }
    return 0;
}

const char *pairing_return(struct call_pairing *pairing, uint64_t sp, int64_t time)
{
    size_t count = find_call(pairing, sp);
    pairing->last_seen = time;
    if (!count)
        return NULL;
    const char *function = pairing->calls.items[count - 1].function;
    end_down_to(pairing, count, CALL_UNWOUND, time);
    while (count && pairing->calls.items[count - 1].sp == sp)
        count--;
    end_down_to(pairing, count, CALL_RETURNED, time);
    return function;
}

void pairing_jump(struct call_pairing *pairing, uint64_t sp, enum next_entry next)
{
    struct open_call *call = innermost(pairing);
    if (pairing->calls.count && call->sp == sp)
        call->next = next;
}

void pairing_throw(struct call_pairing *pairing, uint64_t sp)
{
    pairing->thrown_from = sp;
}

/* The calls between the two stack pointers are gone. The range wraps around for a jump down from a
 * signal stack. */
void pairing_land(struct call_pairing *pairing, uint64_t sp, int64_t time)
{
    uint64_t from = pairing->thrown_from;
    if (from > sp && from - sp < SAME_STACK_DISTANCE)
        return;
    size_t depth = pairing->calls.count;
    while (depth && pairing->calls.items[depth - 1].sp - from < sp - from)
        depth--;
    end_down_to(pairing, depth, CALL_UNWOUND, time);
    pairing->thrown_from = 0;
    pairing->last_seen = time;
}

void pairing_lose(struct call_pairing *pairing)
{
    pairing_end_all(pairing, CALL_UNFINISHED, pairing->last_seen);
}

void pairing_end_all(struct call_pairing *pairing, enum call_end end, int64_t time)
{
    end_down_to(pairing, 0, end, time > pairing->last_seen ? time : pairing->last_seen);
    pairing->thrown_from = 0;
}
