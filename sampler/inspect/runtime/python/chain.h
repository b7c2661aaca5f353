/* Thread states and their chains of frames, as bare numbers. Any thread may call these. */
#pragma once

#include "sampler/inspect/runtime/python/heap.h"
#include "sampler/target/heap_stack.h"

/* The `kind` of a heap frame. */
enum {
    CHAIN_ENTRY = 1,     /* C code called it, so it has a call of the evaluator to itself */
    CHAIN_SHIM = 2,      /* from 3.12: no code, but a mark on the C stack, after an entry */
    CHAIN_GENERATOR = 4, /* so it is whole even at its first instruction */
};

/* The thread's id in its own pid namespace; 0 when unknown. */
pid_t thread_state_tid(struct python_heap *heap, uint64_t thread_state);
/* Whether a pthread_t is that of the thread with this thread pointer. */
bool thread_ident_matches(enum machine machine, uint64_t ident, uint64_t thread_pointer);
uint64_t thread_state_frame(struct python_heap *heap, uint64_t thread_state);

struct heap_frame chain_read_frame(struct python_heap *heap, uint64_t address);
/* Appends the thread's frames, and sets all but the moment. */
void chain_read(struct python_heap *heap, uint64_t thread_state, size_t max_frames,
                struct heap_stack *out);
/* The `copy` of a heap plan. */
bool chain_copy(const struct heap_plan *plan, const struct target *process, struct heap_stack *out);
