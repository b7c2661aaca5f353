/* What a parked goroutine waits for. Its frames tell the kind in every version, and the runtime's
 * record of the wait, a sudog, tells the object. */
#include "sampler/inspect/runtime/go/process.h"

#include "base/text.h"
#include "sampler/inspect/runtime/go/sync_layout.h"

enum { NAMES_SEARCHED = 16, POINTERS_SEARCHED = 32, POLL_BYTES_SEARCHED = 512, CASE_LIMIT = 65536 };

struct name_list {
    const char *names[NAMES_SEARCHED + 1]; /* the rest are "" */
    size_t next;
};

static bool take_name(struct name_list *list, const char *name)
{
    bool is_next = strcmp(list->names[list->next], name) == 0;
    list->next += is_next;
    return is_next;
}

static bool has_name(const struct name_list *list, const char *name)
{
    return go_name_is_among(name, list->names, NAMES_SEARCHED);
}

static enum go_wait classify_semaphore(struct name_list *list)
{
    if (!strstr(list->names[list->next], "sync.runtime_Semacquire"))
        return GO_WAIT_SEMAPHORE;
    list->next++;
    if (take_name(list, "sync.(*WaitGroup).Wait"))
        return GO_WAIT_GROUP;
    if (take_name(list, "sync.(*RWMutex).RLock"))
        return GO_WAIT_TO_READ;
    if (take_name(list, "sync.(*RWMutex).Lock"))
        return GO_WAIT_READERS;
    if (!text_ends_with(list->names[list->next], "sync.(*Mutex).lockSlow"))
        return GO_WAIT_SEMAPHORE;
    while (strstr(list->names[list->next], "sync.(*Mutex)."))
        list->next++;
    return take_name(list, "sync.(*RWMutex).Lock")  ? GO_WAIT_WRITERS
           : take_name(list, "sync.(*Once).doSlow") ? GO_WAIT_ONCE
                                                    : GO_WAIT_MUTEX;
}

static enum go_wait classify(struct name_list *list)
{
    static const struct {
        const char *function;
        enum go_wait wait;
    } parkers[] = {
        {"runtime.chanrecv", GO_WAIT_RECEIVE},
        {"runtime.chansend", GO_WAIT_SEND},
        {"runtime.selectgo", GO_WAIT_SELECT},
        {"runtime.block", GO_WAIT_FOREVER},
        {"time.Sleep", GO_WAIT_SLEEP},
        {"runtime.netpollblock", GO_WAIT_POLL},
        {"sync.runtime_notifyListWait", GO_WAIT_COND},
    };
    if (!take_name(list, "runtime.gopark"))
        return GO_WAIT_OTHER;
    take_name(list, "runtime.goparkunlock");
    for (size_t i = 0; i < COUNT_OF(parkers); i++) {
        if (take_name(list, parkers[i].function))
            return parkers[i].wait;
    }
    return take_name(list, "runtime.semacquire1") ? classify_semaphore(list) : GO_WAIT_OTHER;
}

static bool makes_channel_on_this_line(struct go_process *go, const struct go_site *site)
{
    CLEANUP_ARRAY struct go_calls calls = {0};
    const char *file;
    unsigned own = 0, line = 0;
    go_line_at(&go->code.table, site->address, &file, &own);
    go_list_calls(&go->code, &site->frame, &calls);
    for (size_t i = 1; i < calls.count; i++) {
        const struct go_call *before = &calls.items[i - 1];
        if (site->address - calls.items[i].address < 5 &&
            strcmp(before->callee, "runtime.makechan") == 0)
            go_line_at(&go->code.table, before->address, &file, &line);
    }
    return line && line == own;
}

static void describe_trace(struct go_process *go, struct go_trace *trace)
{
    CLEANUP_ARRAY struct frame_array frames = {0};
    struct name_list list = {0};
    size_t count = 0;
    const struct go_site *first_own = NULL;
    ARRAY_FOR_EACH(frame, &go->stack.frames) {
        go_site_append(frame->site, &frames);
        first_own = first_own || frame->site->is_runtime ? first_own : frame->site;
        for (size_t i = 0; i < frame->site->name_count && count < NAMES_SEARCHED; i++) {
            list.names[count++] = frame->site->names[i].function;
            trace->in_network |= text_starts_with(frame->site->names[i].function, "net.(*netFD).");
        }
    }
    while (count <= NAMES_SEARCHED)
        list.names[count++] = "";
    trace->stack = (struct call_stack){
        frames.count ? arena_copy(&go->storage, frames.items, frames.count * sizeof *frames.items)
                     : NULL,
        frames.count, go->stack.end};
    trace->has_own_code = first_own;
    trace->in_c = strcmp(list.names[0], "runtime.cgocall") == 0;
    trace->in_cond_wait = has_name(&list, "sync.(*Cond).Wait");
    trace->wait = classify(&list);
    trace->access = has_name(&list, "internal/poll.(*FD).Accept")            ? ACCESS_ACCEPT
                    : has_name(&list, "net.(*netFD).connect")                ? ACCESS_CONNECT
                    : has_name(&list, "internal/poll.(*pollDesc).waitWrite") ? ACCESS_WRITE
                                                                             : ACCESS_READ;
    trace->waits_on_new_channel =
        trace->wait == GO_WAIT_RECEIVE && first_own && makes_channel_on_this_line(go, first_own);
}

