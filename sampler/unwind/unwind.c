#include "sampler/unwind/unwind.h"

#include "sampler/unwind/step.h"

/* What one walk found. */
struct trace {
    ARRAY(struct stack_frame) frames;
    ARRAY(struct region *) regions;    /* by frame */
    ARRAY(struct registers) registers; /* the same, on request */
    enum stack_end end;
    struct stack_use use;
    struct stack_pieces pieces;
    size_t first_contested; /* SIZE_MAX for none */
    unsigned doubts;        /* signs, from that frame on, that it met the wrong code */
};

struct unwinder {
    step_function *step;
    size_t max_frames;
    bool keeps_registers;
    struct call_filter call_filter;
    uint64_t walk_count;
    struct trace traces[3]; /* with the present code, with the former, and past a cut */
    uint8_t live_block[LIVE_BLOCK_SIZE];
};

struct unwinder *unwinder_create(enum unwinder_kind kind, size_t max_frames)
{
    struct unwinder *unwinder = mem_zalloc(1, sizeof *unwinder);
    unwinder->step = kind == UNWINDER_FP          ? step_with_frame_pointer
                     : kind == UNWINDER_LIBUNWIND ? step_with_libunwind
                                                  : step_with_cfi;
    unwinder->max_frames = max_frames;
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    for (size_t i = 0; i < COUNT_OF(unwinder->traces); i++) {
        ARRAY_DEINIT(&unwinder->traces[i].frames);
        ARRAY_DEINIT(&unwinder->traces[i].regions);
        ARRAY_DEINIT(&unwinder->traces[i].registers);
    }
    free(unwinder);
}

void unwinder_keep_registers(struct unwinder *unwinder, bool keeps)
{
    unwinder->keeps_registers = keeps;
}

void unwinder_filter_calls(struct unwinder *unwinder, struct call_filter filter)
{
    unwinder->call_filter = filter;
}

static void add_frame(struct trace *trace, const struct walk *walk, const struct walk_frame *frame,
                      bool is_planted)
{
    bool made_no_call =
        !frame->is_return || is_planted || (walk_rule(frame)->flags & RULE_IS_TRAMPOLINE);
    uint32_t flags = (trace->frames.count && made_no_call ? FRAME_INTERRUPTED : 0) |
                     (frame->is_guess ? FRAME_GUESSED : 0);
    if (frame->is_contested && trace->first_contested == SIZE_MAX)
        trace->first_contested = trace->frames.count;
    ARRAY_PUSH(&trace->frames, (struct stack_frame){frame_pc(walk, frame), flags});
    ARRAY_PUSH(&trace->regions, frame->region);
    stack_pieces_add_frame(&trace->pieces, frame_sp(walk, frame));
}

static void drop_frames_from(struct trace *trace, size_t count, enum stack_end why)
{
    trace->frames.count = trace->regions.count = count;
    trace->end = why;
}

/* A stack can turn back any number of times, as its pieces can lie anywhere. A loop turns back to
 * the same place, which Brent's method finds with one place remembered. */
struct turns {
    uint64_t count, remembered_sp;
};

static bool turn_closes_loop(struct turns *turns, uint64_t sp)
{
    if (turns->count++ && sp == turns->remembered_sp)
        return true;
    if (!(turns->count & (turns->count - 1)))
        turns->remembered_sp = sp;
    return false;
}

static enum stack_end climb(const struct unwinder *unwinder, struct walk *walk, struct trace *trace)
{
    struct walk_frame frames[2] = {{.registers = walk->snapshot->registers}};
    struct walk_frame *callee = &frames[0], *caller = &frames[1];
    walk_locate(walk, callee, true);
    walk->innermost = callee->region;
    for (struct turns turns = {0};;) {
        if (trace->frames.count == unwinder->max_frames)
            return STACK_END_MAX_FRAMES;
        bool lacks_call = callee->is_return && !walk_can_return_to(walk, callee);
        bool is_planted = lacks_call && callee->table && !callee->follows_guess &&
                          rule_table_is_planted(callee->table, callee->address);
        add_frame(trace, walk, callee, is_planted);
        if (unwinder->keeps_registers)
            ARRAY_PUSH(&trace->registers, callee->registers);
        trace->doubts += trace->first_contested != SIZE_MAX && (lacks_call || callee->is_guess);
        enum stack_end end = is_planted ? STACK_WHOLE : unwinder->step(walk, callee, caller);
        if (end != STACK_GOES_ON)
            return end;
        uint64_t sp = frame_sp(walk, caller);
        if (sp <= frame_sp(walk, callee) && turn_closes_loop(&turns, sp))
            return STACK_END_CORRUPT;
        struct walk_frame *spare = callee;
        callee = caller;
        caller = spare;
    }
}

