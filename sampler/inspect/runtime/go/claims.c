/* A lock records no owner, but a goroutine that has yet to run its `defer mu.Unlock()` claims it.
 */
#include "sampler/inspect/runtime/go/process.h"

#include "base/text.h"
#include "sampler/inspect/runtime/go/sync_layout.h"

enum { DEFER_LIMIT = 4096, OPEN_DEFER_LIMIT = 8, FRAMES_DOUBTED = 64, WRAPPER_SIZE_LIMIT = 1024 };

static enum go_claim_kind released_by(const char *function)
{
    static const char *const releasers[] = {
        [CLAIM_MUTEX] = "sync.(*Mutex).Unlock",
        [CLAIM_WRITE] = "sync.(*RWMutex).Unlock",
        [CLAIM_READ] = "sync.(*RWMutex).RUnlock",
        [CLAIM_DONE] = "sync.(*WaitGroup).Done",
    };
    enum go_claim_kind kind = 0;
    while (kind < CLAIM_NONE && strcmp(function, releasers[kind]) != 0)
        kind++;
    return kind;
}

static size_t sources_at(const struct go_process *go, const struct go_frame *function,
                         uint64_t address, struct go_source_frame sources[GO_INLINE_LIMIT])
{
    return go_source_frames_at(&go->code.table, &go->code.module, function, address, sources,
                               GO_INLINE_LIMIT);
}

/* The compiler wraps a deferred call in a closure, which has the receiver after its code. */
static struct go_deferred_code read_wrapper(struct go_process *go, uint64_t pc)
{
    struct go_deferred_code found = {.kind = CLAIM_NONE};
    struct go_frame wrapper;
    if (!go_frame_at(&go->code.table, pc - go->code.bias, &wrapper) ||
        wrapper.special != go->code.wrapper || wrapper.end - wrapper.start > WRAPPER_SIZE_LIMIT)
        return found;
    CLEANUP_ARRAY struct go_calls calls = {0};
    go_list_calls(&go->code, &wrapper, &calls);
    struct go_source_frame sources[GO_INLINE_LIMIT];
    size_t count = sources_at(go, &wrapper, wrapper.start, sources);
    found.line = sources[count - 1].line;
    ARRAY_FOR_EACH(call, &calls) {
        count = sources_at(go, &wrapper, call->address, sources);
        if (found.kind == CLAIM_NONE)
            found.kind = released_by(count > 1 ? sources[count - 2].function : call->callee);
    }
    found.calls_interface = true;
    ARRAY_FOR_EACH(call, &calls)
        found.calls_interface &= text_starts_with(call->callee, "runtime.morestack");
    return found;
}

static struct go_deferred_code deferred_code_at(struct go_process *go, uint64_t pc)
{
    if (!go_site_at(&go->code, pc, false))
        return (struct go_deferred_code){.kind = CLAIM_NONE};
    bool added;
    uint32_t id = intern(&go->deferred_keys, &pc, sizeof pc, &added);
    if (added)
        ARRAY_PUSH(&go->deferred, read_wrapper(go, pc));
    return go->deferred.items[id];
}

/* A call's place in the source of its function: its line, and those in what is inlined there. */
struct lock_call {
    unsigned lines[GO_INLINE_LIMIT];
    int change; /* in the number of locks held */
};

static struct lock_call place_of(const struct go_process *go, const struct go_frame *function,
                                 uint64_t address)
{
    struct lock_call call = {0};
    struct go_source_frame sources[GO_INLINE_LIMIT];
    size_t count = sources_at(go, function, address, sources);
    for (size_t i = 0; i < count; i++)
        call.lines[i] = sources[count - 1 - i].line;
    return call;
}

static int compare_places(const void *left_pointer, const void *right_pointer)
{
    const struct lock_call *left = left_pointer, *right = right_pointer;
    size_t i = 0;
    while (i + 1 < GO_INLINE_LIMIT && left->lines[i] == right->lines[i])
        i++;
    return COMPARE(left->lines[i], right->lines[i]);
}

static int change_by(const char *callee)
{
    if (!text_starts_with(callee, "sync.") && !text_starts_with(callee, "internal/sync."))
        return 0;
    if (strcasestr(callee, "unlock"))
        return -1;
    return strstr(callee, "Lock") || strstr(callee, "lockSlow") || strstr(callee, "Semacquire");
}

/* Whether, after a line and before the site, the function unlocks what it has not locked there; or
 * has deferred the unlock and only now locks. */
static bool may_have_released(struct go_process *go, const struct go_site *site, unsigned after)
{
    CLEANUP_ARRAY struct go_calls calls = {0};
    CLEANUP_ARRAY ARRAY(struct lock_call) earlier = {0};
    const struct lock_call here = place_of(go, &site->frame, site->address);
    go_list_calls(&go->code, &site->frame, &calls);
    bool locks_here = false, locked_before = false;
    ARRAY_FOR_EACH(call, &calls) {
        if (!change_by(call->callee))
            continue;
        struct lock_call place = place_of(go, &site->frame, call->address);
        place.change = change_by(call->callee);
        int order = compare_places(&place, &here);
        locks_here |= !order && place.change > 0;
        locked_before |= order < 0 && place.change > 0;
        if (order < 0 && place.lines[0] > after)
            ARRAY_PUSH(&earlier, place);
    }
    ARRAY_SORT(&earlier, compare_places);
    int held = 0;
    for (size_t i = 0; i < earlier.count && held >= 0; i++)
        held += earlier.items[i].change;
    return held < 0 || (after && locks_here && !locked_before && here.lines[0] == after + 1);
}

