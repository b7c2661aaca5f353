#include "sampler/inspect/runtime/python/gil.h"

#include "format/wait_rules.h"

/* It changes hands every 5 ms between threads that compute. */
#define NOTABLE_HOLD (50 * NS_PER_MS)

uint64_t gil_at(struct python *python, const struct python_thread *thread, uint64_t address)
{
    struct interpreter *interpreter = &python->interpreter;
    const struct python_layout *layout = interpreter->heap.layout;
    uint64_t gil = interpreter->runtime + layout->runtime_gil;
    if (layout->minor >= 12)
        gil = heap_word(&interpreter->heap,
                        thread->state.interpreter ? thread->state.interpreter
                                                  : interpreter_main(interpreter),
                        layout->interpreter_gil);
    return address - gil < layout->gil_size ? gil : 0;
}

uint64_t gil_read_holder(struct python *python, uint64_t gil)
{
    struct python_heap *heap = &python->interpreter.heap;
    struct gil_history *history = &python->gil;
    uint64_t switches = heap_word(heap, gil, heap->layout->gil_switches);
    if (gil != history->address || switches != history->switches) {
        int64_t now = clock_unix();
        *history = (struct gil_history){gil, switches, now, history->address ? now : 0};
    }
    return heap_int(heap, gil, heap->layout->gil_locked) > 0
               ? heap_word(heap, gil, heap->layout->gil_holder)
               : 0;
}

bool gil_note_wait(struct python *python, struct python_thread *thread,
                   const struct snapshot *snapshot, uint64_t futex)
{
    uint64_t gil = gil_at(python, thread, futex);
    if (!gil)
        return false;
    gil_read_holder(python, gil);
    bool waits_now = snapshot->time < python->gil.steady_since &&
                     runtime_thread_is_unmoved(python->host, snapshot);
    thread->wanted_gil = waits_now ? python->gil.steady_since : snapshot->time;
    return true;
}

bool gil_needs_longer_look(const struct python *python, int64_t now)
{
    int64_t held = now - python->gil.steady_since;
    if (held > STUCK_AFTER + NOTABLE_HOLD || (python->gil.changed && held < NOTABLE_HOLD))
        return false;
    for (const struct python_thread *thread = python->threads; thread; thread = thread->hh.next) {
        if (thread->wanted_gil)
            return true;
    }
    return false;
}

bool gil_is_still_wanted(struct python *python, const struct python_thread *thread)
{
    uint64_t holder = thread->wanted_gil ? gil_read_holder(python, python->gil.address) : 0;
    return holder && holder != thread->state.address &&
           python->gil.steady_since <= thread->wanted_gil;
}