static void trace_stack(const struct unwinder *unwinder, struct walk *walk, struct trace *trace)
{
    trace->frames.count = trace->regions.count = trace->registers.count = trace->pieces.count = 0;
    trace->first_contested = SIZE_MAX;
    trace->doubts = 0;
    walk->use = (struct stack_use){0};
    trace->end = climb(unwinder, walk, trace);
    trace->use = walk->use;
    trace->doubts += trace->end != STACK_WHOLE && trace->end != STACK_END_MAX_FRAMES;
    /* Unless it led on, an address that is in no code may be any of the target's data. */
    size_t count = trace->frames.count;
    if (count > 1 && !trace->regions.items[count - 1])
        drop_frames_from(trace, count - 1, trace->end);
}

/* Whether the snapshot is so much nearer to the look after it than to the one before, that the
 * change between the two hardly fell after it. */
static bool changed_before_snapshot(const struct walk *walk, const struct stack_frame *frame)
{
    enum { ODDS = 10 };
    struct code_lookup code = space_find_code(walk->space, frame->address, false);
    int64_t time = walk->snapshot->time - walk->snapshot->age;
    return !code.present || !code.former || code.present->module == code.former->module ||
           (code.present->first_seen - time) * ODDS <= time - code.former->last_seen;
}

/* A library came or went between the last look and now. Only a stack that unwinds without fault
 * shows which code it was, and if both do, the present code is a guess. */
static struct trace *settle_contest(struct unwinder *unwinder, struct walk *walk)
{
    struct trace *present = &unwinder->traces[0], *former = &unwinder->traces[1];
    size_t index = present->first_contested;
    if (index >= present->frames.count ||
        (!present->doubts && changed_before_snapshot(walk, &present->frames.items[index])))
        return present;
    walk->prefers_former = true;
    trace_stack(unwinder, walk, former);
    if (present->doubts && !former->doubts)
        return former;
    if (present->doubts)
        drop_frames_from(present, index, STACK_END_NO_MAPPING);
    else if (!former->doubts)
        present->frames.items[index].flags |= FRAME_GUESSED;
    return present;
}

static void announce(struct space *space, const struct trace *trace)
{
    for (size_t i = 0; i < trace->frames.count; i++) {
        struct region *region = trace->regions.items[i];
        if (!region)
            space_disown_address(space, trace->frames.items[i].address);
        else if (!region->sent || !region->sampled)
            space_use_region(space, region);
    }
}

/* The thread has run on, so its memory gives no frames for this sample. But outer frames seldom
 * change, and so it shows at once all that the next copy needs. */
static struct stack_pieces find_pieces_past_cut(struct unwinder *unwinder, struct walk walk)
{
    walk.may_read_live_stack = true;
    trace_stack(unwinder, &walk, &unwinder->traces[2]);
    return unwinder->traces[2].pieces;
}

void unwind(struct unwinder *unwinder, struct space *space, const struct snapshot *snapshot,
            bool may_read_live_stack, struct unwind_result *result)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    space_begin_sample(space, snapshot->time - snapshot->age);
    if (!machine->register_count || !registers_has(&snapshot->registers, machine->pc) ||
        !registers_has(&snapshot->registers, machine->sp)) {
        enum stack_end why = snapshot->why_empty;
        *result = (struct unwind_result){.stack.end = why ? why : STACK_END_NO_REGISTER};
        return;
    }
    const struct target *process = space_process(space);
    struct walk walk = {.number = ++unwinder->walk_count,
                        .space = space,
                        .snapshot = snapshot,
                        .machine = machine,
                        .arch = arch_of(snapshot->machine),
                        .word_mask = machine->word_size == 4 ? UINT32_MAX : UINT64_MAX,
                        .signature_bits = process && process->signature_bits
                                              ? process->signature_bits
                                              : arch_signature_bits_on_host(snapshot->machine),
                        .call_filter = &unwinder->call_filter,
                        .may_read_live_stack = may_read_live_stack,
                        .live.bytes = unwinder->live_block};
    trace_stack(unwinder, &walk, &unwinder->traces[0]);
    const struct trace *trace = settle_contest(unwinder, &walk);
    announce(space, trace);
    bool can_copy_more = trace->end == STACK_END_COPY_CUT && snapshot->is_planned;
    *result = (struct unwind_result){
        .stack = {trace->frames.items, trace->frames.count, trace->end},
        .registers = unwinder->keeps_registers ? trace->registers.items : NULL,
        .stack_reach = trace->use.reach,
        .missing_address = trace->use.missing_address,
        .pieces = can_copy_more ? find_pieces_past_cut(unwinder, walk) : trace->pieces,
        .read_live_stack = walk.read_live_stack,
        .wants_frame_chain = trace->use.met_switch,
        .wants_listings = space_wants_listings(space),
        .wants_registers = snapshot->blocked && trace->use.lacked_register &&
                           !registers_has(&snapshot->registers, machine->fp)};
}
