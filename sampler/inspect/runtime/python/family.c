/* Who holds a lock of multiprocessing. It is a semaphore in shared memory, which records nothing,
 * so the processes that may share it are asked: the waiter's parent, siblings and children. */
#include "format/maps.h"
#include "sampler/inspect/runtime/python/waiter.h"

enum { FAMILY_LIMIT = 128 };
/* The fields of a SemLock, which is in no header. Each process counts its own hold. */
enum { SEMLOCK_HANDLE, SEMLOCK_LAST_THREAD, SEMLOCK_COUNT };

struct semlock_search {
    const struct python_waiter *waiter;
    uint64_t semlock, handle;
    struct mapping memory;
    size_t holder_count;
    pid_t process, thread;
};

static bool is_same_file(const struct mapping *one, const struct mapping *other)
{
    return one->inode == other->inode && one->device_major == other->device_major &&
           one->device_minor == other->device_minor && one->offset == other->offset;
}

/* Where a process has the semaphore and the interpreter's code. */
static bool find_mappings(const struct semlock_search *search, const struct target *process,
                          uint64_t *handle, uint64_t *code)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    struct mapping mapping;
    *handle = *code = 0;
    target_read_maps(process, &maps);
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &mapping);) {
        if (mapping.shared && is_same_file(&mapping, &search->memory))
            *handle = mapping.start + search->handle - search->memory.start;
        if (mapping.executable && is_same_file(&mapping, &search->waiter->python->mapping))
            *code = mapping.start;
    }
    return *handle && *code;
}

static bool is_held_with(struct python_heap *heap, uint64_t object, uint64_t handle)
{
    return object_is(heap, object, "_multiprocessing.SemLock") &&
           object_field(heap, object, SEMLOCK_HANDLE) == handle &&
           (int32_t)object_field(heap, object, SEMLOCK_COUNT) > 0;
}

static pid_t outer_tid(const struct target *process, pid_t inner)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        if (inner_tid_of(process, *tid) == inner)
            return *tid;
    }
    return 0;
}

/* A fork has the object at the same address. In any other process a `with` must lead to it. */
static uint64_t find_held_semlock(const struct semlock_search *search,
                                  struct interpreter *interpreter, uint64_t handle)
{
    if (is_held_with(&interpreter->heap, search->semlock, handle))
        return search->semlock;
    ARRAY_FOR_EACH(thread, &interpreter->threads) {
        CLEANUP_ARRAY struct python_frames frames = {0};
        CLEANUP_ARRAY struct claim_array claims = {0};
        interpreter_read_frames(interpreter, thread->address, &frames);
        claims_collect(interpreter, &frames, &claims);
        ARRAY_FOR_EACH(claim, &claims) {
            if (is_held_with(&interpreter->heap, claim->lock, handle))
                return claim->lock;
        }
    }
    return 0;
}

static void search_process(struct semlock_search *search, const struct target *process,
                           uint64_t runtime, uint64_t handle)
{
    CLEANUP(interpreter_deinit) struct interpreter interpreter;
    interpreter_init(&interpreter, process, search->waiter->heap->layout, runtime);
    interpreter_list_threads(&interpreter);
    uint64_t semlock = find_held_semlock(search, &interpreter, handle);
    const struct thread_state *thread = interpreter_find_thread(
        &interpreter, 0, object_field(&interpreter.heap, semlock, SEMLOCK_LAST_THREAD));
    if (!thread)
        return;
    search->holder_count++;
    search->process = process->pid;
    search->thread = outer_tid(process, thread->inner_tid);
}

static void list_children(const struct host_view *host, const struct target *process,
                          struct id_array *pids)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids)
        host->list_children(process, *tid, pids);
}

static void search_family(struct semlock_search *search)
{
    const struct python *python = search->waiter->python;
    const struct inquiry *inquiry = search->waiter->inquiry;
    const struct host_view *host = inquiry->host;
    CLEANUP_ARRAY struct id_array pids = {0};
    struct thread_stat stat;
    DESTROY(target)
    struct target *parent = target_read_stat(inquiry->target, inquiry->tid, &stat)
                                ? host->open_process(stat.parent)
                                : NULL;
    if (parent)
        ARRAY_PUSH(&pids, parent->pid);
    list_children(host, inquiry->target, &pids);
    if (parent)
        list_children(host, parent, &pids);
    for (size_t i = 0; i < pids.count && i < FAMILY_LIMIT; i++) {
        DESTROY(target)
        struct target *process =
            pids.items[i] == inquiry->target->pid ? NULL : host->open_process(pids.items[i]);
        uint64_t handle, code;
        if (process && find_mappings(search, process, &handle, &code))
            search_process(search, process, python->binary.runtime - python->mapping.start + code,
                           handle);
    }
}

static bool find_memory(struct semlock_search *search)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    target_read_maps(search->waiter->inquiry->target, &maps);
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &search->memory);) {
        search->memory.path = NULL;
        if (search->handle >= search->memory.start && search->handle < search->memory.end)
            return true;
    }
    return false;
}

void find_semlock_holder(const struct python_waiter *waiter, uint64_t semlock)
{
    struct finding *finding = waiter->finding;
    const struct inquiry *inquiry = waiter->inquiry;
    struct semlock_search search = {waiter, semlock,
                                    .handle = object_field(waiter->heap, semlock, SEMLOCK_HANDLE)};
    search_process(&search, inquiry->target, waiter->python->binary.runtime, search.handle);
    if (inquiry_sees_host(inquiry) && find_memory(&search))
        search_family(&search);
    if (search.holder_count != 1 || !search.thread) {
        buffer_append_string(&finding->detail,
                             inquiry->host
                                 ? "the holder is unknown: no process of the family is seen to "
                                   "hold it. One that is killed leaves it locked"
                                 : "the holder is unknown, and may be another process");
        return;
    }
    ARRAY_PUSH(&finding->holders, search.thread);
    finding->wait.holders_inferred = finding->only_holders = true;
    if (search.process != inquiry->target->pid)
        finding->holder_process = search.process;
}
