#include "sampler/inspect/runtime/jvm/stack.h"

#include "base/clock.h"
#include "sampler/inspect/runtime/jvm/frozen.h"
#include "sampler/inspect/runtime/jvm/machine.h"
#include "sampler/unwind/unwind.h"

/* Even the code of a class that stays may be replaced while a sample waits for this long. */
#define LONG_DELAY (250 * NS_PER_MS)

enum { NATIVE_RUN_LIMIT = 96 };

struct weave {
    struct jvm_walk walk;
    struct jvm_stack_reader *reader;
    const struct runtime_host *host;
    const struct machine_info *machine;
    struct runtime_stack *out;
    uint64_t thread;
    size_t depth; /* in frames of the machine */
    bool has_java;
};

void jvm_stack_reader_deinit(struct jvm_stack_reader *reader)
{
    jvm_code_deinit(&reader->code);
    if (reader->unwinder)
        unwinder_destroy(reader->unwinder);
}

static size_t count_native(const struct jvm *vm, const struct call_stack *stack, size_t count)
{
    while (count < stack->frame_count && !jvm_code_heap_at(vm, stack->frames[count].address))
        count++;
    return count;
}

/* With a link register, the JVM's own code calls generated stubs for its atomic operations. */
size_t jvm_count_native(const struct jvm *vm, const struct runtime_sample *sample)
{
    unsigned link = arch_of(vm->machine->machine)->link_register;
    const struct registers *registers = &sample->snapshot->registers;
    bool is_called_by_jvm = link && registers_has(registers, link) &&
                            jvm_range_has(vm->symbols.code, registers->value[link]);
    return count_native(vm, &sample->native, is_called_by_jvm && sample->native.frame_count);
}

static void add_native(struct weave *weave, struct stack_frame frame)
{
    ARRAY_PUSH(&weave->out->frames, frame);
    weave->depth++;
}

static void add_label(struct weave *weave, const char *label)
{
    const struct runtime_frame_record record = {.function = label, .library = true};
    ARRAY_PUSH(&weave->out->frames, runtime_frame(weave->host, &record));
}

/* The thread has run on since its sample, and what is at an address now may be something else. */
static bool may_have_changed(const struct jvm_methods *methods, const struct jvm_frame *frame)
{
    const struct jvm_site *site = frame->site;
    bool collected = jvm_may_have_collected(methods);
    if (frame->method)
        return collected && frame->method->can_be_unloaded &&
               jvm_is_late(methods, frame->method->first_read);
    bool is_old = methods->now - methods->sample_time > LONG_DELAY;
    return site->kind == CODE_COMPILED && jvm_is_late(methods, site->first_read) &&
           (site->has_replaced ||
            (collected && (methods->has_unloadable || (is_old && !site->key.is_return))));
}

static void add_generated(struct weave *weave, const struct jvm_frame *frame, uint32_t flags)
{
    const struct jvm_site *site = frame->site;
    struct frame_array *frames = &weave->out->frames;
    size_t before = frames->count;
    if (site->kind == CODE_RETURN_BARRIER) {
        if (!weave->walk.may_read_live_stack ||
            !jvm_append_frozen_frames(&weave->walk, weave->reader->heap, weave->thread, frames))
            add_label(weave, "[frames on the heap]");
    } else if (!weave->walk.may_read_live_stack &&
               may_have_changed(&weave->reader->code.methods, frame)) {
        add_label(weave, "[code that may have changed]");
    } else {
        jvm_frame_append(&weave->walk, frame, frames);
    }
    weave->has_java |= frames->count > before;
    add_native(weave, (struct stack_frame){frame->pc, flags | FRAME_HIDDEN});
}

static enum stack_end why_lost(const struct weave *weave)
{
    return !weave->walk.lacked_stack         ? STACK_END_NO_RULES
           : weave->walk.may_read_live_stack ? STACK_END_UNREADABLE
                                             : STACK_END_COPY_CUT;
}

static bool is_full(const struct weave *weave)
{
    return weave->depth >= weave->host->settings->sampling.max_frames;
}

