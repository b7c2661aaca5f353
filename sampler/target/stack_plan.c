#include "sampler/target/stack_plan.h"

#include "sampler/arch/arch.h"
#include "sampler/target/split_stack.h"

#include <sys/param.h>

enum {
    /* A blocked thread's unwinding can read on from the live stack. */
    BLOCKED_WINDOW = 4 << 10,
    FIRST_WINDOW = 32 << 10,
    OWN_WINDOW = 16 << 10,
    FIRST_OWN_DEPTH = 1 << 20,
    LARGEST_COPY = 16 << 20,
    /* More than this between a stack's end and the anchor is not just thread-local storage. */
    ANCHOR_SLACK = 64 << 10,
    /* The outermost frame's rules may name a few words past it. Past a thread pointer, this
     * also takes in the limit of a split stack. */
    MARGIN = 128,
    /* Frames further apart than this are in different pieces. */
    PIECE_GAP = 64 << 10,
    /* Saved registers lie below a piece's first stack pointer, and a signal's above its last. */
    PIECE_MARGIN = 512,
    PIECE_LIFETIME = 250,
    SWITCH_LIMIT = 4, /* from a signal stack or a split stack to another */
    SEGMENT_LIMIT = LARGEST_COPY / SMALLEST_PAGE,
};

static bool within_below(uint64_t address, uint64_t top, uint64_t depth)
{
    return address < top && top - address <= depth;
}

static uint64_t own_depth(const struct stack_plan *plan)
{
    return plan->own_depth ? plan->own_depth : FIRST_OWN_DEPTH;
}

static bool is_stack_address(uint64_t address)
{
    return address >= SMALLEST_PAGE && address <= UINT64_MAX / 2;
}

static struct stack_piece piece_around(uint64_t address)
{
    return (struct stack_piece){address - PIECE_MARGIN, address + PIECE_MARGIN};
}

void stack_pieces_add_frame(struct stack_pieces *pieces, uint64_t sp)
{
    if (!is_stack_address(sp))
        return;
    struct stack_piece frame = piece_around(sp);
    if (pieces->count && frame.end - pieces->items[pieces->count - 1].end <= PIECE_GAP)
        pieces->items[pieces->count - 1].end = frame.end;
    else if (pieces->count < STACK_PIECE_LIMIT)
        pieces->items[pieces->count++] = frame;
}

static bool overlap(struct stack_piece a, struct stack_piece b)
{
    return a.start < b.end && b.start < a.end;
}

static void age_pieces(struct stack_plan *plan, const struct stack_pieces *used)
{
    for (size_t i = 0; i < STACK_PIECE_LIMIT; i++) {
        if (!plan->outcomes_left[i])
            continue;
        plan->outcomes_left[i]--;
        for (size_t j = 1; j < used->count; j++) {
            if (overlap(plan->pieces[i], used->items[j]))
                plan->outcomes_left[i] = PIECE_LIFETIME;
        }
    }
}

/* It joins a piece that it overlaps, or else replaces the one that has been unused for longest. */
static void remember_piece(struct stack_plan *plan, struct stack_piece piece)
{
    size_t place = 0;
    for (size_t i = 0; i < STACK_PIECE_LIMIT; i++) {
        struct stack_piece known = plan->pieces[i];
        if (plan->outcomes_left[i] && overlap(known, piece)) {
            piece = (struct stack_piece){MIN(known.start, piece.start), MAX(known.end, piece.end)};
            plan->outcomes_left[i] = 0;
        }
        if (plan->outcomes_left[i] < plan->outcomes_left[place])
            place = i;
    }
    plan->pieces[place] = piece;
    plan->outcomes_left[place] = PIECE_LIFETIME;
}

