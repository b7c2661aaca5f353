/* The JVM itself walks a stack only where a frame is whole. A sample falls anywhere, so each rule
 * here only proposes a caller, which counts if the frames beyond it make sense. */
#include "sampler/inspect/runtime/jvm/frame.h"

/* DWARF's numbers. */
enum { RAX = 0, RBX = 3, RBP = 6, RSP = 7, R13 = 13, RIP = 16 };

struct interruption {
    struct jvm_walk *walk;
    uint64_t rax, rbx, r13;
    struct jvm_frame *frame, *caller;
};

static bool propose(const struct interruption *at, uint64_t pc, uint64_t sp, uint64_t fp)
{
    *at->caller = (struct jvm_frame){.pc = pc, .sp = sp, .fp = fp};
    return sp >= at->frame->sp && jvm_frame_is_sound(at->walk, at->caller);
}

static uint64_t word_above(const struct interruption *at, uint64_t bytes)
{
    return jvm_stack_word(at->walk, at->frame->sp + bytes, 0);
}

/* The frame pointer is still, or again, the caller's. */
static bool propose_return_at(const struct interruption *at, uint64_t bytes)
{
    return propose(at, word_above(at, bytes), at->frame->sp + bytes + JVM_WORD, at->frame->fp);
}

static bool propose_link_at(const struct interruption *at, uint64_t link)
{
    return link >= at->frame->sp &&
           propose(at, jvm_stack_word(at->walk, link, SLOT_RETURN), link + 2 * (uint64_t)JVM_WORD,
                   jvm_stack_word(at->walk, link, 0));
}

static bool propose_whole_frame(const struct interruption *at, uint64_t extra)
{
    const struct jvm_frame *frame = at->frame;
    uint64_t size = frame->site->frame_size;
    return size && propose_link_at(at, frame->sp + extra + size - 2 * (uint64_t)JVM_WORD);
}

/* On the way into the interpreter, %r13 has the caller's stack pointer, and the return address goes
 * through %rax while room is made below it. */
static bool propose_interpreter_entry(const struct interruption *at)
{
    return propose(at, word_above(at, 0), at->r13, at->frame->fp) ||
           propose(at, at->rax, at->r13, at->frame->fp);
}

static bool from_compiled(const struct interruption *at)
{
    const struct jvm_site *site = at->frame->site;
    if (site->pushed != WHOLE_FRAME && propose_return_at(at, (uint64_t)site->pushed))
        return true;
    /* Just after its prologue, the slot of the frame pointer may be yet to be filled. */
    return propose_whole_frame(at, 0) ||
           (site->frame_size && propose_return_at(at, site->frame_size - JVM_WORD)) ||
           propose_return_at(at, 0) || propose_return_at(at, JVM_WORD) ||
           propose_whole_frame(at, JVM_WORD) || propose_whole_frame(at, 2 * (uint64_t)JVM_WORD);
}

static bool from_stub(const struct interruption *at)
{
    enum { LARGEST_FRAME = 4096, LARGEST_ARGUMENTS = 2048 };
    const struct jvm_frame *frame = at->frame;
    return propose_return_at(at, 0) || propose_return_at(at, JVM_WORD) ||
           propose_whole_frame(at, 0) ||
           (at->r13 - frame->sp < LARGEST_ARGUMENTS && propose_interpreter_entry(at)) ||
           jvm_frame_search(at->walk, frame->sp, frame->fp, at->caller) ||
           (frame->fp - frame->sp < LARGEST_FRAME && propose_link_at(at, frame->fp));
}

static bool from_method_entry(const struct interruption *at)
{
    enum { FRAME_POINTER_IS_SET = 4 };
    struct jvm_frame *frame = at->frame;
    bool is_linked = frame->pc >= frame->site->frame_start + FRAME_POINTER_IS_SET;
    bool has_method = is_linked && frame->sp <= frame->fp + (uint64_t)(SLOT_METHOD * JVM_WORD);
    frame->method =
        jvm_method_at(&at->walk->code->methods,
                      has_method ? jvm_stack_word(at->walk, frame->fp, SLOT_METHOD) : at->rbx);
    frame->index = 0;
    if (!is_linked)
        return propose_interpreter_entry(at);
    return propose(at, jvm_stack_word(at->walk, frame->fp, SLOT_RETURN),
                   frame->sp < frame->fp ? jvm_stack_word(at->walk, frame->fp, SLOT_SENDER_SP)
                                         : at->r13,
                   jvm_stack_word(at->walk, frame->fp, 0));
}

/* Of a stopped thread, only the pc and the stack pointer are known. All that is above the stack
 * pointer is in use, so the lowest interpreted frame there is the right one. */
static void find_frame_pointer(const struct interruption *at)
{
    enum { LARGEST_FRAME = 1024, FIXED_PART = 64 };
    for (uint64_t offset = FIXED_PART; offset < LARGEST_FRAME; offset += JVM_WORD) {
        struct jvm_frame frame = {at->frame->pc, at->frame->sp, .fp = at->frame->sp + offset};
        if (jvm_frame_is_sound(at->walk, &frame)) {
            at->frame->fp = frame.fp;
            return;
        }
    }
}

static bool from_interpreter(const struct interruption *at)
{
    enum { POP_R13 = 0x5d41 };
    struct jvm_walk *walk = at->walk;
    struct jvm_frame *frame = at->frame;
    const struct jvm_site *site = frame->site;
    if (!frame->fp)
        find_frame_pointer(at);
    if (site->frame_start)
        return from_method_entry(at);
    /* A method that has left its frame returns through %r13, to the stack pointer in %rbx. */
    if (jvm_u16(walk->vm, frame->pc) == POP_R13 &&
        propose(at, word_above(at, 0), at->rbx, frame->fp))
        return true;
    if (jvm_code_heap_at(walk->vm, at->r13) && propose(at, at->r13, at->rbx, frame->fp))
        return true;
    bool is_whole = jvm_frame_identify(walk, frame);
    if (!is_whole)
        frame->method = NULL;
    else if (jvm_range_has(frame->method->bytecode, at->r13))
        frame->index = (uint32_t)(at->r13 - frame->method->bytecode.start);
    return is_whole && jvm_frame_step(walk, frame, at->caller);
}

bool jvm_frame_interrupted(struct jvm_walk *walk, const struct registers *registers,
                           struct jvm_frame *frame, struct jvm_frame *caller)
{
    uint64_t value[RIP + 1];
    for (unsigned i = 0; i < COUNT_OF(value); i++)
        value[i] = registers_has(registers, i) ? registers->value[i] : 0;
    *frame = (struct jvm_frame){.pc = value[RIP], .sp = value[RSP], .fp = value[RBP]};
    frame->site = jvm_site_at(walk->code, frame->pc, false);
    const struct interruption at = {walk, value[RAX], value[RBX], value[R13], frame, caller};
    switch (frame->site->kind) {
    case CODE_NONE:
        return false;
    case CODE_INTERPRETER:
        return from_interpreter(&at);
    case CODE_COMPILED:
        return from_compiled(&at);
    default:
        return from_stub(&at);
    }
}
