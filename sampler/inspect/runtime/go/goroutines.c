/* The runtime's list of goroutines, read while they may be running. */
#include "sampler/inspect/runtime/go/process.h"

#include "base/clock.h"
#include "base/text.h"

#include <sys/param.h>

enum { GOROUTINE_LIMIT = 900000, STACK_READ_LIMIT = 16 << 20, STATUS_IS_SCANNED = 0x1000 };
enum { READ_ATTEMPTS = 3, READS_PER_CLOCK = 64 };

static void goroutine_deinit(struct goroutine *goroutine)
{
    ARRAY_DEINIT(&goroutine->objects);
    ARRAY_DEINIT(&goroutine->sudogs);
    ARRAY_DEINIT(&goroutine->pointers);
    ARRAY_DEINIT(&goroutine->claims);
    ARRAY_DEINIT(&goroutine->holders);
}

void go_forget_goroutines(struct go_process *go)
{
    ARRAY_FOR_EACH(goroutine, &go->goroutines)
        goroutine_deinit(goroutine);
    ARRAY_DEINIT(&go->goroutines);
}

static const char *start_function(struct go_process *go, const struct goroutine *goroutine)
{
    const struct go_site *site = go_site_at(&go->code, goroutine->start_pc, false);
    return site ? site->frame.function : "";
}

bool goroutine_is_main(struct go_process *go, const struct goroutine *goroutine)
{
    return goroutine->start_pc == go->code.bias + go->code.main;
}

bool goroutine_is_internal(struct go_process *go, const struct goroutine *goroutine)
{
    if (goroutine->trace->has_own_code || goroutine_is_main(go, goroutine))
        return false;
    const char *start = start_function(go, goroutine);
    return text_starts_with(start, "runtime.") || text_starts_with(start, "os/signal.") ||
           text_starts_with(start, "unique.");
}

struct go_thread *goroutine_thread(struct go_process *go, const struct goroutine *goroutine)
{
    uint32_t status = goroutine->position.status;
    if (!goroutine->m || (status != GO_RUNNING && status != GO_SYSCALL))
        return NULL;
    pid_t inner = (pid_t)go_read_field(&go->memory, goroutine->m, go->layout.m.procid);
    struct go_thread *thread;
    HASH_FIND_INT(go->threads, &inner, thread);
    if (thread && thread->inner_tid == inner)
        return thread;
    for (thread = go->threads; thread; thread = thread->hh.next) {
        struct thread_status own;
        if (!thread->inner_tid)
            thread->inner_tid = target_read_status(go->host->target, thread->tid, &own)
                                    ? own.inner_tid ?: thread->tid
                                    : -1;
        if (thread->inner_tid == inner)
            break;
    }
    return thread;
}

static struct go_position position_in(const struct go_layout *layout, const uint8_t *g)
{
    uint32_t status = (uint32_t)go_field_in(g, layout->g.status) & ~(uint32_t)STATUS_IS_SCANNED;
    bool in_syscall = status == GO_SYSCALL;
    return (struct go_position){
        .id = go_field_in(g, layout->g.goid),
        .sp = go_field_in(g, in_syscall ? layout->g.syscallsp : layout->g.sp),
        .pc = go_field_in(g, in_syscall ? layout->g.syscallpc : layout->g.pc),
        .waiting = go_field_in(g, layout->g.waiting),
        .status = status == GO_LEAKED ? GO_WAITING : status,
        .run_count = (uint32_t)go_field_in(g, layout->g.trackingSeq),
    };
}

