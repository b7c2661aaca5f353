/* A goroutine can never wake if nothing that could still run can reach what it waits for.
 *
 * Marking starts from global variables and from the goroutines that need no other to wake them. A
 * waiter whose object is marked could be woken, so its stack is marked too. The runtime's own ways
 * to a waiter, its g and its sudogs, lead nowhere. Any word of an object counts as a pointer, so an
 * error hides a leak rather than making one up.
 *
 * That is sound while nothing runs. Otherwise a pointer can slip from what is not yet marked into
 * what is, so marking is then continued from the stacks that have moved and from all new objects,
 * and a waiter must stay unmarked and unmoved through several such searches. */
#include "sampler/inspect/runtime/go/process.h"

#include "base/clock.h"
#include "sampler/inspect/runtime/go/heap.h"
#include "sampler/inspect/runtime/go/sync_layout.h"

#include <sys/param.h>

enum { UNMARKED, MARK_LIVE, MARK_FIRST_OWN };
enum { SEARCHES_LEAST = 3, SEARCHES_MOST = 12, QUEUE_LIMIT = 4 << 20, PAGES_PER_CLOCK = 512 };
enum {
    BREADTH_FIRST_OBJECTS = 10000,
    MARKED_AT_ONCE = 256 << 10,
    PROCESSOR_LIMIT = 4096,
    EDGE_LIMIT = 50000,
    EDGES_LEAST = 4,
    EDGES_OF_A_CASE = 64
};

#define TOO_LARGE                                                                               \
    "goroutines that can never wake, since the search of the heap was cut short; --dump -d 20 " \
    "gives it 10 s"
#define UNREADABLE "goroutines that can never wake, since a part of the heap could not be read"

/* An object of the heap that goroutines wait for. */
struct awaited {
    struct id_array waiters;
    struct id_array reachers; /* of those that never wake, the ones that have it */
};

struct waiter {
    bool is_candidate, is_reached;
    size_t holders_asleep;
    struct id_array dependents;
};

struct search {
    struct go_process *go;
    struct go_heap heap;
    int64_t deadline;
    const char *problem;
    uint16_t mark;
    pid_t marker; /* the goroutine whose own mark that is */
    size_t pages, candidates, waiter_count;
    struct waiter *waiters; /* by goroutine */
    struct interner awaited_keys;
    ARRAY(struct awaited) awaited;
    struct id_array global_waiters, woken;
    struct go_ranges queue;
    size_t queue_start;
};

/* Set in the mark of an object that is awaited. */
enum { MARK_IS_AWAITED = 0x8000 };

static void search_deinit(struct search *search)
{
    go_heap_deinit(&search->heap);
    for (size_t i = 0; i < search->waiter_count; i++)
        ARRAY_DEINIT(&search->waiters[i].dependents);
    free(search->waiters);
    ARRAY_FOR_EACH(awaited, &search->awaited) {
        ARRAY_DEINIT(&awaited->waiters);
        ARRAY_DEINIT(&awaited->reachers);
    }
    ARRAY_DEINIT(&search->awaited);
    interner_deinit(&search->awaited_keys);
    ARRAY_DEINIT(&search->global_waiters);
    ARRAY_DEINIT(&search->woken);
    ARRAY_DEINIT(&search->queue);
}

static void wake(struct search *search, pid_t index)
{
    if (!search->waiters[index].is_candidate)
        return;
    search->waiters[index].is_candidate = false;
    search->candidates--;
    ARRAY_PUSH(&search->woken, index);
}

static void reach_waiters(struct search *search, const struct id_array *waiters)
{
    ARRAY_FOR_EACH(index, waiters) {
        search->waiters[*index].is_reached = true;
        if (!search->waiters[*index].holders_asleep)
            wake(search, *index);
    }
}

static struct awaited *awaited_at(struct search *search, uint64_t start)
{
    uint32_t id = intern(&search->awaited_keys, &start, sizeof start, NULL);
    ARRAY_EXTEND_TO(&search->awaited, (size_t)id + 1);
    return &search->awaited.items[id];
}

static void enqueue(struct search *search, uint64_t start, uint64_t end)
{
    struct go_ranges *queue = &search->queue;
    if (queue->count >= QUEUE_LIMIT)
        search->problem = TOO_LARGE;
    else if (start < end)
        ARRAY_PUSH(queue, (struct go_range){start, end});
}

static void mark_pointer(struct search *search, uint64_t pointer)
{
    struct go_object object = go_heap_find(&search->heap, pointer);
    if (!object.mark)
        return;
    uint16_t is_awaited = *object.mark & MARK_IS_AWAITED, mark = *object.mark ^ is_awaited;
    if (mark == MARK_LIVE || mark == search->mark)
        return;
    *object.mark = search->mark | is_awaited;
    if (is_awaited && search->mark == MARK_LIVE)
        reach_waiters(search, &awaited_at(search, object.start)->waiters);
    else if (is_awaited)
        ARRAY_PUSH(&awaited_at(search, object.start)->reachers, search->marker);
    if (object.has_pointers)
        enqueue(search, object.start, object.start + object.size);
}