/* Leaves `frame` at the entry, if the result is STACK_WHOLE. */
static enum stack_end add_java_run(struct weave *weave, struct jvm_frame *frame)
{
    for (struct jvm_frame caller;; *frame = caller) {
        if (is_full(weave))
            return STACK_END_MAX_FRAMES;
        add_generated(weave, frame, 0);
        if (jvm_frame_is_entry(frame))
            return STACK_WHOLE;
        weave->walk.lacked_stack = false;
        if (!jvm_frame_step(&weave->walk, frame, &caller))
            return why_lost(weave);
    }
}

/* The native frames that called Java code. The JVM's own are hidden: they are the same each time.
 */
static enum stack_end add_callers_of_entry(struct weave *weave, uint64_t link)
{
    struct jvm_walk *walk = &weave->walk;
    struct snapshot snapshot = *walk->snapshot;
    uint64_t pc = jvm_unsigned(walk->vm, jvm_stack_word(walk, link, SLOT_RETURN));
    unsigned into_call = walk->vm->machine->instruction_alignment;
    snapshot.syscall = NO_SYSCALL;
    snapshot.is_planned = false;
    snapshot.registers.known = 0;
    registers_set(&snapshot.registers, weave->machine->pc, pc - into_call);
    registers_set(&snapshot.registers, weave->machine->sp, link + 2 * (uint64_t)JVM_WORD);
    registers_set(&snapshot.registers, weave->machine->fp, jvm_stack_word(walk, link, 0));
    if (!pc)
        return why_lost(weave);
    if (!weave->reader->unwinder)
        weave->reader->unwinder = unwinder_create(UNWINDER_CFI, NATIVE_RUN_LIMIT);
    struct unwind_result result;
    unwind(weave->reader->unwinder, weave->host->space, &snapshot, walk->may_read_live_stack,
           &result);
    size_t count = count_native(walk->vm, &result.stack, 0);
    for (size_t i = 0; i < count; i++) {
        struct stack_frame frame = result.stack.frames[i];
        frame.address += i == 0 ? into_call : 0;
        frame.flags |= jvm_range_has(walk->vm->symbols.code, frame.address) ? FRAME_HIDDEN : 0;
        add_native(weave, frame);
    }
    return count < result.stack.frame_count ? STACK_WHOLE : result.stack.end;
}

/* Where an entry frame keeps the anchor that the thread had before it. */
static uint64_t anchor_of_entry(struct jvm_walk *walk, const struct jvm_frame *entry)
{
    const struct jvm_layout *layout = &walk->vm->layout;
    if (entry->site->kind == CODE_CALL_STUB)
        return jvm_stack_word(walk, entry->fp, walk->vm->machine->call_wrapper_slot) +
               layout->call_wrapper_anchor;
    if (!jvm_has(layout->upcall_anchor))
        return 0;
    return entry->sp + jvm_u32(walk->vm, entry->site->blob + layout->upcall_frame_data) +
           layout->upcall_anchor;
}

static enum stack_end add_runs(struct weave *weave, struct jvm_frame frame)
{
    struct jvm_walk *walk = &weave->walk;
    const struct jvm_layout *layout = &walk->vm->layout;
    for (;;) {
        enum stack_end end = add_java_run(weave, &frame);
        if (end != STACK_WHOLE)
            return end;
        end = add_callers_of_entry(weave, frame.fp);
        walk->lacked_stack = false;
        uint64_t anchor = anchor_of_entry(walk, &frame);
        uint64_t sp = jvm_stack_word(walk, anchor + layout->anchor_sp, 0);
        if (!sp)
            return walk->lacked_stack ? why_lost(weave) : end;
        if (end != STACK_WHOLE)
            add_label(weave, "[native frames]");
        if (sp <= frame.sp ||
            !jvm_frame_from_anchor(walk, sp, jvm_stack_word(walk, anchor + layout->anchor_pc, 0),
                                   jvm_stack_word(walk, anchor + layout->anchor_fp, 0), &frame))
            return why_lost(weave);
    }
}