static bool same_position(const struct go_position *left, const struct go_position *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

static void clear_stack(struct go_stack *stack, enum stack_end why)
{
    stack->size = stack->frames.count = 0;
    stack->end = why;
}

/* What the runtime has saved of a running goroutine is out of date. */
static void take_sampled_stack(struct go_process *go, const struct goroutine *goroutine)
{
    const int64_t oldest = NS_PER_SECOND;
    const struct go_thread *thread = goroutine_thread(go, goroutine);
    if (!thread || thread->place.sp < goroutine->stack_start ||
        thread->place.sp >= goroutine->stack_end ||
        (!go->host->target->is_one_instant && go->last_look - thread->time > oldest)) {
        clear_stack(&go->stack, STACK_END_MISSED);
        return;
    }
    go->stack.address = thread->place.sp;
    go->stack.bytes = (const uint8_t *)thread->stack.data;
    go->stack.size = thread->stack.length;
    go_stack_walk(&go->stack, &go->code, thread->place);
}

static void take_saved_stack(struct go_process *go, struct goroutine *goroutine, uint64_t link)
{
    const struct go_position *position = &goroutine->position;
    struct go_stack *stack = &go->stack;
    if (position->sp < goroutine->stack_start || position->sp >= goroutine->stack_end) {
        goroutine->is_unsteady = true;
        clear_stack(stack, STACK_END_CORRUPT);
        return;
    }
    size_t size = MIN(goroutine->stack_end - position->sp, STACK_READ_LIMIT);
    char *bytes = buffer_reserve(&go->stack_bytes, size);
    stack->address = position->sp;
    stack->bytes = (const uint8_t *)bytes;
    stack->size = target_read_memory(go->host->target, position->sp, bytes, size);
    goroutine->is_unsteady |= stack->size < goroutine->stack_end - position->sp;
    /* One that has not started, or has left for the system stack, is at a function's start. */
    const struct go_site *site = go_site_at(&go->code, position->pc, false);
    go_stack_walk(stack, &go->code,
                  (struct go_place){position->pc, position->sp, link,
                                    !site || site->address != site->frame.start});
    if (stack->end == STACK_END_COPY_CUT && stack->size < STACK_READ_LIMIT)
        stack->end = stack->size < size ? STACK_END_UNREADABLE : STACK_END_CORRUPT;
}

static void clear_findings(struct goroutine *goroutine)
{
    goroutine->objects.count = goroutine->sudogs.count = 0;
    goroutine->pointers.count = goroutine->claims.count = 0;
    goroutine->holders.count = 0;
    goroutine->is_stuck = goroutine->holds_lock = goroutine->never_wakes = false;
    goroutine->wait = GO_WAIT_OTHER;
    goroutine->trace = NULL;
}

static void read_goroutine(struct go_process *go, struct goroutine *goroutine, const uint8_t *g)
{
    const struct go_layout *layout = &go->layout;
    clear_findings(goroutine);
    goroutine->position = position_in(layout, g);
    uint32_t status = goroutine->position.status;
    if (status == GO_UNBORN || status == GO_DEAD || status == GO_DEAD_EXTRA)
        return;
    goroutine->m = go_field_in(g, layout->g.m);
    goroutine->stack_start = go_field_in(g, layout->g.lo);
    goroutine->stack_end = go_field_in(g, layout->g.hi);
    goroutine->start_pc = go_field_in(g, layout->g.startpc);
    goroutine->creation_pc = go_field_in(g, layout->g.gopc);
    goroutine->reason = (uint8_t)go_field_in(g, layout->g.waitreason);
    goroutine->is_unsteady |= status == GO_RUNNING || status == GO_COPYING_STACK;
    if (status == GO_RUNNING || status == GO_COPYING_STACK)
        take_sampled_stack(go, goroutine);
    else
        take_saved_stack(go, goroutine, status == GO_SYSCALL ? 0 : go_field_in(g, layout->g.lr));
    goroutine->trace = go_find_trace(go);

    go->seeds.count = 0;
    ARRAY_PUSH(&go->seeds, go_field_in(g, layout->g.ctxt));
    go_find_claims(go, goroutine, go_field_in(g, layout->g.defer));
    go_stack_find_pointers(&go->stack, &go->seeds, &goroutine->pointers);
    if (status == GO_WAITING)
        go_find_wait(go, goroutine);
    goroutine->is_woken =
        go_wait_is_on_channels(goroutine->wait) && go_field_in(g, layout->g.param);
}

/* A stack counts only if its goroutine is in the same position before and after. */
static void read_steadily(struct go_process *go, struct goroutine *goroutine, uint8_t *g)
{
    size_t size = go->layout.g.whole.size;
    for (unsigned attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        read_goroutine(go, goroutine, g);
        if (!goroutine->trace || goroutine->position.status == GO_RUNNING ||
            target_read_memory(go->host->target, goroutine->address, g, size) != size)
            return;
        struct go_position after = position_in(&go->layout, g);
        if (same_position(&goroutine->position, &after))
            return;
        goroutine->is_unsteady = true;
        go_memory_refresh(&go->memory);
    }
    clear_findings(goroutine);
    clear_stack(&go->stack, STACK_END_MISSED);
    goroutine->position.status = GO_RUNNING;
    goroutine->trace = go_find_trace(go);
}

static uint64_t lock_of(const struct goroutine *goroutine)
{
    return go_wait_is_lock(goroutine->wait) && goroutine->objects.count
               ? goroutine->objects.items[0]
               : 0;
}

/* Its sudog may have been cached before it was filled in, so the next look tries again. */
static bool lacks_object(const struct goroutine *goroutine)
{
    return !goroutine->objects.count &&
           (go_wait_is_lock(goroutine->wait) || goroutine->wait == GO_WAIT_GROUP ||
            goroutine->position.waiting);
}

static void note_motion(struct go_process *go, const struct goroutine *goroutine)
{
    go->anything_moved |= goroutine_is_alive(goroutine) && !goroutine_is_internal(go, goroutine);
}

/* Adds its lock to `passed` if it has left a queue. */
static void look_at(struct go_process *go, struct goroutine *goroutine, struct interner *passed)
{
    uint8_t g[GO_STRUCT_LIMIT];
    if (!go_memory_read(&go->memory, goroutine->address, g, go->layout.g.whole.size)) {
        clear_findings(goroutine);
        go->unread++;
        return;
    }
    struct go_position position = position_in(&go->layout, g);
    goroutine->runtime_since = (int64_t)go_field_in(g, go->layout.g.waitsince);
    bool is_same = goroutine->trace && same_position(&goroutine->position, &position) &&
                   position.status != GO_RUNNING;
    goroutine->is_confirmed = is_same && (goroutine->was_read_again || !lacks_object(goroutine));
    goroutine->was_read_again = is_same;
    if (goroutine->is_confirmed) {
        goroutine->is_unsteady &= goroutine->trace->stack.end != STACK_WHOLE;
        return;
    }
    uint64_t lock = lock_of(goroutine);
    if (lock)
        intern(passed, &lock, sizeof lock, NULL);
    note_motion(go, goroutine);
    goroutine->is_unsteady = false;
    goroutine->since = goroutine->lock_since = go->last_look;
    /* A second look always follows the first, and checks them all at less cost. */
    if (go->last_look == go->first_look)
        read_goroutine(go, goroutine, g);
    else
        read_steadily(go, goroutine, g);
    goroutine->is_confirmed = go->host->target->is_one_instant;
    note_motion(go, goroutine);
}

static void read_list(struct go_process *go)
{
    uint64_t items = 0, count = 0;
    for (size_t i = 0; i < go->layout.all_goroutines_count; i++) {
        uint64_t slice = go->layout.all_goroutines[i];
        uint64_t length = go_read_word(&go->memory, slice + GO_WORD);
        uint64_t first = go_read_word(&go->memory, slice);
        if (length > count && go_is_goroutine_list(&go->layout, &go->memory, first, length)) {
            count = length;
            items = first;
        }
    }
    /* The list only grows, and each keeps its place in it. */
    for (uint64_t i = go->goroutines.count; i < MIN(count, GOROUTINE_LIMIT); i++) {
        uint64_t g = go_read_word(&go->memory, items + i * GO_WORD);
        if (!g)
            break;
        ARRAY_PUSH(&go->goroutines, (struct goroutine){.address = g});
    }
    /* A list that was caught as it grew has at least one more. */
    go->unread = count ? count - MIN(count, go->goroutines.count) : 1;
}

void go_look(struct go_process *go, int64_t deadline)
{
    go_memory_refresh(&go->memory);
    go->last_look = MAX(clock_unix(), go->last_look + 1);
    go->first_look = go->first_look ? go->first_look : go->last_look;
    go->anything_moved = false;
    read_list(go);
    CLEANUP(interner_deinit) struct interner passed = {0};
    bool is_late = false;
    for (size_t i = 0; i < go->goroutines.count; i++) {
        struct goroutine *goroutine = &go->goroutines.items[i];
        if (i % READS_PER_CLOCK == READS_PER_CLOCK - 1 || go->stack.size > 1 << 20)
            is_late = clock_monotonic() > deadline;
        if (!is_late) {
            look_at(go, goroutine, &passed);
        } else if (!goroutine->is_confirmed) {
            clear_findings(goroutine);
            go->unread++;
        }
    }
    go->anything_moved |= is_late;
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        uint64_t lock = lock_of(goroutine);
        if (lock && intern_find(&passed, &lock, sizeof lock) != INTERN_NONE)
            goroutine->lock_since = go->last_look;
    }
}
