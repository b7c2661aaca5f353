#include "sampler/inspect/runtime/jvm/frame.h"

#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

enum { CALLERS_CHECKED = 3, WORDS_SEARCHED = 96 };

uint64_t jvm_stack_word(struct jvm_walk *walk, uint64_t address, int slot)
{
    uint64_t word = 0;
    address += (uint64_t)((int64_t)slot * JVM_WORD);
    if (snapshot_read(walk->snapshot, address, &word, sizeof word) ||
        (walk->may_read_live_stack &&
         jvm_memory_read(&walk->vm->memory, address, &word, sizeof word)))
        return word;
    walk->lacked_stack = true;
    return 0;
}

uint64_t jvm_unsigned(const struct jvm *vm, uint64_t return_address)
{
    return return_address & ~arch_of(vm->machine->machine)->signature_bits;
}

static int bytecode_slot(const struct jvm *vm)
{
    return vm->machine->bytecode_slot + (vm->version == 8);
}

static bool identify_interpreted(struct jvm_walk *walk, struct jvm_frame *frame)
{
    if (frame->fp < frame->sp || frame->fp % JVM_WORD)
        return false;
    frame->method =
        jvm_method_at(&walk->code->methods, jvm_stack_word(walk, frame->fp, SLOT_METHOD));
    if (!frame->method)
        return false;
    struct jvm_range bytecode = frame->method->bytecode;
    uint64_t place = jvm_stack_word(walk, frame->fp, bytecode_slot(walk->vm));
    /* Version 8 keeps an index there during a collection. */
    uint64_t index = place >= bytecode.start ? place - bytecode.start : place;
    bool is_native = bytecode.start == bytecode.end;
    frame->index = is_native ? JVM_UNKNOWN_INDEX : (uint32_t)index;
    return is_native || index < bytecode.end - bytecode.start;
}

bool jvm_frame_identify(struct jvm_walk *walk, struct jvm_frame *frame)
{
    frame->method = NULL;
    frame->pc = jvm_unsigned(walk->vm, frame->pc);
    frame->site = jvm_site_at(walk->code, frame->pc, true);
    if (frame->site->kind == CODE_COMPILED && frame->site->is_deoptimised) {
        uint64_t blob = frame->site->blob;
        frame->pc = jvm_stack_word(walk, frame->sp + frame->site->original_pc, 0);
        frame->site = jvm_site_at(walk->code, frame->pc, true);
        return frame->site->kind == CODE_COMPILED && frame->site->blob == blob;
    }
    if (frame->site->kind == CODE_INTERPRETER)
        return identify_interpreted(walk, frame);
    if (frame->site->kind == CODE_CALL_STUB)
        return frame->fp > frame->sp && frame->fp % JVM_WORD == 0 &&
               jvm_range_has(walk->vm->symbols.code, jvm_stack_word(walk, frame->fp, SLOT_RETURN));
    return frame->site->kind != CODE_NONE;
}

void jvm_frame_append(struct jvm_walk *walk, const struct jvm_frame *frame,
                      struct frame_array *frames)
{
    if (frame->method) {
        uint32_t line = jvm_method_line(frame->method, frame->index);
        ARRAY_PUSH(frames, jvm_method_frame(&walk->code->methods, frame->method, line, false));
    }
    ARRAY_FOR_EACH(inlined, &frame->site->frames)
        ARRAY_PUSH(frames, *inlined);
}

bool jvm_frame_is_entry(const struct jvm_frame *frame)
{
    return frame->site->kind == CODE_CALL_STUB || frame->site->kind == CODE_UPCALL;
}

static bool is_java(const struct jvm_frame *frame)
{
    return frame->site->kind == CODE_INTERPRETER || frame->site->kind == CODE_COMPILED;
}

bool jvm_frame_step(struct jvm_walk *walk, const struct jvm_frame *frame, struct jvm_frame *caller)
{
    const struct jvm_site *site = frame->site;
    if (site->kind == CODE_RETURN_BARRIER)
        return jvm_frame_search(walk, frame->sp, 0, caller);
    bool is_interpreted = site->kind == CODE_INTERPRETER;
    uint64_t link = is_interpreted || !site->frame_size
                        ? frame->fp
                        : frame->sp + site->frame_size - 2 * (uint64_t)JVM_WORD;
    if (link < frame->sp)
        return false;
    *caller = (struct jvm_frame){
        .pc = jvm_stack_word(walk, link, SLOT_RETURN),
        .sp = is_interpreted ? jvm_stack_word(walk, link, SLOT_SENDER_SP)
                             : link + 2 * (uint64_t)JVM_WORD,
        .fp = jvm_stack_word(walk, link, 0),
    };
    if (is_interpreted && caller->sp && walk->vm->machine->lends_operand_room)
        caller->sp = MAX(caller->sp, link + 2 * (uint64_t)JVM_WORD);
    if (caller->sp <= link || !jvm_frame_identify(walk, caller))
        return false;
    /* Only a stub is called from a place that has no debug information. */
    return !is_java(frame) ||
           (caller->site->kind == CODE_COMPILED ? caller->site->is_described
                                                : caller->site->kind != CODE_STUB);
}

bool jvm_frame_is_sound(struct jvm_walk *walk, struct jvm_frame *frame)
{
    if (!jvm_frame_identify(walk, frame))
        return false;
    enum jvm_code_kind kind = frame->site->kind;
    if ((kind == CODE_STUB || (kind == CODE_COMPILED && !frame->site->is_described)) &&
        !walk->vm->machine->follows_call(walk->vm, frame->pc))
        return false;
    struct jvm_frame callee = *frame, caller;
    for (unsigned i = 0; i < CALLERS_CHECKED && !jvm_frame_is_entry(&callee) &&
                         callee.site->kind != CODE_RETURN_BARRIER;
         i++, callee = caller) {
        if (!jvm_frame_step(walk, &callee, &caller))
            return false;
    }
    return true;
}

bool jvm_frame_search(struct jvm_walk *walk, uint64_t sp, uint64_t fp, struct jvm_frame *frame)
{
    for (unsigned i = 0; i < WORDS_SEARCHED; i++, sp += JVM_WORD) {
        uint64_t pc = jvm_unsigned(walk->vm, jvm_stack_word(walk, sp, 0));
        /* The frame pointer is still in its register, or was saved below the return address. */
        const uint64_t pointers[] = {fp > sp ? fp : 0, i ? jvm_stack_word(walk, sp, -1) : 0};
        for (size_t j = 0; j < COUNT_OF(pointers) && jvm_code_heap_at(walk->vm, pc); j++) {
            *frame = (struct jvm_frame){.pc = pc, .sp = sp + JVM_WORD, .fp = pointers[j]};
            if (jvm_frame_is_sound(walk, frame) && frame->site->kind != CODE_RETURN_BARRIER)
                return true;
        }
    }
    return false;
}

bool jvm_frame_from_anchor(struct jvm_walk *walk, uint64_t sp, uint64_t pc, uint64_t fp,
                           struct jvm_frame *frame)
{
    if (!sp)
        return false;
    *frame = (struct jvm_frame){.pc = pc ? pc : jvm_stack_word(walk, sp, -1), .sp = sp, .fp = fp};
    return jvm_frame_identify(walk, frame);
}