/* The runtime keeps the two ends of each thread's own stacks side by side, and the upper one is the
 * address of whatever comes next. No real pointer in the heap leads into a stack. */
static bool is_end_of_stack(struct search *search, uint64_t before, uint64_t word)
{
    enum { SMALLEST = 8 << 10, LARGEST = 64 << 10 };
    uint64_t size = word - before;
    return word % SMALLEST == 0 && size >= SMALLEST && size <= LARGEST && !(size & (size - 1)) &&
           !go_heap_find(&search->heap, before).mark;
}

/* A large object is taken in parts, which keeps the queue short. */
static void mark_range(struct search *search, struct go_range range)
{
    uint64_t whole_end = range.end;
    range.end = range.start + MIN(range.end - range.start, MARKED_AT_ONCE);
    enqueue(search, range.end, whole_end);
    for (uint64_t at = range.start; at + GO_WORD <= range.end && !search->problem;) {
        size_t size;
        const uint8_t *bytes = go_memory_peek(&search->go->memory, at, &size);
        if (!bytes || size < GO_WORD) {
            search->problem = UNREADABLE;
            return;
        }
        size = MIN(size, range.end - at) / GO_WORD * GO_WORD;
        for (size_t i = 0; i < size; i += GO_WORD) {
            uint64_t word = go_word_in(bytes + i);
            if (!i || !is_end_of_stack(search, go_word_in(bytes + i - GO_WORD), word))
                mark_pointer(search, word);
        }
        at += size;
        if (++search->pages % PAGES_PER_CLOCK == 0 && clock_monotonic() > search->deadline)
            search->problem = TOO_LARGE;
    }
}

static void mark_stack(struct search *search, const struct goroutine *goroutine)
{
    ARRAY_FOR_EACH(pointer, &goroutine->pointers)
        mark_pointer(search, *pointer);
    if (!goroutine->is_unsteady)
        return;
    enqueue(search, goroutine->stack_start, goroutine->stack_end);
    const struct go_thread *thread = goroutine_thread(search->go, goroutine);
    for (unsigned i = 0; thread && i < REGISTER_LIMIT; i++) {
        if (registers_has(&thread->registers, i))
            mark_pointer(search, thread->registers.value[i]);
    }
}

/* Breadth first for a while, since channels are seldom far from the roots; then depth first, which
 * meets objects in about the order in which they lie. */
static void drain(struct search *search)
{
    while (!search->problem && (search->candidates || search->mark != MARK_LIVE)) {
        if (search->woken.count) {
            pid_t index = search->woken.items[--search->woken.count];
            mark_stack(search, &search->go->goroutines.items[index]);
            ARRAY_FOR_EACH(dependent, &search->waiters[index].dependents) {
                struct waiter *waiter = &search->waiters[*dependent];
                if (!--waiter->holders_asleep && waiter->is_reached)
                    wake(search, *dependent);
            }
        } else if (search->queue_start < search->queue.count) {
            size_t next = search->queue_start < BREADTH_FIRST_OBJECTS ? search->queue_start++
                                                                      : --search->queue.count;
            mark_range(search, search->queue.items[next]);
        } else {
            break;
        }
    }
    if (search->heap.is_too_large)
        search->problem = TOO_LARGE;
}

static void exclude(struct search *search, uint64_t address)
{
    struct go_object object = go_heap_find(&search->heap, address);
    if (object.mark && !(*object.mark & MARK_IS_AWAITED))
        *object.mark = MARK_LIVE;
}

static void await_objects(struct search *search, pid_t index)
{
    ARRAY_FOR_EACH(address, &search->go->goroutines.items[index].objects) {
        struct go_object object = go_heap_find(&search->heap, *address);
        if (object.mark) {
            *object.mark = MARK_IS_AWAITED;
            ARRAY_PUSH(&awaited_at(search, object.start)->waiters, index);
        } else if (go_code_has_address(&search->go->code, *address)) {
            ARRAY_PUSH(&search->global_waiters, index);
        } else {
            wake(search, index);
        }
    }
}

/* A lock or WaitGroup needs each of its holders, whoever else can reach it. */
static void await_holders(struct search *search, pid_t index)
{
    const struct goroutine *goroutine = &search->go->goroutines.items[index];
    if (go_wait_is_lock(goroutine->wait) && !goroutine->is_stuck)
        return;
    ARRAY_FOR_EACH(holder, &goroutine->holders) {
        if (search->go->goroutines.items[*holder].never_wakes) {
            search->waiters[index].holders_asleep++;
            ARRAY_PUSH(&search->waiters[*holder].dependents, index);
        }
    }
}

