/* When the kernel refuses a priority-inheriting lock, because that would deadlock or its owner is
 * gone, the C library sleeps for ever, on a zero on its stack or in pause, and the mutex's address
 * is lost. The kernel has by then marked the mutex as contended, unless it is the thread's own, so
 * it can be found again in the process's memory. A mutex goes by its futex's address here. */
#include "sampler/inspect/wait/inquiry.h"

#include "base/text.h"
#include "format/maps.h"
#include "format/syscalls.h"
#include "sampler/inspect/locks/glibc.h"
#include "sampler/target/space/code.h"
#include "sampler/unwind/unwind.h"

enum {
    PAGES_AT_ONCE = 4096,
    PAGES_READ_LIMIT = 1 << 16,
    PAGES_CHECKED_LIMIT = 1 << 23,
    CANDIDATE_LIMIT = 256
};

struct candidate {
    uint64_t address;
    pid_t owner;
};

/* A thread that the kernel has queued on such a lock. Both ids are as the process sees them. */
struct queued {
    pid_t tid;
    uint64_t mutex; /* 0 for a thread that does something else */
};

struct mutex_search {
    const struct inquiry *inquiry;
    ARRAY(struct candidate) candidates;
    ARRAY(struct queued) threads;
    uint32_t *page;
    size_t page_size, pages_read, pages_checked;
    pid_t self;
};

static void mutex_search_deinit(struct mutex_search *search)
{
    ARRAY_DEINIT(&search->candidates);
    ARRAY_DEINIT(&search->threads);
    free(search->page);
}

/* FUTEX_WAITERS, and what can be a thread's id. */
static bool is_contended(uint32_t word)
{
    return word >> 23 == 0x100;
}

static bool read_mutex(const struct inquiry *inquiry, uint64_t futex, struct futex_object *object)
{
    const struct lock_library *library;
    for (size_t i = 0; (library = libc_candidate(inquiry_libc(inquiry), i)); i++) {
        if (library->read_inheriting_mutex(inquiry->target, futex, object))
            return true;
    }
    return false;
}

static void scan_page(struct mutex_search *search, uint64_t page)
{
    uint32_t *words = search->page;
    if (!inquiry_read(search->inquiry, page, words, search->page_size))
        return;
    search->pages_read++;
    for (size_t i = 0; i < search->page_size / sizeof *words; i++) {
        uint64_t address = page + i * sizeof *words;
        struct futex_object object;
        if ((is_contended(words[i]) || words[i] == (uint32_t)search->self) &&
            read_mutex(search->inquiry, address, &object))
            ARRAY_PUSH(&search->candidates, (struct candidate){address, object.owner});
    }
}

/* Reads only pages that are in memory, so the target neither grows nor waits for a disk. */
static bool scan_mapping(struct mutex_search *search, const struct mapping *mapping)
{
    const struct inquiry *inquiry = search->inquiry;
    uint64_t pages = (mapping->end - mapping->start) / search->page_size;
    for (uint64_t first = 0; first < pages; first += PAGES_AT_ONCE) {
        bool resident[PAGES_AT_ONCE] = {0};
        uint64_t start = mapping->start + first * search->page_size;
        size_t count = pages - first < PAGES_AT_ONCE ? pages - first : PAGES_AT_ONCE;
        search->pages_checked += count;
        if (search->pages_read > PAGES_READ_LIMIT || search->pages_checked > PAGES_CHECKED_LIMIT ||
            search->candidates.count > CANDIDATE_LIMIT ||
            (inquiry->host &&
             !inquiry->host->read_residency(inquiry->target, start, count, resident)))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!inquiry->host || resident[i])
                scan_page(search, start + i * search->page_size);
        }
    }
    return true;
}

static bool scan_memory(struct mutex_search *search)
{
    const struct target *process = search->inquiry->target;
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    search->page_size = machine_info(process->machine)->page_size;
    search->page = mem_alloc(search->page_size);
    if (!target_read_maps(process, &maps))
        return false;
    struct mapping mapping;
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &mapping);) {
        if (mapping.writable && !text_starts_with(mapping.path, "/dev/") &&
            !scan_mapping(search, &mapping))
            return false;
    }
    return true;
}

