/* The JVM itself walks a stack only where a frame is whole. A sample falls anywhere, so each rule
 * of a machine only proposes a caller, which counts if the frames beyond it make sense. */
#include "sampler/inspect/runtime/jvm/machine.h"

bool jvm_propose(const struct jvm_interruption *at, uint64_t pc, uint64_t sp, uint64_t fp)
{
    *at->caller = (struct jvm_frame){.pc = pc, .sp = sp, .fp = fp};
    return sp >= at->frame->sp && jvm_frame_is_sound(at->walk, at->caller);
}

bool jvm_propose_link_at(const struct jvm_interruption *at, uint64_t link)
{
    return link >= at->frame->sp &&
           jvm_propose(at, jvm_stack_word(at->walk, link, SLOT_RETURN),
                       link + 2 * (uint64_t)JVM_WORD, jvm_stack_word(at->walk, link, 0));
}

bool jvm_leave_interpreted(const struct jvm_interruption *at, uint64_t place)
{
    struct jvm_frame *frame = at->frame;
    bool is_whole = jvm_frame_identify(at->walk, frame);
    if (!is_whole)
        frame->method = NULL;
    else if (jvm_range_has(frame->method->bytecode, place))
        frame->index = (uint32_t)(place - frame->method->bytecode.start);
    return is_whole && jvm_frame_step(at->walk, frame, at->caller);
}

/* A callee that has returned may still lie in the room that it was lent. It names the present stack
 * pointer as its caller's. */
static bool has_returned(const struct jvm_interruption *at, uint64_t fp)
{
    return at->walk->vm->machine->lends_operand_room &&
           jvm_stack_word(at->walk, fp, SLOT_SENDER_SP) == at->frame->sp;
}

/* Of a stopped thread, only the pc and the stack pointer are known. The lowest interpreted frame
 * that is in use above the stack pointer is the right one. */
static void find_frame_pointer(const struct jvm_interruption *at)
{
    enum { LARGEST_FRAME = 1024, FIXED_PART = 64 };
    for (uint64_t offset = FIXED_PART; offset < LARGEST_FRAME; offset += JVM_WORD) {
        struct jvm_frame frame = {at->frame->pc, at->frame->sp, .fp = at->frame->sp + offset};
        if (jvm_frame_is_sound(at->walk, &frame) && !has_returned(at, frame.fp)) {
            at->frame->fp = frame.fp;
            return;
        }
    }
}

bool jvm_frame_interrupted(struct jvm_walk *walk, const struct registers *registers, bool is_return,
                           struct jvm_frame *frame, struct jvm_frame *caller)
{
    const struct jvm_machine *machine = walk->vm->machine;
    const struct machine_info *info = machine_info(machine->machine);
    struct jvm_interruption at = {.walk = walk, .frame = frame, .caller = caller};
    for (unsigned i = 0; i < REGISTER_LIMIT; i++)
        at.registers[i] = registers_has(registers, i) ? registers->value[i] : 0;
    *frame = (struct jvm_frame){
        .pc = at.registers[info->pc], .sp = at.registers[info->sp], .fp = at.registers[info->fp]};
    frame->site = jvm_site_at(walk->code, frame->pc, is_return);
    switch (frame->site->kind) {
    case CODE_NONE:
        return false;
    case CODE_INTERPRETER:
        if (!frame->fp)
            find_frame_pointer(&at);
        return machine->from_interpreter(&at);
    case CODE_COMPILED:
        return machine->from_compiled(&at);
    default:
        return machine->from_stub(&at);
    }
}
