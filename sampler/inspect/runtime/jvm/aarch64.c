/* HotSpot's generated code on aarch64. A return address in the link register may be stale, and so
 * may one on the stack, and either would pass for a caller. So nothing is tried in turn: the
 * instructions before the pc say where it is, or the caller stays unknown. */
#include "sampler/arch/aarch64.h"
#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

/* The interpreter's registers. */
enum { METHOD = 12, OPERANDS = 20, BYTECODE = 22 };
enum { RECORD_SIZE = 2 * JVM_WORD, RUN_LIMIT = 256, EXIT_SIZE = 8 * A64_SIZE };

#define POP_RECORD UINT32_C(0xa8c17bfd)       /* ldp x29, x30, [sp], #16 */
#define LINK_INTERPRETED UINT32_C(0x910143fd) /* add x29, sp, #80 */

static bool is_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000;
}

/* b, br, ret, or no instruction. */
static bool ends_run(uint32_t word)
{
    return (word & 0xfc000000) == 0x14000000 || (word & 0xffbffc1f) == 0xd61f0000 || !word;
}

/* The start of the straight code that leads to the pc, but not before `floor`. */
static uint64_t run_start(struct jvm *vm, uint64_t floor, uint64_t pc)
{
    floor = MAX(floor, pc - (uint64_t)RUN_LIMIT * A64_SIZE);
    while (pc > floor && !ends_run(jvm_u32(vm, pc - A64_SIZE)))
        pc -= A64_SIZE;
    return pc;
}

static bool follows_call(struct jvm *vm, uint64_t pc)
{
    return is_call(jvm_u32(vm, pc - A64_SIZE));
}

/* ldr wzr, [xN] */
static bool is_poll(const uint8_t *code, const struct instruction *instruction)
{
    (void)instruction;
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return (word & 0xfffffc1f) == 0xb940001f;
}

/* Each is a distance below the caller's stack pointer. */
struct shape {
    int64_t sp, fp;
    int64_t record;    /* of the frame pointer and the return address; 0 while they are not saved */
    int64_t lone_link; /* of the return address, where it is saved without the frame pointer */
    bool lost_sp, lost_link;
};

static void move_pair(struct shape *shape, uint32_t word)
{
    bool is_vector = a64_bits(word, 26, 1), loads = a64_bits(word, 22, 1);
    unsigned size = word >> 30, mode = a64_bits(word, 23, 2);
    int64_t offset = a64_signed_bits(word, 15, 7) * (4 << (is_vector ? size : size >> 1));
    bool is_record =
        !is_vector && a64_destination(word) == A64_FP && a64_bits(word, 10, 5) == A64_LR;
    int64_t place = shape->sp - (mode == 1 ? 0 : offset);
    if (is_record && !loads && !shape->record) {
        shape->record = place;
    } else if (is_record && loads && !shape->lost_sp && place == shape->record) {
        shape->record = 0;
        shape->lost_link = false;
    } else if (!is_vector && a64_destination(word) == A64_LR && !loads && !shape->lost_link) {
        shape->lone_link = place;
    } else if (!is_vector && a64_destination(word) == A64_LR && loads) {
        shape->lost_link = place != shape->lone_link;
    }
    shape->sp -= mode & 1 ? offset : 0;
}

static void add_constant(struct shape *shape, uint32_t word)
{
    int64_t amount = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
    unsigned source = a64_source(word), destination = a64_destination(word);
    amount = a64_bits(word, 30, 1) ? -amount : amount;
    if (destination == A64_FP) {
        shape->fp = source == A64_SP && !shape->lost_sp ? shape->sp - amount : 0;
    } else if (destination == A64_SP && source == A64_SP) {
        shape->sp -= amount;
    } else if (destination == A64_SP) {
        shape->lost_sp = source != A64_FP || !shape->fp;
        shape->sp = shape->fp - amount;
    }
}

