/* A goroutine's stack: its frames, and the pointers in them that the program may still use. */
#pragma once

#include "sampler/inspect/runtime/go/code.h"
#include "sampler/inspect/runtime/go/memory.h"

struct address_array {
    uint64_t *items;
    size_t count, capacity;
};

struct go_stack_frame {
    const struct go_site *site;
    uint64_t sp;
    bool is_interrupted;
};

/* Where a walk starts. */
struct go_place {
    uint64_t pc, sp;
    uint64_t link; /* the link register, or 0 */
    bool is_return;
};

struct go_stack {
    uint64_t address; /* of the bytes */
    const uint8_t *bytes;
    size_t size;
    ARRAY(struct go_stack_frame) frames;
    enum stack_end end;
};

/* Replaces the frames. It ends with STACK_END_COPY_CUT where the bytes do. */
void go_stack_walk(struct go_stack *stack, struct go_code *code, struct go_place place);
/* Turns the seeds, such as pointers to deferred closures, into all pointers that lead out of the
 * stack, those of the innermost frames first. As the collector does, it leaves out dead variables.
 */
void go_stack_find_pointers(const struct go_stack *stack, const struct address_array *seeds,
                            struct address_array *pointers);

static inline bool go_stack_has(const struct go_stack *stack, uint64_t address, size_t size)
{
    return address - stack->address < stack->size &&
           size <= stack->size - (address - stack->address);
}

/* 0 outside the bytes. */
static inline uint64_t go_stack_word(const struct go_stack *stack, uint64_t address)
{
    return go_stack_has(stack, address, GO_WORD)
               ? go_word_in(stack->bytes + (address - stack->address))
               : 0;
}

/* Where the frame's variables end: at its saved frame pointer. */
static inline uint64_t go_variables_end(const struct go_stack_frame *frame)
{
    return frame->sp + (uint64_t)(frame->site->frame.size ? frame->site->frame.size - GO_WORD : 0);
}
