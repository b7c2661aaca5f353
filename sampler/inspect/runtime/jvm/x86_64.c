/* HotSpot's generated code on x86-64. */
#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

/* DWARF's numbers. */
enum { RAX = 0, RBX = 3, R13 = 13 };

static bool code_is(struct jvm *vm, uint64_t address, const char *bytes)
{
    char found[8];
    size_t size = strlen(bytes);
    return jvm_memory_read(&vm->memory, address, found, size) && memcmp(found, bytes, size) == 0;
}

static bool follows_call(struct jvm *vm, uint64_t pc)
{
    enum { CALL_NEAR = 0xe8, CALL_INDIRECT = 0xff, BY_REGISTER = 0xd0 };
    return jvm_u8(vm, pc - 5) == CALL_NEAR ||
           (jvm_u8(vm, pc - 2) == CALL_INDIRECT && (jvm_u8(vm, pc - 1) & 0xf8) == BY_REGISTER);
}

static bool is_poll(const uint8_t *code, const struct instruction *instruction)
{
    (void)code;
    return strncmp(instruction->mnemonic, "test", 4) == 0;
}

static uint64_t find_frame_start(struct jvm *vm, struct jvm_range codelet)
{
    for (uint64_t at = codelet.start; at < codelet.end; at++) {
        if (code_is(vm, at, "\x50\x55\x48")) /* push %rax; push %rbp; mov %rsp,%rbp */
            return at + 1;
    }
    return 0;
}

/* A prologue touches the stack ahead, may push %rbp, and ends with a subtraction from %rsp. */
static int32_t pushed_in_prologue(struct jvm *vm, uint64_t entry, uint64_t pc)
{
    enum { LONGEST = 128, STACK_BANG_SIZE = 7 };
    int32_t pushed = 0;
    for (uint64_t at = entry; pc - entry < LONGEST && at < pc;) {
        if (code_is(vm, at, "\x48\x81\xec") || code_is(vm, at, "\x48\x83\xec"))
            return WHOLE_FRAME;
        pushed += code_is(vm, at, "\x55") ? JVM_WORD : 0;
        at += code_is(vm, at, "\x89\x84\x24") ? STACK_BANG_SIZE : 1;
    }
    return pc - entry < LONGEST ? MIN(pushed, JVM_WORD) : WHOLE_FRAME;
}

/* An epilogue adds to %rsp, pops %rbp, polls for a safepoint, and returns. */
static int32_t pushed_in_epilogue(struct jvm *vm, uint64_t pc)
{
    static const struct {
        const char *start;
        unsigned size;
    } polling[] = {
        {"\x49\x3b\xa7", 7}, {"\x49\x3b\x67", 4}, {"\x0f\x87", 6},  /* cmp n(%r15),%rsp; ja */
        {"\x4d\x8b\x97", 7}, {"\x4d\x8b\x57", 4}, {"\x49\xba", 10}, /* mov ...,%r10 */
        {"\x41\x85\x02", 3}, {"\x85\x05", 6},                       /* test %eax,... */
    };
    if (code_is(vm, pc, "\x5d"))
        return JVM_WORD;
    for (size_t i = 0; i < COUNT_OF(polling); i++)
        pc += code_is(vm, pc, polling[i].start) ? polling[i].size : 0;
    return code_is(vm, pc, "\xc3") ? 0 : WHOLE_FRAME;
}

static void measure_frame(struct jvm *vm, uint64_t entry, struct jvm_site *site)
{
    uint64_t pc = site->key.pc;
    site->pushed = WHOLE_FRAME;
    if (site->key.is_return)
        return;
    int32_t pushed = pc <= entry ? 0 : pushed_in_prologue(vm, entry, pc);
    site->pushed = pushed == WHOLE_FRAME ? pushed_in_epilogue(vm, pc) : pushed;
}

static uint64_t word_above(const struct jvm_interruption *at, uint64_t bytes)
{
    return jvm_stack_word(at->walk, at->frame->sp + bytes, 0);
}