static void execute(struct shape *shape, uint32_t word)
{
    bool is_on_stack = a64_source(word) == A64_SP;
    bool computes = (word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000;
    bool moves_vectors = (word & 0xbe800000) == 0x0c800000;
    if ((word & 0xbf800000) == 0x91000000)
        add_constant(shape, word);
    else if (is_on_stack && (word & 0x3a000000) == 0x28000000)
        move_pair(shape, word);
    else if (is_on_stack && (word & 0x3b200400) == 0x38000400) /* a push or pop of one register */
        shape->sp -= a64_signed_bits(word, 12, 9);
    else if ((computes && a64_destination(word) == A64_SP) || (moves_vectors && is_on_stack))
        shape->lost_sp = true;
    else if (is_call(word))
        shape->lost_link = true;
}

/* A method that has taken down its frame, and finds a safepoint pending, notes where it polled. */
static bool is_poll_at_return(struct jvm *vm, uint64_t run)
{
    const uint32_t compare_sp = 0xeb2863ff;
    uint32_t word = jvm_u32(vm, run);
    uint64_t poll = run + (uint64_t)(a64_signed_bits(word, 5, 19) * A64_SIZE);
    return (word & 0xff00001f) == 0x10000008 /* adr x8 */ &&
           jvm_u32(vm, poll + A64_SIZE) == compare_sp;
}

static struct shape shape_of_method(struct jvm *vm, uint64_t entry, uint64_t pc, int64_t size)
{
    enum { LONGEST_PROLOGUE = 64 * A64_SIZE };
    struct shape shape = {0};
    uint64_t body = entry;
    for (; size && !(shape.record && (shape.sp >= size || shape.lost_sp)); body += A64_SIZE) {
        if (body >= pc)
            return shape;
        if (body - entry == LONGEST_PROLOGUE)
            return (struct shape){.lost_sp = true};
        execute(&shape, jvm_u32(vm, body));
    }
    uint64_t run = run_start(vm, body, pc);
    if (!size || is_poll_at_return(vm, run))
        return (struct shape){0};
    shape = (struct shape){size, RECORD_SIZE, .record = RECORD_SIZE};
    for (uint64_t at = run; at < pc; at += A64_SIZE) {
        execute(&shape, jvm_u32(vm, at));
        /* That was the pop of a push which came before this run. */
        if (shape.record && shape.sp < size && jvm_u32(vm, at + A64_SIZE) != POP_RECORD)
            shape.sp = size;
    }
    return shape;
}

static void measure_frame(struct jvm *vm, uint64_t entry, struct jvm_site *site)
{
    struct shape shape = shape_of_method(vm, entry, site->key.pc, site->frame_size);
    int64_t pushed = shape.record ? shape.sp - shape.record + JVM_WORD : shape.sp;
    site->link_is_live = !shape.record;
    bool is_lost = shape.lost_sp || (site->link_is_live && shape.lost_link);
    site->pushed = is_lost || pushed < 0 || pushed > INT32_MAX ? UNKNOWN_FRAME : (int32_t)pushed;
}

static bool from_compiled(const struct jvm_interruption *at)
{
    const struct jvm_frame *frame = at->frame;
    uint64_t above = frame->sp + (uint64_t)frame->site->pushed;
    if (frame->site->pushed == UNKNOWN_FRAME)
        return false;
    return frame->site->link_is_live ? jvm_propose(at, at->registers[A64_LR], above, frame->fp)
                                     : jvm_propose_link_at(at, above - JVM_WORD);
}

/* 0 if it is not to be had. */
static uint64_t evaluate(const struct jvm_interruption *at, const struct value_rule *rule)
{
    uint64_t base = at->registers[rule->base], value = base + (uint64_t)(int64_t)rule->offset;
    return !base ? 0 : rule->is_in_memory ? jvm_stack_word(at->walk, value, 0) : value;
}

static bool follow_to_return(const struct jvm_interruption *at, struct rule *rule)
{
    enum { REACH = 2048 };
    struct jvm *vm = at->walk->vm;
    const struct jvm_site *site = at->frame->site;
    uint8_t bytes[2 * REACH];
    uint64_t pc = at->frame->pc, start = MAX(site->blob, pc - REACH);
    uint64_t end = MIN(site->blob + jvm_u32(vm, site->blob + vm->layout.blob_size), pc + REACH);
    const struct code_view code = {MACHINE_AARCH64, bytes, end - start, start};
    return end > pc && jvm_memory_read(&vm->memory, start, bytes, code.size) &&
           aarch64_infer_rule(jvm_code_decoder(at->walk->code), &code, pc, site->key.is_return,
                              rule);
}

/* A stub that never returns passes a call or an exception on, and is short and straight. */
static bool from_stub(const struct jvm_interruption *at)
{
    struct jvm *vm = at->walk->vm;
    const struct jvm_frame *frame = at->frame;
    struct rule rule;
    if (follow_to_return(at, &rule))
        return jvm_propose(at, evaluate(at, &rule.saved[0]), evaluate(at, &rule.cfa),
                           rule.saved_count > 1 ? evaluate(at, &rule.saved[1]) : 0);
    if (frame->site->frame_size && frame->fp == frame->sp + frame->site->frame_size - RECORD_SIZE)
        return jvm_propose_link_at(at, frame->fp);

    struct shape shape = {0};
    for (uint64_t pc = run_start(vm, frame->site->blob, frame->pc); pc < frame->pc; pc += A64_SIZE)
        execute(&shape, jvm_u32(vm, pc));
    uint64_t top = frame->sp + (shape.lost_sp ? 0 : (uint64_t)shape.sp);
    if (shape.record && shape.record == shape.fp)
        return jvm_propose_link_at(at, frame->fp);
    if (shape.record)
        return !shape.lost_sp && jvm_propose_link_at(at, top - (uint64_t)shape.record);
    if (shape.lost_link)
        return shape.lone_link && !shape.lost_sp &&
               jvm_propose(at, jvm_stack_word(at->walk, top - (uint64_t)shape.lone_link, 0), top,
                           frame->fp);
    /* Only a compiled frame is found by its stack pointer. */
    return !frame->site->key.is_return && jvm_propose(at, at->registers[A64_LR], top, frame->fp) &&
           at->caller->site->blob != frame->site->blob &&
           (!shape.lost_sp || at->caller->site->kind != CODE_COMPILED);
}

/* stp xzr, xN, [sp, #64]. The register differs by version. */
static bool saves_sender_sp(uint32_t word)
{
    return (word & 0xffff83ff) == 0xa90403ff;
}

/* Just after the caller's stack pointer is saved, which follows the setting of the frame pointer.
 */
static uint64_t find_frame_start(struct jvm *vm, struct jvm_range codelet)
{
    for (uint64_t at = codelet.start; at < codelet.end; at += A64_SIZE) {
        if (saves_sender_sp(jvm_u32(vm, at)))
            return at + A64_SIZE;
    }
    return 0;
}

/* The last such instruction in the run that leads to the pc, or at the pc itself; 0 for none. */
static uint64_t find_in_run(struct jvm *vm, uint64_t pc, uint32_t word)
{
    enum { REACH = 24 * A64_SIZE };
    for (uint64_t at = pc, start = run_start(vm, pc - REACH, pc); at >= start; at -= A64_SIZE) {
        if (jvm_u32(vm, at) == word)
            return at;
    }
    return 0;
}

static bool from_method_entry(const struct jvm_interruption *at)
{
    struct jvm_frame *frame = at->frame;
    struct jvm *vm = at->walk->vm;
    uint32_t save = jvm_u32(vm, frame->site->frame_start - A64_SIZE);
    uint64_t sender_sp = saves_sender_sp(save) ? at->registers[a64_bits(save, 10, 5)] : 0;
    uint64_t link = find_in_run(vm, frame->pc, LINK_INTERPRETED);
    frame->method = jvm_method_at(&at->walk->code->methods, at->registers[METHOD]);
    return jvm_propose(at, at->registers[A64_LR], MAX(sender_sp, frame->sp),
                       link && link < frame->pc ? jvm_stack_word(at->walk, frame->fp, 0)
                                                : frame->fp);
}

/* A method that leaves pops its record, and then takes its caller's stack pointer from x20. */
static uint64_t find_exit(struct jvm *vm, uint64_t pc)
{
    const uint32_t align_sp = 0x927cee9f, move_sp = 0x9100029f;
    uint64_t pop = find_in_run(vm, pc, POP_RECORD);
    for (uint64_t at = pop; pop && at < pop + EXIT_SIZE; at += A64_SIZE) {
        if (jvm_u32(vm, at) == align_sp || jvm_u32(vm, at) == move_sp)
            return pop;
    }
    return 0;
}

static bool from_method_exit(const struct jvm_interruption *at, uint64_t pop)
{
    const struct jvm_frame *frame = at->frame;
    const uint32_t set_operands = 0xaa0003f4; /* mov x20, xN, which version 25 leaves until now */
    unsigned source = OPERANDS;
    for (uint64_t pc = frame->pc; pc < pop + EXIT_SIZE; pc += A64_SIZE) {
        uint32_t word = jvm_u32(at->walk->vm, pc);
        if (ends_run(word))
            break;
        source = (word & 0xffe0ffff) == set_operands ? a64_bits(word, 16, 5) : source;
    }
    uint64_t sp = MAX(at->registers[source] & ~(uint64_t)(RECORD_SIZE - 1), frame->sp);
    if (pop == frame->pc)
        return jvm_propose(at, jvm_stack_word(at->walk, frame->sp, SLOT_RETURN), sp,
                           jvm_stack_word(at->walk, frame->sp, 0));
    /* An exception calls the JVM on its way out. */
    for (uint64_t pc = pop; pc < frame->pc; pc += A64_SIZE) {
        if (is_call(jvm_u32(at->walk->vm, pc)))
            return false;
    }
    return jvm_propose(at, at->registers[A64_LR], sp, frame->fp);
}

static bool from_interpreter(const struct jvm_interruption *at)
{
    const struct jvm_frame *frame = at->frame;
    if (frame->pc < frame->site->frame_start)
        return from_method_entry(at);
    uint64_t pop = find_exit(at->walk->vm, frame->pc);
    return pop ? from_method_exit(at, pop) : jvm_leave_interpreted(at, at->registers[BYTECODE]);
}

const struct jvm_machine jvm_aarch64 = {
    .machine = MACHINE_AARCH64,
    .oldest_version = 11,
    .instruction_alignment = A64_SIZE,
    .bytecode_slot = -9,
    .locals_slot = -8,
    .call_wrapper_slot = -8,
    .lends_operand_room = true,
    .has_rules_for_returns = true,
    .z_address_shift = 16,
    .follows_call = follows_call,
    .is_poll = is_poll,
    .find_frame_start = find_frame_start,
    .measure_frame = measure_frame,
    .from_interpreter = from_interpreter,
    .from_compiled = from_compiled,
    .from_stub = from_stub,
};