/* Only its timers count: a processor also has buffers full of stale pointers. Returns whether
 * there may be any. */
static bool mark_timers(struct search *search)
{
    struct go_process *go = search->go;
    uint64_t items = go_read_word(&go->memory, go->layout.all_processors);
    uint64_t count = go_read_word(&go->memory, go->layout.all_processors + GO_WORD);
    bool has_timers = !go->layout.all_processors;
    for (uint64_t i = 0; i < count && i < PROCESSOR_LIMIT; i++) {
        uint64_t processor = go_read_word(&go->memory, items + i * GO_WORD);
        uint64_t timers = processor + go->layout.p.timer_heap.offset;
        exclude(search, processor);
        mark_pointer(search, go_read_word(&go->memory, timers));
        has_timers |= go_read_word(&go->memory, timers + GO_WORD) != 0;
    }
    return has_timers;
}

static void mark_globals(struct search *search)
{
    const struct go_code *code = &search->go->code;
    const struct go_module *module = &code->module;
    reach_waiters(search, &search->global_waiters);
    enqueue(search, code->bias + module->data.start, code->bias + module->data.end);
    enqueue(search, code->bias + module->bss.start, code->bias + module->bss.end);
    CLEANUP_ARRAY struct address_array pointers = {0};
    go_heap_list_specials(&search->heap, &pointers);
    ARRAY_FOR_EACH(pointer, &pointers)
        mark_pointer(search, *pointer);
}

/* Where Go itself would say that all goroutines are asleep, no code is left to use a global. */
static void mark_roots(struct search *search)
{
    struct go_process *go = search->go;
    bool can_run = mark_timers(search) || go->code.can_be_called;
    for (pid_t i = 0; (size_t)i < search->waiter_count; i++) {
        struct goroutine *goroutine = &go->goroutines.items[i];
        if (!goroutine_is_alive(goroutine) || search->waiters[i].is_candidate)
            continue;
        can_run |=
            goroutine->position.status != GO_WAITING || !goroutine_is_internal(go, goroutine);
        mark_stack(search, goroutine);
    }
    go->is_all_asleep = !can_run;
    if (can_run)
        mark_globals(search);
}

static void begin(struct search *search)
{
    struct go_process *go = search->go;
    search->waiter_count = go->goroutines.count;
    search->waiters = mem_zalloc(search->waiter_count + 1, sizeof *search->waiters);
    for (pid_t i = 0; (size_t)i < search->waiter_count; i++) {
        struct goroutine *goroutine = &go->goroutines.items[i];
        exclude(search, goroutine->address);
        ARRAY_FOR_EACH(sudog, &goroutine->sudogs)
            exclude(search, *sudog);
        if (!goroutine->never_wakes)
            continue;
        search->waiters[i].is_candidate = true;
        search->candidates++;
        await_objects(search, i);
        await_holders(search, i);
    }
}

/* Returns whether the process kept still. */
static bool catch_up(struct search *search)
{
    struct go_process *go = search->go;
    go_look(go, search->deadline);
    if (!go->anything_moved)
        return true;
    for (pid_t i = 0; (size_t)i < go->goroutines.count; i++) {
        struct goroutine *goroutine = &go->goroutines.items[i];
        if (goroutine->is_confirmed)
            continue;
        if ((size_t)i < search->waiter_count)
            wake(search, i);
        if (goroutine_is_alive(goroutine))
            mark_stack(search, goroutine);
    }
    mark_timers(search);
    mark_globals(search);
    drain(search);
    if (search->candidates && !search->problem &&
        (go->unread || !go_heap_list_new(&search->heap, search->deadline, &search->queue)))
        search->problem = TOO_LARGE;
    drain(search);
    return false;
}

static bool shares_wait(const struct goroutine *goroutine, const struct goroutine *other)
{
    enum { CASES_COMPARED = 16 };
    for (size_t i = 0; i < goroutine->objects.count && i < CASES_COMPARED; i++) {
        for (size_t j = 0; j < other->objects.count && j < CASES_COMPARED; j++) {
            if (goroutine->objects.items[i] == other->objects.items[j])
                return true;
        }
    }
    return false;
}

