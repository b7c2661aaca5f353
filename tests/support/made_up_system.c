#include "tests/support/made_up_system.h"

#include "base/hash.h"
#include "format/syscalls.h"
#include "tests/support/test.h"

#include <inttypes.h>

enum { PC_IN_LIBC = 0x400100, STACK = 0x800000 };

struct made_up_system made_up;

static const struct made_up_process *process_of(const struct target *target)
{
    return (const struct made_up_process *)target;
}

/* With no target, in any process. */
static const struct made_up_thread *find_thread(const struct target *target, pid_t tid)
{
    ARRAY_FOR_EACH(thread, &made_up.threads) {
        if (thread->tid == tid && (!target || &thread->process->target == target))
            return thread;
    }
    return NULL;
}

static size_t read_memory(const struct target *target, uint64_t address, void *out, size_t size)
{
    if (made_up.runs_at_next_read)
        TAKE(made_up.runs_at_next_read)->mark.run_count++;
    uint64_t offset = address - MADE_UP_MEMORY;
    if (offset >= MADE_UP_MEMORY_SIZE)
        return 0;
    size = size < MADE_UP_MEMORY_SIZE - offset ? size : MADE_UP_MEMORY_SIZE - offset;
    memcpy(out, process_of(target)->memory + offset, size);
    return size;
}

static bool read_maps(UNUSED const struct target *target, struct buffer *text)
{
    text->length = 0;
    buffer_append_string(text, "00010000-00014000 rw-p 00000000 00:00 0\n"
                               "00014000-00018000 rw-s 00000000 00:01 9 /dev/shm/locks\n"
                               "00400000-00401000 r-xp 00000000 08:01 7 /lib/libc.so.6\n");
    return true;
}

static bool list_threads(const struct target *target, struct id_array *tids)
{
    ARRAY_FOR_EACH(thread, &made_up.threads) {
        if (&thread->process->target == target)
            ARRAY_PUSH(tids, thread->tid);
    }
    return true;
}

static bool read_position(const struct target *target, pid_t tid, struct thread_position *position)
{
    const struct made_up_thread *thread = find_thread(target, tid);
    if (thread)
        *position = thread->position;
    return thread;
}

static bool read_stat(const struct target *target, pid_t tid, struct thread_stat *stat)
{
    const struct made_up_thread *thread = find_thread(target, tid);
    if (thread)
        *stat = (struct thread_stat){.name = "made-up",
                                     .state = thread->state,
                                     .parent = thread->process->parent,
                                     .forked_without_exec = thread->process->forked_without_exec};
    return thread;
}

static bool read_status(const struct target *target, pid_t tid, struct thread_status *status)
{
    const struct made_up_thread *thread = find_thread(target, tid);
    pid_t pid = thread ? thread->process->target.pid : 0;
    *status = (struct thread_status){.pid = pid, .inner_pid = pid, .inner_tid = tid};
    return thread;
}

static bool read_run_mark(const struct target *target, pid_t tid, struct run_mark *mark)
{
    const struct made_up_thread *thread = find_thread(target, tid);
    if (thread)
        *mark = thread->mark;
    return thread;
}

static const struct made_up_descriptor *find_descriptor(pid_t tid, int32_t fd)
{
    const struct made_up_thread *thread = find_thread(NULL, tid);
    ARRAY_FOR_EACH(descriptor, &made_up.descriptors) {
        if (thread && descriptor->pid == thread->process->target.pid && descriptor->fd == fd)
            return descriptor;
    }
    return NULL;
}

static void name_descriptor(const struct made_up_descriptor *descriptor, struct buffer *name)
{
    name->length = 0;
    buffer_printf(name, descriptor->pipe_end ? "pipe:[%" PRIu64 "]" : "/file%" PRIu64,
                  descriptor->inode);
}

static bool read_descriptor_name(const struct target *target, int32_t fd, struct buffer *name)
{
    const struct made_up_descriptor *descriptor = find_descriptor(target->pid, fd);
    if (descriptor)
        name_descriptor(descriptor, name);
    return descriptor;
}

static bool identify_file(pid_t tid, int32_t fd, struct file_identity *file)
{
    const struct made_up_descriptor *descriptor = find_descriptor(tid, fd);
    if (descriptor)
        *file = (struct file_identity){0, descriptor->inode, descriptor->pipe_end};
    return descriptor;
}

static enum answer is_open_for(pid_t tid, int32_t fd, enum wait_access access)
{
    const struct made_up_descriptor *descriptor = find_descriptor(tid, fd);
    return !descriptor ? ANSWER_UNKNOWN : descriptor->pipe_end == access ? ANSWER_YES : ANSWER_NO;
}

static enum wait_unseen unlisted_processes(void)
{
    return made_up.unseen;
}

static enum wait_unseen list_open_files(open_file_array *files)
{
    CLEANUP(buffer_deinit) struct buffer name = {0};
    ARRAY_FOR_EACH(descriptor, &made_up.descriptors) {
        name_descriptor(descriptor, &name);
        ARRAY_PUSH(files, (struct open_file){hash_bytes(name.data, name.length), descriptor->pid,
                                             descriptor->fd});
    }
    return made_up.unseen;
}