/* The frame pointer is still, or again, the caller's. */
static bool propose_return_at(const struct jvm_interruption *at, uint64_t bytes)
{
    return jvm_propose(at, word_above(at, bytes), at->frame->sp + bytes + JVM_WORD, at->frame->fp);
}

static bool propose_whole_frame(const struct jvm_interruption *at, uint64_t extra)
{
    const struct jvm_frame *frame = at->frame;
    uint64_t size = frame->site->frame_size;
    return size && jvm_propose_link_at(at, frame->sp + extra + size - 2 * (uint64_t)JVM_WORD);
}

/* On the way into the interpreter, %r13 has the caller's stack pointer, and the return address goes
 * through %rax while room is made below it. */
static bool propose_interpreter_entry(const struct jvm_interruption *at)
{
    return jvm_propose(at, word_above(at, 0), at->registers[R13], at->frame->fp) ||
           jvm_propose(at, at->registers[RAX], at->registers[R13], at->frame->fp);
}

static bool from_compiled(const struct jvm_interruption *at)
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

static bool from_stub(const struct jvm_interruption *at)
{
    enum { LARGEST_FRAME = 4096, LARGEST_ARGUMENTS = 2048 };
    const struct jvm_frame *frame = at->frame;
    return propose_return_at(at, 0) || propose_return_at(at, JVM_WORD) ||
           propose_whole_frame(at, 0) ||
           (at->registers[R13] - frame->sp < LARGEST_ARGUMENTS && propose_interpreter_entry(at)) ||
           jvm_frame_search(at->walk, frame->sp, frame->fp, at->caller) ||
           (frame->fp - frame->sp < LARGEST_FRAME && jvm_propose_link_at(at, frame->fp));
}

static bool from_method_entry(const struct jvm_interruption *at)
{
    enum { FRAME_POINTER_IS_SET = 4 };
    struct jvm_frame *frame = at->frame;
    bool is_linked = frame->pc >= frame->site->frame_start + FRAME_POINTER_IS_SET;
    bool has_method = is_linked && frame->sp <= frame->fp + (uint64_t)(SLOT_METHOD * JVM_WORD);
    frame->method = jvm_method_at(&at->walk->code->methods,
                                  has_method ? jvm_stack_word(at->walk, frame->fp, SLOT_METHOD)
                                             : at->registers[RBX]);
    frame->index = 0;
    if (!is_linked)
        return propose_interpreter_entry(at);
    return jvm_propose(at, jvm_stack_word(at->walk, frame->fp, SLOT_RETURN),
                       frame->sp < frame->fp ? jvm_stack_word(at->walk, frame->fp, SLOT_SENDER_SP)
                                             : at->registers[R13],
                       jvm_stack_word(at->walk, frame->fp, 0));
}

static bool from_interpreter(const struct jvm_interruption *at)
{
    enum { POP_R13 = 0x5d41 };
    struct jvm_walk *walk = at->walk;
    struct jvm_frame *frame = at->frame;
    const struct jvm_site *site = frame->site;
    if (site->frame_start)
        return from_method_entry(at);
    /* A method that has left its frame returns through %r13, to the stack pointer in %rbx. */
    if (jvm_u16(walk->vm, frame->pc) == POP_R13 &&
        jvm_propose(at, word_above(at, 0), at->registers[RBX], frame->fp))
        return true;
    if (jvm_code_heap_at(walk->vm, at->registers[R13]) &&
        jvm_propose(at, at->registers[R13], at->registers[RBX], frame->fp))
        return true;
    return jvm_leave_interpreted(at, at->registers[R13]);
}

const struct jvm_machine jvm_x86_64 = {
    .machine = MACHINE_X86_64,
    .oldest_version = 8,
    .instruction_alignment = 1,
    .bytecode_slot = -8,
    .locals_slot = -7,
    .call_wrapper_slot = -6,
    .follows_call = follows_call,
    .is_poll = is_poll,
    .find_frame_start = find_frame_start,
    .measure_frame = measure_frame,
    .from_interpreter = from_interpreter,
    .from_compiled = from_compiled,
    .from_stub = from_stub,
};