static void learn_from_whole(struct stack_plan *plan, const struct unwind_outcome *outcome)
{
    plan->last_reach = outcome->reach;
    if (within_below(outcome->reach + ANCHOR_SLACK, plan->anchor, own_depth(plan)))
        plan->own_depth = plan->anchor - outcome->reach;
    else if (outcome->pieces.count == 1 &&
             within_below(outcome->reach, plan->anchor, ANCHOR_SLACK) &&
             within_below(outcome->sp, plan->anchor, LARGEST_COPY) &&
             plan->anchor - outcome->sp > FIRST_OWN_DEPTH)
        plan->own_depth = LARGEST_COPY;
}

static void learn_from_cut(struct stack_plan *plan, const struct unwind_outcome *outcome)
{
    const struct stack_pieces *pieces = &outcome->pieces;
    uint64_t missing = outcome->missing_address;
    plan->last_reach = 0;
    for (size_t i = 1; i < pieces->count; i++)
        remember_piece(plan, pieces->items[i]);
    uint64_t first_end = pieces->count ? pieces->items[0].end : 0;
    uint64_t wanted = MAX(4 * (missing - outcome->sp), first_end - outcome->sp);
    if (within_below(outcome->sp, missing, LARGEST_COPY) && missing < first_end + FIRST_OWN_DEPTH)
        plan->window = MAX(plan->window, MIN(wanted, LARGEST_COPY));
    else if (is_stack_address(missing))
        remember_piece(plan, piece_around(missing));
}

void stack_plan_learn(struct stack_plan *plan, const struct unwind_outcome *outcome)
{
    age_pieces(plan, &outcome->pieces);
    plan->follows_frame_chain |= outcome->wants_frame_chain;
    if (outcome->whole)
        learn_from_whole(plan, outcome);
    else if (outcome->missing_address)
        learn_from_cut(plan, outcome);
}

/* Returns where the copy ends. */
static uint64_t copy_range(const struct target *process, struct snapshot *snapshot, uint64_t start,
                           uint64_t end)
{
    struct stack_copy *copy = snapshot_add_copy(snapshot, start, end - start);
    copy->size = target_read_memory(process, start, copy->bytes, end - start);
    /* The page below a stack pointer need not be mapped. */
    uint64_t next_page = (start | (SMALLEST_PAGE - 1)) + 1;
    if (!copy->size && next_page < end && next_page > start) {
        copy->address = next_page;
        copy->size = target_read_memory(process, next_page, copy->bytes, end - next_page);
    }
    return copy->address + copy->size;
}

static bool covers(const struct stack_copy *copy, struct stack_piece piece)
{
    return copy->address <= piece.start && piece.end <= copy->address + copy->size;
}

static bool is_on_own_stack(const struct stack_plan *plan, uint64_t sp)
{
    return within_below(sp, plan->anchor, own_depth(plan));
}

static void copy_stack_at(const struct stack_plan *plan, const struct target *process,
                          struct snapshot *snapshot, uint64_t sp)
{
    uint64_t end = sp + MAX(plan->window, snapshot->blocked ? BLOCKED_WINDOW : FIRST_WINDOW);
    if (is_on_own_stack(plan, sp))
        end = plan->anchor + MARGIN;
    else if (snapshot->blocked && within_below(sp, plan->last_reach, FIRST_WINDOW))
        end = MAX(end, plan->last_reach + MARGIN);
    copy_range(process, snapshot, sp - arch_of(snapshot->machine)->red_zone, end);
}

/* Returns 0 for none. A thread on its own stack is spared a read for it. */
static uint64_t split_stack_limit(const struct target *process, const struct snapshot *snapshot,
                                  bool is_elsewhere)
{
    uint64_t limit = 0,
             slot = snapshot->thread_pointer + arch_of(snapshot->machine)->stack_limit_slot;
    size_t word = machine_info(snapshot->machine)->word_size;
    if (snapshot->thread_pointer && !snapshot_read(snapshot, slot, &limit, word) && is_elsewhere)
        target_read_memory(process, slot, &limit, word);
    return limit;
}

/* Copies the used part of each segment from `sp` outwards, but for what the last copy has. Returns
 * the stack pointer at which the thread's own stack was left. */