static bool read_thread_anchor(struct jvm_walk *walk, uint64_t thread, struct jvm_frame *frame)
{
    struct jvm *vm = walk->vm;
    uint64_t anchor = thread + vm->layout.thread_anchor;
    return jvm_frame_from_anchor(walk, jvm_word(vm, anchor + vm->layout.anchor_sp),
                                 jvm_word(vm, anchor + vm->layout.anchor_pc),
                                 jvm_word(vm, anchor + vm->layout.anchor_fp), frame);
}

static uint64_t register_or_zero(const struct registers *registers, unsigned number)
{
    return registers_has(registers, number) ? registers->value[number] : 0;
}

/* The frame that native code returns to. A stub may have moved the stack pointer for the call. */
static bool frame_from_unwinder(struct weave *weave, const struct registers *registers,
                                struct jvm_frame *frame)
{
    uint64_t pc = register_or_zero(registers, weave->machine->pc);
    uint64_t sp = register_or_zero(registers, weave->machine->sp);
    uint64_t fp = register_or_zero(registers, weave->machine->fp);
    *frame = (struct jvm_frame){.pc = pc, .sp = sp, .fp = fp};
    if (jvm_frame_is_sound(&weave->walk, frame))
        return true;
    return frame->site->kind == CODE_STUB && jvm_frame_search(&weave->walk, sp, fp, frame);
}

/* The unwinder may have gone astray where it should have met Java code. */
static size_t count_below(const struct weave *weave, const struct runtime_sample *sample,
                          size_t count, uint64_t sp)
{
    while (count > 1 && register_or_zero(&sample->registers[count - 1], weave->machine->sp) >= sp)
        count--;
    return count;
}

static bool read_stack(struct jvm_stack_reader *reader, const struct runtime_sample *sample,
                       uint64_t thread, bool stays_put, struct runtime_stack *out)
{
    struct jvm *vm = reader->code.methods.vm;
    struct weave weave = {.walk = {vm, &reader->code, sample->snapshot, stays_put, false},
                          .reader = reader,
                          .host = reader->code.methods.host,
                          .machine = machine_info(vm->machine->machine),
                          .out = out,
                          .thread = thread};
    const struct call_stack *native = &sample->native;
    size_t count = jvm_count_native(vm, sample);
    bool meets_code = count < native->frame_count;
    bool is_interrupted = meets_code && (!count || native->frames[count].flags & FRAME_INTERRUPTED);
    out->frames.count = 0;
    if (!native->frame_count)
        return false;

    struct jvm_frame innermost, frame;
    bool found = !is_interrupted && stays_put && read_thread_anchor(&weave.walk, thread, &frame);
    bool has_innermost =
        !found && (is_interrupted || (meets_code && vm->machine->has_rules_for_returns));
    if (found) {
        count = count_below(&weave, sample, count, frame.sp);
    } else if (has_innermost) {
        found = jvm_frame_interrupted(&weave.walk, &sample->registers[count], !is_interrupted,
                                      &innermost, &frame);
    } else {
        found = meets_code && frame_from_unwinder(&weave, &sample->registers[count], &frame);
    }
    if (!found && !meets_code)
        return false;

    for (size_t i = 0; i < count; i++)
        add_native(&weave, native->frames[i]);
    if (has_innermost)
        add_generated(&weave, &innermost, count && is_interrupted ? FRAME_INTERRUPTED : 0);
    else if (!meets_code && native->end != STACK_WHOLE)
        add_label(&weave, "[native frames]");
    out->end = found ? add_runs(&weave, frame) : why_lost(&weave);
    /* With no Java frame to stand for it, generated code shows as itself. */
    if (!weave.has_java && is_interrupted)
        out->frames.items[count].flags &= ~(uint32_t)FRAME_HIDDEN;
    return weave.has_java;
}

/* Any time may pass during a reading. After one that a collection interrupts, the next knows that
 * the sample is older than that collection. */
bool jvm_stack_read(struct jvm_stack_reader *reader, const struct runtime_sample *sample,
                    uint64_t thread, bool stays_put, struct runtime_stack *out)
{
    for (bool is_second = false;; is_second = true) {
        jvm_code_begin(&reader->code, sample->snapshot->time - sample->snapshot->age);
        bool has_java = read_stack(reader, sample, thread, stays_put, out);
        if (jvm_code_end(&reader->code) || stays_put || is_second)
            return has_java;
    }
}