static void take_reachers(struct search *search, const struct awaited *awaited)
{
    struct goroutine *all = search->go->goroutines.items;
    size_t most = MAX(EDGE_LIMIT / search->candidates, EDGES_LEAST);
    if (awaited->waiters.count == 1)
        most = EDGE_LIMIT;
    ARRAY_FOR_EACH(index, &awaited->waiters) {
        struct goroutine *waiter = &all[*index];
        if (!waiter->never_wakes || go_wait_is_lock(waiter->wait) ||
            search->waiters[*index].holders_asleep)
            continue;
        size_t limit = waiter->objects.count > 1 ? MIN(most, EDGES_OF_A_CASE) : most;
        for (size_t i = 0; i < awaited->reachers.count && i < limit; i++) {
            pid_t reacher = awaited->reachers.items[i];
            bool is_new = !shares_wait(waiter, &all[reacher]);
            for (size_t j = 0; is_new && waiter->objects.count > 1 && j < waiter->holders.count;
                 j++)
                is_new = waiter->holders.items[j] != reacher;
            if (is_new)
                ARRAY_PUSH(&waiter->holders, reacher);
        }
    }
}

/* Who else has the object tells a cycle from a leak. That is no evidence of holding a lock. Those
 * that want one go first, in case time runs out. */
static void find_dependencies(struct search *search)
{
    struct go_process *go = search->go;
    search->mark = MARK_FIRST_OWN;
    search->deadline = MIN(search->deadline, clock_monotonic() + 50 * NS_PER_MS);
    for (int wants_lock = 1; wants_lock >= 0; wants_lock--) {
        for (pid_t i = 0;
             (size_t)i < search->waiter_count && !search->problem && search->mark < MARK_IS_AWAITED;
             i++) {
            const struct goroutine *goroutine = &go->goroutines.items[i];
            if (!goroutine->never_wakes || go_wait_is_lock(goroutine->wait) != wants_lock)
                continue;
            search->marker = i;
            mark_stack(search, goroutine);
            drain(search);
            search->mark++;
        }
    }
    ARRAY_FOR_EACH(awaited, &search->awaited)
        take_reachers(search, awaited);
}

static bool may_never_wake(struct go_process *go, const struct goroutine *goroutine)
{
    enum go_wait wait = goroutine->wait;
    if (!goroutine->is_confirmed || goroutine->is_woken || wait == GO_WAIT_OTHER ||
        wait >= GO_WAIT_SLEEP || goroutine_is_internal(go, goroutine))
        return false;
    if (wait == GO_WAIT_FOREVER || (go_wait_is_on_channels(wait) && !goroutine->position.waiting))
        return true;
    return goroutine->objects.count &&
           (wait != GO_WAIT_COND ||
            go_read_word(&go->memory, goroutine->objects.items[0] + COND_FIRST_WAITER));
}

/* Clears never_wakes of those that it reaches. */
static const char *search_once(struct go_process *go, int64_t deadline, bool *is_last)
{
    CLEANUP(search_deinit)
    struct search search = {
        .go = go,
        .heap = {.layout = &go->layout, .memory = &go->memory, .code = &go->code},
        .deadline = deadline,
        .mark = MARK_LIVE};
    go_memory_refresh(&go->memory);
    if (!go_heap_read(&search.heap, deadline))
        return search.heap.is_too_large || clock_monotonic() > deadline ? TOO_LARGE : UNREADABLE;
    begin(&search);
    mark_roots(&search);
    drain(&search);
    if (search.problem)
        return search.problem;
    *is_last |= !search.candidates || go->host->target->is_one_instant || catch_up(&search);
    for (size_t i = 0; i < search.waiter_count; i++)
        go->goroutines.items[i].never_wakes = search.waiters[i].is_candidate;
    const char *problem = search.problem;
    if (*is_last && search.candidates && !problem)
        find_dependencies(&search);
    return problem;
}

static const char *search_until_sure(struct go_process *go, int64_t deadline)
{
    const int64_t cheap = 60 * NS_PER_MS;
    if (!go->layout.knows_heap)
        return "goroutines that can never wake, since this Go's heap has an unknown layout";
    if (go->code.has_plugins)
        return "goroutines that can never wake, since plugins may have pointers to their channels";
    if (go->unread)
        return TOO_LARGE;
    int64_t start = clock_monotonic();
    for (unsigned count = 1;; count++) {
        bool is_last = count == SEARCHES_MOST ||
                       (count >= SEARCHES_LEAST && clock_monotonic() - start > cheap);
        const char *problem = search_once(go, deadline, &is_last);
        if (problem || is_last)
            return problem;
    }
}

const char *go_find_never_waking(struct go_process *go, int64_t deadline)
{
    bool needs_heap = go->is_all_asleep = false;
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        goroutine->never_wakes = may_never_wake(go, goroutine);
        needs_heap |= goroutine->never_wakes && goroutine->objects.count;
    }
    const char *problem = needs_heap ? search_until_sure(go, deadline) : NULL;
    ARRAY_FOR_EACH(goroutine, &go->goroutines)
        goroutine->never_wakes &= goroutine->is_confirmed && !(problem && goroutine->objects.count);
    return problem;
}