static void list_file_locks(file_lock_array *locks)
{
    ARRAY_FOR_EACH(lock, &made_up.locks)
        ARRAY_PUSH(locks, *lock);
}

static bool has_timers(UNUSED const struct target *target)
{
    return false;
}

static bool read_caught_signals(const struct target *target, uint64_t *mask)
{
    *mask = process_of(target)->caught_signals;
    return true;
}

static bool list_children(const struct target *target, pid_t tid, struct id_array *pids)
{
    ARRAY_FOR_EACH(process, &made_up.processes) {
        if (tid == target->pid && process->parent == tid)
            ARRAY_PUSH(pids, process->target.pid);
    }
    return true;
}

static bool read_stat_of(pid_t tid, struct thread_stat *stat)
{
    return read_stat(NULL, tid, stat);
}

static bool read_status_of(pid_t tid, struct thread_status *status)
{
    return read_status(NULL, tid, status);
}

static bool read_maps_of(pid_t tid, struct buffer *text)
{
    text->length = 0;
    return !find_thread(NULL, tid) || read_maps(NULL, text);
}

void made_up_reset(void)
{
    made_up.processes.count = made_up.threads.count = 0;
    made_up.descriptors.count = made_up.locks.count = 0;
    made_up.unseen = UNSEEN_NONE;
    made_up.runs_at_next_read = NULL;
}

static bool lists_file_locks(void)
{
    return true;
}

static struct target *open_process(pid_t pid)
{
    const struct made_up_thread *leader = find_thread(NULL, pid);
    return leader ? target_share(&leader->process->target) : NULL;
}

struct made_up_process *made_up_process(pid_t pid, enum machine machine, bool has_host)
{
    /* Only the operations that the tests' waits need. */
    static const struct host_view host = {
        .has_timers = has_timers,
        .read_caught_signals = read_caught_signals,
        .read_descriptor_name = read_descriptor_name,
        .identify_file = identify_file,
        .is_open_for = is_open_for,
        .list_open_files = list_open_files,
        .unlisted_processes = unlisted_processes,
        .list_file_locks = list_file_locks,
        .lists_file_locks = lists_file_locks,
        .list_children = list_children,
        .read_stat_of = read_stat_of,
        .read_status_of = read_status_of,
        .read_maps_of = read_maps_of,
        .open_process = open_process,
    };
    static struct target_ops ops[2];
    ops[has_host] = (struct target_ops){
        .read_memory = read_memory,
        .list_threads = list_threads,
        .read_position = read_position,
        .read_stat = read_stat,
        .read_status = read_status,
        .read_run_mark = read_run_mark,
        .read_maps = read_maps,
        .host = has_host ? &host : NULL,
    };
    require(made_up.processes.count < MADE_UP_LIMIT);
    struct made_up_process *process = &made_up.processes.items[made_up.processes.count++];
    *process = (struct made_up_process){
        .target = {.ops = &ops[has_host], .pid = pid, .machine = machine, .references = 1}};
    return process;
}

struct made_up_thread *made_up_thread(struct made_up_process *process, pid_t tid)
{
    require(made_up.threads.count < MADE_UP_LIMIT);
    struct made_up_thread *thread = &made_up.threads.items[made_up.threads.count++];
    *thread = (struct made_up_thread){
        process, tid, 'R', {.running = true, .syscall = NO_SYSCALL}, {.run_count = 1}};
    return thread;
}

void made_up_write(struct made_up_process *process, uint64_t address, const void *bytes,
                   size_t size)
{
    require(address >= MADE_UP_MEMORY && address + size <= MADE_UP_MEMORY + MADE_UP_MEMORY_SIZE);
    memcpy(process->memory + (address - MADE_UP_MEMORY), bytes, size);
}

void made_up_open(pid_t pid, int32_t fd, uint64_t inode, enum wait_access pipe_end)
{
    require(made_up.descriptors.count < COUNT_OF(made_up.descriptors.items));
    made_up.descriptors.items[made_up.descriptors.count++] =
        (struct made_up_descriptor){pid, fd, inode, pipe_end};
}

void made_up_call(struct made_up_thread *thread, const char *name, const uint64_t *arguments)
{
    thread->state = 'S';
    thread->mark.run_count++;
    thread->position =
        (struct thread_position){.syscall = syscall_number(thread->process->target.machine, name),
                                 .sp = STACK,
                                 .pc = PC_IN_LIBC};
    require(thread->position.syscall >= 0);
    memcpy(thread->position.arguments, arguments, sizeof thread->position.arguments);
}

struct snapshot made_up_sample(const struct made_up_thread *thread)
{
    const struct target *target = &thread->process->target;
    const struct machine_info *machine = machine_info(target->machine);
    struct snapshot snapshot = {
        .time = clock_unix(),
        .pid = target->pid,
        .tid = thread->tid,
        .machine = target->machine,
        .state = thread->state,
        .syscall = thread->position.syscall,
        .blocked = thread->state != 'R',
        .mark = thread->mark,
    };
    registers_set(&snapshot.registers, machine->sp, thread->position.sp);
    registers_set(&snapshot.registers, machine->pc, thread->position.pc);
    for (unsigned i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers_set(&snapshot.registers, machine->syscall_arguments[i],
                      thread->position.arguments[i]);
    return snapshot;
}