const struct go_trace *go_find_trace(struct go_process *go)
{
    size_t count = go->stack.frames.count;
    uint32_t *key = (void *)buffer_reserve(&go->key, (count + 1) * sizeof *key);
    for (size_t i = 0; i < count; i++)
        key[i] = go->stack.frames.items[i].site->id;
    key[count] = go->stack.end;
    bool added;
    uint32_t id = intern(&go->trace_keys, key, (count + 1) * sizeof *key, &added);
    if (added) {
        struct go_trace trace = {0};
        describe_trace(go, &trace);
        ARRAY_PUSH(&go->traces, arena_copy(&go->storage, &trace, sizeof trace));
    }
    return go->traces.items[id];
}

static bool is_own_sudog(struct go_process *go, const struct goroutine *goroutine, uint64_t sudog)
{
    if (sudog % GO_WORD || sudog == goroutine->address)
        return false;
    return go_read_field(&go->memory, sudog, go->layout.sudog.g) == goroutine->address;
}

/* Before Go 1.26 only the goroutine's own frames point to the sudog of a semaphore or a Cond. */
static uint64_t find_sudog(struct go_process *go, const struct goroutine *goroutine)
{
    if (goroutine->position.waiting)
        return goroutine->position.waiting;
    for (size_t i = 0; i < goroutine->pointers.count && i < POINTERS_SEARCHED; i++) {
        if (is_own_sudog(go, goroutine, goroutine->pointers.items[i]))
            return goroutine->pointers.items[i];
    }
    return 0;
}

static void add_object(struct goroutine *goroutine, uint64_t object, uint64_t sudog)
{
    ARRAY_PUSH(&goroutine->objects, object);
    ARRAY_PUSH(&goroutine->sudogs, sudog);
}

static void find_semaphore(struct go_process *go, struct goroutine *goroutine)
{
    static const uint8_t offsets[GO_WAIT_SEMAPHORE + 1] = {
        [GO_WAIT_MUTEX] = MUTEX_SEMAPHORE,
        [GO_WAIT_ONCE] = MUTEX_SEMAPHORE,
        [GO_WAIT_WRITERS] = MUTEX_SEMAPHORE,
        [GO_WAIT_READERS] = RWMUTEX_WRITER_SEMAPHORE,
        [GO_WAIT_TO_READ] = RWMUTEX_READER_SEMAPHORE,
        [GO_WAIT_GROUP] = GROUP_SEMAPHORE};
    uint64_t sudog = find_sudog(go, goroutine);
    uint64_t semaphore = go_read_field(&go->memory, sudog, go->layout.sudog.elem);
    if (semaphore >= SMALLEST_PAGE && is_own_sudog(go, goroutine, sudog))
        add_object(goroutine, semaphore - offsets[goroutine->wait], sudog);
}

/* A Cond that is in use has its own address in it, to detect copies. */
static void find_cond(struct go_process *go, struct goroutine *goroutine)
{
    for (size_t i = 0; i < goroutine->pointers.count && i < POINTERS_SEARCHED; i++) {
        uint64_t checker = goroutine->pointers.items[i] + COND_CHECKER;
        if (go_read_word(&go->memory, checker) == checker) {
            add_object(goroutine, goroutine->pointers.items[i], find_sudog(go, goroutine));
            return;
        }
    }
}

static void find_channels(struct go_process *go, struct goroutine *goroutine)
{
    const struct go_layout *layout = &go->layout;
    for (uint64_t sudog = goroutine->position.waiting; sudog;
         sudog = go_read_field(&go->memory, sudog, layout->sudog.waitlink)) {
        uint64_t channel = go_read_field(&go->memory, sudog, layout->sudog.c);
        if (!channel || !is_own_sudog(go, goroutine, sudog) ||
            goroutine->objects.count == CASE_LIMIT) {
            goroutine->objects.count = goroutine->sudogs.count = 0;
            return;
        }
        add_object(goroutine, channel, sudog);
    }
}

/* A descriptor's record is outside the heap, so no map of pointers has it. */
static void find_poll(struct go_process *go, struct goroutine *goroutine)
{
    const struct go_layout *layout = &go->layout;
    bool writes =
        goroutine->trace->access == ACCESS_WRITE || goroutine->trace->access == ACCESS_CONNECT;
    struct go_field waiter = writes ? layout->poll.wg : layout->poll.rg;
    for (uint64_t at = 0; layout->knows_poll && at < POLL_BYTES_SEARCHED; at += GO_WORD) {
        uint64_t slot = go_stack_word(&go->stack, go->stack.address + at);
        /* Whatever points to the goroutine could pass, but for the record's pointer to itself. */
        const uint64_t records[] = {slot, slot - waiter.offset};
        for (size_t i = 0; i < COUNT_OF(records) && slot > UINT32_MAX; i++) {
            if (go_read_field(&go->memory, records[i], waiter) == goroutine->address &&
                go_read_field(&go->memory, records[i], layout->poll.self) == records[i]) {
                add_object(goroutine, records[i], 0);
                return;
            }
        }
    }
}

void go_find_wait(struct go_process *go, struct goroutine *goroutine)
{
    enum go_wait wait = goroutine->wait = goroutine->trace->wait;
    if (go_wait_is_lock(wait) || wait == GO_WAIT_GROUP || wait == GO_WAIT_SEMAPHORE)
        find_semaphore(go, goroutine);
    else if (go_wait_is_on_channels(wait))
        find_channels(go, goroutine);
    else if (wait == GO_WAIT_COND)
        find_cond(go, goroutine);
    else if (wait == GO_WAIT_POLL)
        find_poll(go, goroutine);
}