/* A function may let go of the lock for a while, and so may one that it calls. */
static bool is_in_doubt(struct go_process *go, size_t depth, unsigned defer_line)
{
    for (size_t i = 0; i <= depth; i++) {
        const struct go_site *site = go->stack.frames.items[i].site;
        if (i < depth && (i >= FRAMES_DOUBTED || site->is_runtime ||
                          text_starts_with(site->frame.function, "sync.") ||
                          text_starts_with(site->frame.function, "internal/sync.")))
            continue;
        const uint32_t key[] = {site->id, i == depth ? defer_line : 0};
        bool added;
        uint32_t id = intern(&go->doubt_keys, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&go->doubts, may_have_released(go, site, key[1]));
        if (go->doubts.items[id])
            return true;
    }
    return false;
}

static uint64_t read_word(struct go_process *go, uint64_t address)
{
    return go_stack_has(&go->stack, address, GO_WORD) ? go_stack_word(&go->stack, address)
                                                      : go_read_word(&go->memory, address);
}

/* Of a sync.Locker, which has Lock and then Unlock. */
static enum go_claim_kind released_through(struct go_process *go, uint64_t table)
{
    const struct go_site *method = go_site_at(
        &go->code, go_read_word(&go->memory, table + INTERFACE_METHODS + GO_WORD), false);
    return method ? released_by(method->frame.function) : CLAIM_NONE;
}

static void add_closure(struct go_process *go, struct goroutine *goroutine, uint64_t closure,
                        size_t depth)
{
    ARRAY_PUSH(&go->seeds, closure);
    struct go_deferred_code code = deferred_code_at(go, read_word(go, closure));
    struct go_claim claim = {.address = read_word(go, closure + GO_WORD), .kind = code.kind};
    if (code.calls_interface && (claim.kind = released_through(go, claim.address)) != CLAIM_NONE)
        claim.address = read_word(go, closure + 2 * (uint64_t)GO_WORD);
    if (claim.kind == CLAIM_NONE || depth >= go->stack.frames.count ||
        (claim.kind != CLAIM_DONE && is_in_doubt(go, depth, code.line)))
        return;
    ARRAY_PUSH(&goroutine->claims, claim);
}

/* Most deferred calls are only a bit and a slot in their frame. Before Go 1.22, when a record of
 * one had the field `fd`, the slots were not in a row. */
static void add_open_defers(struct go_process *go, struct goroutine *goroutine, size_t depth)
{
    const struct go_stack_frame *frame = &go->stack.frames.items[depth];
    struct cursor data = frame->site->open_defers;
    uint64_t end = go_variables_end(frame), bits_slot = end - cursor_uleb(&data);
    if (data.failed || bits_slot < frame->sp || !go_stack_has(&go->stack, bits_slot, 1))
        return;
    unsigned bits = go->stack.bytes[bits_slot - go->stack.address];
    bool lists_slots = go->layout.defer.fd.size;
    uint64_t number = cursor_uleb(&data), count = lists_slots ? number : OPEN_DEFER_LIMIT;
    for (uint64_t i = count; count <= OPEN_DEFER_LIMIT && i-- > 0;) {
        uint64_t slot = lists_slots ? end - cursor_uleb(&data) : end - number + i * GO_WORD;
        if (bits >> i & 1)
            add_closure(go, goroutine, go_stack_word(&go->stack, slot), depth);
    }
}

void go_find_claims(struct go_process *go, struct goroutine *goroutine, uint64_t first_defer)
{
    const struct go_layout *layout = &go->layout;
    for (size_t i = 0; i < go->stack.frames.count; i++) {
        if (!go->stack.frames.items[i].site->open_defers.failed)
            add_open_defers(go, goroutine, i);
    }
    uint64_t record = first_defer;
    for (size_t count = 0, depth = 0; record && count < DEFER_LIMIT; count++) {
        uint64_t sp = read_word(go, record + layout->defer.sp.offset);
        while (depth < go->stack.frames.count && go->stack.frames.items[depth].sp < sp)
            depth++;
        bool is_of_frame = depth < go->stack.frames.count && go->stack.frames.items[depth].sp == sp;
        ARRAY_PUSH(&go->seeds, record);
        add_closure(go, goroutine, read_word(go, record + layout->defer.fn.offset),
                    is_of_frame ? depth : SIZE_MAX);
        record = read_word(go, record + layout->defer.link.offset);
    }
    /* The heap's part of a longer list can still be followed from there. */
    ARRAY_PUSH(&go->seeds, record);
}