static void list_threads(struct mutex_search *search)
{
    const struct target *process = search->inquiry->target;
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        struct thread_position position;
        const char *name = target_read_position(process, *tid, &position) && !position.running
                               ? syscall_name(process->machine, position.syscall)
                               : NULL;
        bool queued = name && text_starts_with(name, "futex") &&
                      futex_inherits_priority(position.arguments[1]);
        ARRAY_PUSH(&search->threads, (struct queued){inner_tid_of(process, *tid),
                                                     queued ? position.arguments[0] : 0});
    }
    search->self = inner_tid_of(process, search->inquiry->tid);
}

static const struct queued *find_thread(const struct mutex_search *search, pid_t tid)
{
    ARRAY_FOR_EACH(thread, &search->threads) {
        if (thread->tid == tid)
            return thread;
    }
    return NULL;
}

static bool leads_back(const struct mutex_search *search, pid_t owner)
{
    for (size_t steps = 0; owner != search->self && steps < search->candidates.count; steps++) {
        const struct queued *thread = find_thread(search, owner);
        ARRAY_FOR_EACH(candidate, &search->candidates) {
            if (thread && candidate->address == thread->mutex)
                owner = candidate->owner;
        }
    }
    return owner == search->self;
}

/* 0 if the kernel had no reason to refuse it. One that nobody is queued on was marked for us. */
static unsigned likelihood(const struct mutex_search *search, const struct candidate *candidate)
{
    if (find_thread(search, candidate->owner) && !leads_back(search, candidate->owner))
        return 0;
    if (candidate->owner == search->self)
        return 1;
    bool has_queue = false;
    ARRAY_FOR_EACH(thread, &search->threads)
        has_queue |= thread->mutex == candidate->address;
    return has_queue ? 2 : 3;
}

static uint64_t search_mutex(const struct inquiry *inquiry)
{
    CLEANUP(mutex_search_deinit) struct mutex_search search = {.inquiry = inquiry};
    list_threads(&search);
    if (!search.self || !scan_memory(&search))
        return 0;
    unsigned best = 0;
    uint64_t address = 0;
    ARRAY_FOR_EACH(candidate, &search.candidates) {
        unsigned score = likelihood(&search, candidate);
        if (score >= best)
            address = score > best ? candidate->address : 0;
        best = score > best ? score : best;
    }
    return address;
}

void inquiry_find_refused_mutex(const struct inquiry *inquiry, struct futex_object *object)
{
    struct wait_call *call = inquiry->call;
    if (!call->searched)
        call->refused_mutex = search_mutex(inquiry);
    call->searched = true;
    if (call->refused_mutex)
        read_mutex(inquiry, call->refused_mutex, object);
}

/* 0 when it is not known. */
static uint64_t find_return_address(const struct inquiry *inquiry)
{
    enum { FRAME_LIMIT = 4 };
    const struct target *target = inquiry->target;
    const struct machine_info *machine = machine_info(target->machine);
    DESTROY(snapshot)
    struct snapshot *snapshot = snapshot_create(target->pid, inquiry->tid, target->machine);
    snapshot->time = clock_unix();
    snapshot->blocked = true;
    registers_set(&snapshot->registers, machine->sp, inquiry->call->sp);
    registers_set(&snapshot->registers, machine->pc, inquiry->call->pc);
    DESTROY(unwinder) struct unwinder *unwinder = unwinder_create(UNWINDER_CFI, FRAME_LIMIT);
    struct unwind_result result;
    unwind(unwinder, inquiry->space, snapshot, true, &result);
    /* On i386 the innermost frame is the vdso's. */
    size_t depth = target->machine == MACHINE_I386 ? 2 : 1;
    return result.stack.frame_count > depth ? result.stack.frames[depth].address : 0;
}

/* A program's own pause is the same call, so the function that made it has to tell. */
bool inquiry_pauses_for_refused_mutex(const struct inquiry *inquiry)
{
    const struct libc_code *libc = inquiry_libc(inquiry);
    if (libc->library != &glibc_locks || !libc_may_be_before(libc, GLIBC_REFUSED_ON_FUTEX) ||
        inquiry->call->timed || !inquiry->space || !libc_has_code_at(libc, inquiry->call->pc))
        return false;
    uint64_t caller = find_return_address(inquiry);
    if (!caller || !libc_has_code_at(libc, caller))
        return false;
    const struct region *region = space_find_code(inquiry->space, caller - 1, true).present;
    return region && region->module &&
           glibc_function_tests_deadlock(inquiry->target->machine, region->module->image,
                                         caller - 1 - region->bias);
}