static uint64_t copy_segments(const struct target *process, struct snapshot *snapshot,
                              struct stack_segment segment, uint64_t sp)
{
    struct stack_copy window = snapshot->copies[snapshot->copy_count - 1];
    uint64_t total = 0;
    for (unsigned count = 0; count < SEGMENT_LIMIT; count++) {
        struct stack_piece used = {sp, segment.end};
        if (used.end - used.start > LARGEST_COPY - total)
            return 0;
        total += used.end - used.start;
        if (!covers(&window, used))
            copy_range(process, snapshot, used.start, used.end);
        /* The frame of the function that switched lies just below. */
        sp = segment.outer_sp - MARGIN;
        if (!split_stack_step_out(process, snapshot->machine, &segment))
            return sp;
    }
    return 0;
}

/* Where the stack that was copied last, at `sp`, was entered from. Returns 0 if nothing says. */
static uint64_t follow_outwards(const struct stack_plan *plan, const struct target *process,
                                struct snapshot *snapshot, uint64_t sp)
{
    bool is_elsewhere = !is_on_own_stack(plan, sp);
    uint64_t interrupted_sp;
    struct stack_segment segment;
    if (split_stack_find(process, snapshot->machine,
                         split_stack_limit(process, snapshot, is_elsewhere), sp, &segment))
        return copy_segments(process, snapshot, segment, sp);
    if (is_elsewhere &&
        arch_of(snapshot->machine)
            ->interrupted_sp(snapshot->machine, &snapshot->copies[snapshot->copy_count - 1], sp,
                             &interrupted_sp))
        return interrupted_sp;
    return 0;
}

static void copy_remembered(const struct target *process, struct snapshot *snapshot,
                            struct stack_piece piece)
{
    for (size_t i = 0; i < snapshot->copy_count; i++) {
        if (covers(&snapshot->copies[i], piece))
            return;
    }
    /* Stacks that lie close together make one piece, with what is unmapped between them. */
    uint64_t end = MIN(piece.end, piece.start + LARGEST_COPY);
    for (uint64_t at = piece.start, holes = 0; at < end && holes <= PIECE_GAP / SMALLEST_PAGE;
         holes++)
        at = (copy_range(process, snapshot, at, end) | (SMALLEST_PAGE - 1)) + 1;
}

/* Copies the stack to which the frame pointers lead out of the copies. */
static void copy_along_frame_chain(const struct target *process, struct snapshot *snapshot)
{
    enum { LINK_LIMIT = 1024, FRAME_BELOW = 1024 };
    uint64_t link = snapshot->registers.value[machine_info(snapshot->machine)->fp];
    for (unsigned i = 0; i < LINK_LIMIT && snapshot_read(snapshot, link, &link, sizeof link); i++)
        continue;
    if (is_stack_address(link))
        copy_range(process, snapshot, link - FRAME_BELOW, link + OWN_WINDOW);
}

void stack_plan_copy(const struct stack_plan *plan, const struct target *process,
                     struct snapshot *snapshot)
{
    uint64_t sp = snapshot->registers.value[machine_info(snapshot->machine)->sp];
    if (!is_stack_address(sp))
        return;
    snapshot->is_planned = true;
    copy_stack_at(plan, process, snapshot, sp);
    for (unsigned count = 0; !snapshot->blocked && count < SWITCH_LIMIT; count++) {
        uint64_t outer_sp = follow_outwards(plan, process, snapshot, sp);
        if (!is_stack_address(outer_sp))
            break;
        copy_stack_at(plan, process, snapshot, sp = outer_sp);
    }
    if (!snapshot->blocked && plan->follows_frame_chain)
        copy_along_frame_chain(process, snapshot);
    if (!snapshot->blocked && !is_on_own_stack(plan, sp) && plan->anchor > OWN_WINDOW)
        copy_range(process, snapshot, plan->anchor - OWN_WINDOW, plan->anchor + MARGIN);
    for (size_t i = 0; i < STACK_PIECE_LIMIT; i++) {
        if (plan->outcomes_left[i])
            copy_remembered(process, snapshot, plan->pieces[i]);
    }
}
