#include "sampler/target/core/core_target.h"

#include "base/text.h"
#include "sampler/arch/arch.h"
#include "sampler/arch/core_layout.h"
#include "sampler/common/syscall_row.h"
#include "sampler/target/space/listing.h"
#include "sampler/target/space/locate.h"

#include <sys/param.h>

static const struct core_target *core_of(const struct target *target)
{
    return (const struct core_target *)target;
}

const struct core_binary *core_target_binary(const struct core_target *core,
                                             const struct mapping *mapping)
{
    return mapping->inode ? &core->binaries.list.items[mapping->inode - 1] : NULL;
}

/* The index of the first mapping that ends after the address. */
static size_t first_after(const struct core_target *core, uint64_t address)
{
    size_t low = 0, high = core->mappings.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (core->mappings.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t read_from_binary(const struct core_target *core, uint64_t address, void *out,
                               size_t size)
{
    size_t index = first_after(core, address);
    if (index == core->mappings.count)
        return 0;
    const struct mapping *mapping = &core->mappings.items[index];
    if (address < mapping->start || !mapping->inode || mapping->writable)
        return 0;
    return core_binary_read(core_target_binary(core, mapping),
                            mapping->offset + (address - mapping->start), out,
                            MIN(size, mapping->end - address));
}

static size_t read_memory(const struct target *target, uint64_t address, void *out, size_t size)
{
    size_t done = 0;
    for (size_t got = 1; got && done < size; done += got) {
        got =
            core_file_read(&core_of(target)->file, address + done, (char *)out + done, size - done);
        if (!got)
            got =
                read_from_binary(core_of(target), address + done, (char *)out + done, size - done);
    }
    return done;
}

static bool is_current(const struct target *target)
{
    (void)target;
    return true;
}

static bool list_threads(const struct target *target, struct id_array *tids)
{
    ARRAY_FOR_EACH(thread, &core_of(target)->file.threads)
        ARRAY_PUSH(tids, thread->tid);
    return true;
}

int32_t core_thread_syscall(const struct core_target *core, const struct core_thread *thread)
{
    int32_t number =
        (int32_t)thread->registers.value[machine_info(core->file.machine)->syscall_number];
    return number < 0 ? NO_SYSCALL : number;
}

static bool is_short_write(const struct core_target *core, const struct core_thread *thread)
{
    const struct machine_info *machine = machine_info(core->file.machine);
    const struct syscall_row *row =
        syscall_row_of(core->file.machine, core_thread_syscall(core, thread));
    const uint64_t *value = thread->registers.value;
    return row->reaction == SENDS && row->size_form == SIZE_PLAIN && row->size_argument &&
           value[machine->syscall_result] &&
           value[machine->syscall_result] < value[machine->syscall_arguments[row->size_argument]];
}

/* The dump ends every wait. It leaves as the result EINTR, a request for a restart, or the count of
 * what a write had done. One that has just timed out was waiting too, and as a rule goes back. */
static bool was_blocked(const struct core_target *core, const struct core_thread *thread)
{
    enum { FIRST_RESTART = 512, LAST_RESTART = 516 };
    const struct machine_info *machine = machine_info(core->file.machine);
    uint64_t failure = -thread->registers.value[machine->syscall_result];
    if (machine->word_size == sizeof(uint32_t))
        failure = (uint32_t)failure;
    return core_thread_syscall(core, thread) != NO_SYSCALL &&
           (failure == EINTR || failure == ETIMEDOUT ||
            (failure >= FIRST_RESTART && failure <= LAST_RESTART) || is_short_write(core, thread));
}

static bool read_position(const struct target *target, pid_t tid, struct thread_position *position)
{
    const struct core_thread *thread = core_file_thread(&core_of(target)->file, tid);
    if (!thread)
        return false;
    *position = thread_position_of(target->machine, &thread->registers,
                                   core_thread_syscall(core_of(target), thread));
    position->running = !was_blocked(core_of(target), thread);
    return true;
}

static bool read_stat(const struct target *target, pid_t tid, struct thread_stat *stat)
{
    const struct core_file *file = &core_of(target)->file;
    const struct core_thread *thread = core_file_thread(file, tid);
    /* A thread that the cut took, or that has another id here, must not pass for one that ended. */
    if (!thread && !file->lacks_notes && !core_of(target)->may_know_other_ids)
        return false;
    *stat =
        (struct thread_stat){.state = thread && was_blocked(core_of(target), thread) ? 'S' : 'R',
                             .parent = file->parent,
                             .forked_without_exec = file->forked_without_exec,
                             .thread_count = file->threads.count,
                             .cpu = -1};
    if (tid == file->pid)
        memcpy(stat->name, file->name, sizeof file->name);
    return true;
}

/* 0 unless a C library's descriptor, which starts with its own address, has a likely id there. */
static pid_t read_own_tid(const struct core_target *core, uint64_t descriptor, unsigned offset)
{
    enum { TID_LIMIT = 1 << 22 };
    uint64_t self = 0;
    pid_t tid = 0;
    core_file_read(&core->file, descriptor, &self, machine_info(core->file.machine)->word_size);
    if (self && self == descriptor)
        core_file_read(&core->file, self + offset, &tid, sizeof tid);
    return tid > 0 && tid <= TID_LIMIT ? tid : 0;
}

/* With no thread pointer, a descriptor is looked for where it is for all but the main thread. */
static bool knows_its_id(const struct core_target *core, const struct core_thread *thread,
                         unsigned offset)
{
    const struct machine_info *machine = machine_info(core->file.machine);
    const struct core_segment *stack =
        core_file_segment(&core->file, thread->registers.value[machine->sp]);
    if (thread->thread_pointer || !stack)
        return read_own_tid(core, thread->thread_pointer, offset) == thread->tid;
    uint8_t top[2 * SMALLEST_PAGE];
    uint64_t start = stack->end - sizeof top;
    size_t size = core_file_read(&core->file, start, top, sizeof top);
    for (size_t at = 0; at + offset + sizeof(pid_t) <= size; at += machine->word_size) {
        if (memcmp(top + at + offset, &thread->tid, sizeof(pid_t)) == 0 &&
            read_own_tid(core, start + at, offset))
            return true;
    }
    return false;
}

/* Where the descriptor lies below the thread pointer, its size depends on the library's version.
 * glibc's has the id just before an empty list of robust mutexes; musl's starts with its address.
 */
static pid_t read_tid_below(const struct core_target *core, uint64_t thread_pointer)
{
    enum { WORDS = 512, MUSL_WORDS = 32, MUSL_TID = 0x20, ROBUST_FUTEX_OFFSET = -32 };
    uint64_t words[WORDS] = {0};
    for (size_t i = 0; i < WORDS; i++)
        core_file_read(&core->file, thread_pointer - (WORDS - i) * sizeof *words, &words[i],
                       sizeof *words);
    for (size_t i = 2; i + 1 < WORDS; i++) {
        uint64_t address = thread_pointer - (WORDS - i) * sizeof *words;
        if (words[i - 1] == address && words[i] == address &&
            (int64_t)words[i + 1] == ROBUST_FUTEX_OFFSET)
            return MAX((pid_t)words[i - 2], 0);
    }
    pid_t tid = 0;
    for (size_t back = MUSL_WORDS; back && !tid; back--)
        tid = read_own_tid(core, thread_pointer - back * sizeof *words, MUSL_TID);
    return tid;
}

static void find_ids_below_pointers(struct core_target *core)
{
    bool all_have_one = true;
    ARRAY_FOR_EACH(thread, &core->file.threads) {
        pid_t tid =
            core->file.is_by_kernel ? thread->tid : read_tid_below(core, thread->thread_pointer);
        if (tid == thread->tid)
            return;
        all_have_one &= tid != 0;
    }
    core->has_ids_below_pointers = all_have_one;
    core->may_know_other_ids = !all_have_one;
}

/* The kernel writes the ids that a process knows, but a debugger those of its own pid namespace. */
static void find_inner_ids(struct core_target *core)
{
    const struct core_layout *layout = arch_core_layout(core->file.machine);
    unsigned found = 0;
    if (!layout->tid_offsets[0]) {
        find_ids_below_pointers(core);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(layout->tid_offsets); i++) {
        bool all_have_one = true;
        ARRAY_FOR_EACH(thread, &core->file.threads) {
            if (core->file.is_by_kernel || knows_its_id(core, thread, layout->tid_offsets[i]))
                return;
            all_have_one &= read_own_tid(core, thread->thread_pointer, layout->tid_offsets[i]) != 0;
        }
        if (all_have_one && !found)
            found = layout->tid_offsets[i];
    }
    core->inner_tid_offset = found;
    core->may_know_other_ids = !found;
}

/* A call that has returned has lost its first argument, which is then given as -1. */
static struct error *recover_syscalls(struct core_target *core)
{
    const struct machine_info *machine = machine_info(core->file.machine);
    const struct arch *arch = arch_of(core->file.machine);
    if (!arch->recover_syscall)
        return NULL;
    ARRAY_FOR_EACH(thread, &core->file.threads) {
        uint8_t bytes[2 * sizeof(uint32_t)];
        struct code_view code = {core->file.machine, bytes, 0,
                                 thread->registers.value[machine->pc] - sizeof(uint32_t)};
        code.size = read_memory(&core->target, code.address, bytes, sizeof bytes);
        size_t index = first_after(core, code.address);
        const struct mapping *mapping =
            index < core->mappings.count ? &core->mappings.items[index] : NULL;
        if (!code.size && mapping && mapping->inode && mapping->start <= code.address)
            return error_create("on %s only a thread's code shows whether it waits, and %s was not "
                                "found: give --exe or --sysroot, or set DEBUGINFOD_URLS",
                                machine->name, mapping->path);
        if (arch->recover_syscall(&code, &thread->registers) == CALL_HAS_RETURNED)
            registers_set(&thread->registers, machine->syscall_arguments[0], UINT64_MAX);
    }
    return NULL;
}

static pid_t inner_tid(const struct core_target *core, pid_t tid)
{
    const struct core_thread *thread = core_file_thread(&core->file, tid);
    if (thread && core->has_ids_below_pointers)
        return read_tid_below(core, thread->thread_pointer);
    return thread && core->inner_tid_offset
               ? read_own_tid(core, thread->thread_pointer, core->inner_tid_offset)
               : tid;
}

static bool read_status(const struct target *target, pid_t tid, struct thread_status *status)
{
    const struct core_target *core = core_of(target);
    *status = (struct thread_status){.pid = target->pid,
                                     .inner_pid = inner_tid(core, target->pid),
                                     .inner_tid = inner_tid(core, tid)};
    return core_file_thread(&core->file, tid);
}

static bool read_run_mark(const struct target *target, pid_t tid, struct run_mark *mark)
{
    *mark = (struct run_mark){.run_count = 1};
    return core_file_thread(&core_of(target)->file, tid);
}

static bool read_maps(const struct target *target, struct buffer *text)
{
    text->length = 0;
    ARRAY_FOR_EACH(mapping, &core_of(target)->mappings) {
        mapping_format(mapping, text);
        buffer_append_char(text, '\n');
    }
    return true;
}

static enum listing_outcome query_mappings(const struct target *target, struct mapping_query wanted,
                                           struct listing *listing)
{
    const struct core_target *core = core_of(target);
    for (size_t i = first_after(core, wanted.start);
         i < core->mappings.count && core->mappings.items[i].start < wanted.end && wanted.limit;
         i++) {
        if (mapping_query_selects(wanted, &core->mappings.items[i])) {
            listing_add(listing, core->mappings.items[i]);
            wanted.limit--;
        }
    }
    return LISTING_DONE;
}

static bool still_maps(const struct target *target, const struct mapping *mapping)
{
    (void)target, (void)mapping;
    return true;
}

static struct module *open_module(const struct target *target, struct module_search *search)
{
    const struct core_binary *binary = core_target_binary(core_of(target), search->mapping);
    if (!binary || !binary->image)
        return NULL;
    const char *path = image_info(binary->image)->name;
    struct module *module = locate_open(search, file_place_in_root(binary->root, path));
    search->build_id = (struct bytes){binary->id, binary->id_size};
    return binary->id_size ? locate_if_mapped(search, module) : locate_with_bias(search, module);
}

/* Whatever is now in the place of a file such as the perf map is not the process's. */
static int open_root(const struct target *target)
{
    (void)target;
    return -1;
}

static void destroy(struct target *target)
{
    struct core_target *core = (struct core_target *)target;
    ARRAY_DEINIT(&core->mappings);
    core_binaries_deinit(&core->binaries);
    core_file_deinit(&core->file);
    cleanup_fd(&core->sysroot);
    free(core);
}

static struct mapping with_permissions(struct mapping mapping, uint32_t flags)
{
    mapping.readable = flags & PF_R;
    mapping.writable = flags & PF_W;
    mapping.executable = flags & PF_X;
    return mapping;
}

static struct mapping mapping_of_file(struct core_target *core, size_t index)
{
    struct mapping mapping = core->file.files.items[index];
    mapping.inode = core->binaries.of_file[index] + 1;
    const struct core_binary *binary = core_target_binary(core, &mapping);
    const struct core_segment *segment = core_file_segment(&core->file, mapping.start);
    uint32_t likely =
        PF_R | (core_binary_has_code_at(binary, mapping.offset, core->file.page_size) ? PF_X : 0);
    mapping = with_permissions(mapping, segment ? segment->flags : likely);
    /* A core does not say. Taking it for private would make another process's lock an abandoned
     * one. */
    mapping.shared = !binary->image && !binary->headers.segments.count && !mapping.executable;
    mapping.path = binary->path;
    return mapping;
}

static void list_all_mappings(struct core_target *core)
{
    const struct core_file *file = &core->file;
    size_t next_file = 0;
    uint64_t covered = 0;
    ARRAY_FOR_EACH(segment, &file->segments) {
        for (; next_file < file->files.count && file->files.items[next_file].start < segment->end;
             next_file++) {
            ARRAY_PUSH(&core->mappings, mapping_of_file(core, next_file));
            covered = file->files.items[next_file].end;
        }
        struct mapping anonymous = {.start = MAX(segment->start, covered),
                                    .end = segment->end,
                                    .path = segment->start == file->vdso ? "[vdso]" : ""};
        if (anonymous.start < anonymous.end)
            ARRAY_PUSH(&core->mappings, with_permissions(anonymous, segment->flags));
    }
    for (; next_file < file->files.count; next_file++)
        ARRAY_PUSH(&core->mappings, mapping_of_file(core, next_file));
}

/* From here on the program is known by that path, so that a report finds it and its debug file. */
static struct error *use_executable(struct core_target *core, const char *path)
{
    struct core_binary *program = core->binaries.program;
    CLEANUP_FREE char *real = realpath(path, NULL);
    if (!real)
        return error_from_errno(errno, "--exe %s", path);
    if (!program)
        return error_create(
            "--exe is of no use: the core does not say where the program was mapped");
    if (!core_binary_try(program, &core->file, -1, real))
        return error_create("--exe %s", program->rejection ? program->rejection : path);
    program->path = arena_strdup(&core->file.paths, real);
    return NULL;
}

static struct error *find_binaries(struct core_target *core, const struct core_request *request)
{
    if (request->sysroot) {
        core->sysroot = open(request->sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (core->sysroot < 0)
            return error_from_errno(errno, "--sysroot %s", request->sysroot);
    }
    if (request->executable)
        TRY(use_executable(core, request->executable));
    ARRAY_FOR_EACH(binary, &core->binaries.list) {
        if (!binary->image && binary->may_be_code)
            core_binary_find(binary, &core->file,
                             (struct binary_places){core->sysroot, request->store});
    }
    if (request->fetch)
        request->fetch(&core->binaries, &core->file);
    /* Under its path, a report would take on trust the very file that was refused. */
    ARRAY_FOR_EACH(binary, &core->binaries.list) {
        if (binary->image || binary->build_id ||
            !(binary->code.count || binary->headers.segments.count))
            continue;
        CLEANUP_FREE char *name = mem_format("[%s]", text_base_name(binary->path));
        binary->path = arena_strdup(&core->file.paths, name);
    }
    return NULL;
}

struct error *core_target_open(int fd, const struct core_request *request, struct core_target **out)
{
    static const struct target_ops ops = {
        .read_memory = read_memory,
        .is_current = is_current,
        .list_threads = list_threads,
        .read_position = read_position,
        .read_stat = read_stat,
        .read_status = read_status,
        .read_run_mark = read_run_mark,
        .read_maps = read_maps,
        .query_mappings = query_mappings,
        .still_maps = still_maps,
        .open_module = open_module,
        .open_root = open_root,
        .destroy = destroy,
    };
    struct core_target *core = mem_alloc(sizeof *core);
    *core = (struct core_target){.target = {.ops = &ops, .is_one_instant = true, .references = 1},
                                 .sysroot = -1};
    DESTROY(target) struct target *target = &core->target;
    TRY(core_file_init(&core->file, fd));
    target->pid = core->file.pid;
    target->machine = core->file.machine;
    target->signature_bits = core->file.signature_bits ? core->file.signature_bits
                                                       : arch_of(target->machine)->signature_bits;
    core_binaries_init(&core->binaries, &core->file);
    TRY(find_binaries(core, request));
    list_all_mappings(core);
    TRY(recover_syscalls(core));
    find_inner_ids(core);
    *out = (struct core_target *)TAKE(target);
    return NULL;
}
