#include "sampler/engine/perf/tasks.h"

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/engine/perf/mappings.h"

#include <signal.h>

/* A thread goes on running in the kernel for a while after its exit record. */
#define EXIT_GRACE (100 * NS_PER_MS)
/* How often to look for tasks whose exit record was lost. */
#define CENSUS_INTERVAL (10 * NS_PER_SECOND)

struct task_thread {
    pid_t tid;
    char name[THREAD_NAME_SIZE];
    bool announced;
    int64_t exit_time; /* 0 while it lives */
    UT_hash_handle hh;
};

struct task_process {
    pid_t pid, parent;
    enum machine machine;
    bool is_in_exec;
    struct target *handle; /* NULL when it could not be opened */
    struct task_thread *threads;
    UT_hash_handle hh;
};

/* The kernel's records. The first serves for fork and exit. */
struct birth_record {
    struct perf_event_header header;
    pid_t pid, parent_pid, tid, parent_tid;
};

struct comm_record {
    struct perf_event_header header;
    pid_t pid, tid;
    char name[];
};

struct perf_event_attr task_record_attributes(void)
{
    struct perf_event_attr attributes = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attributes.sample_type = TASK_RECORD_SAMPLE_TYPE;
    attributes.sample_id_all = attributes.exclude_kernel = 1;
    attributes.task = attributes.comm = attributes.comm_exec = 1;
    attributes.mmap = attributes.mmap2 = 1;
    return attributes;
}

static bool is_birth_of(const struct perf_event_header *record, pid_t tid)
{
    return record->type == PERF_RECORD_FORK && ((const struct birth_record *)record)->tid == tid;
}

static bool is_exec_of(const struct perf_event_header *record, pid_t pid)
{
    return record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC &&
           ((const struct comm_record *)record)->pid == pid;
}

bool task_table_saw_birth(const struct task_table *table, pid_t tid)
{
    return perf_ring_set_holds(table->records, is_birth_of, tid);
}

static struct task_process *find_process(const struct task_table *table, pid_t pid)
{
    struct task_process *process;
    HASH_FIND_INT(table->processes, &pid, process);
    return process;
}

static struct task_thread *find_thread(const struct task_process *process, pid_t tid)
{
    struct task_thread *thread;
    HASH_FIND_INT(process->threads, &tid, thread);
    return thread;
}

static void retire_thread(struct task_table *table, struct task_process *process,
                          struct task_thread *thread)
{
    struct record exit = {.kind = RECORD_EXIT,
                          .exit = {.time = clock_to_unix(thread->exit_time),
                                   .pid = process->pid,
                                   .tid = thread->tid}};
    if (thread->announced && thread->exit_time)
        pipeline_post_record(table->host->pipeline, &exit);
    HASH_DEL(process->threads, thread);
    free(thread);
}

static void forget_process(struct task_table *table, struct task_process *process)
{
    struct task_thread *thread, *next;
    HASH_ITER(hh, process->threads, thread, next)
        retire_thread(table, process, thread);
    if (process->handle)
        target_destroy(process->handle);
    HASH_DEL(table->processes, process);
    free(process);
}

static void end_process(struct task_table *table, struct task_process *process)
{
    pid_t pid = process->pid;
    forget_process(table, process);
    pipeline_post_process_end(table->host->pipeline, pid);
}

void task_table_deinit(struct task_table *table)
{
    struct task_process *process, *next;
    HASH_ITER(hh, table->processes, process, next)
        forget_process(table, process);
}

/* With no name, it is read from /proc. */
static struct task_thread *add_thread(struct task_table *table, struct task_process *process,
                                      pid_t tid, const char *name)
{
    struct task_thread *thread = mem_zalloc(1, sizeof *thread), *former = find_thread(process, tid);
    struct thread_stat stat;
    thread->tid = tid;
    if (name || proc_read_stat_of(tid, &stat))
        snprintf(thread->name, sizeof thread->name, "%s", name ? name : stat.name);
    if (former)
        retire_thread(table, process, former);
    HASH_ADD_INT(process->threads, tid, thread);
    return thread;
}

static struct task_process *add_process(struct task_table *table, pid_t pid)
{
    struct task_process *process = mem_zalloc(1, sizeof *process);
    process->pid = pid;
    HASH_ADD_INT(table->processes, pid, process);
    return process;
}

/* /proc shows the present. That is of no use if the process has called exec since this record. */
static void open_handle(struct task_table *table, struct task_process *process)
{
    if (process->handle)
        target_destroy(TAKE(process->handle));
    DESTROY(target) struct target *handle = NULL;
    error_destroy(live_target_open(process->pid, &handle));
    if (handle && !perf_ring_set_holds(table->records, is_exec_of, process->pid)) {
        process->machine = handle->machine;
        process->handle = TAKE(handle);
    }
}

static void post_process(struct task_table *table, struct task_process *process, int64_t time,
                         bool is_fork)
{
    open_handle(table, process);
    struct target *handle = process->handle;
    const struct task_thread *leader = find_thread(process, process->pid);
    CLEANUP(buffer_deinit) struct buffer executable = {0};
    CLEANUP_FREE char *command_line = handle ? proc_read_command_line(handle) : NULL;
    struct process_record record = {.time = clock_to_unix(time),
                                    .pid = process->pid,
                                    .parent = process->parent,
                                    .machine = process->machine,
                                    .name = leader && *leader->name ? leader->name : NULL,
                                    .command_line = command_line};
    struct thread_status status;
    if (handle && proc_read_link(handle, "exe", &executable))
        record.executable = executable.data;
    if (handle && proc_read_status_of(process->pid, &status) && status.inner_pid != process->pid)
        record.inner_pid = status.inner_pid;
    (is_fork ? pipeline_post_fork : pipeline_post_process)(table->host->pipeline, &record, handle);
}

static struct task_process *adopt(struct task_table *table, pid_t pid)
{
    struct task_process *process = add_process(table, pid);
    struct thread_stat stat = {0};
    proc_read_stat_of(pid, &stat);
    process->parent = stat.parent;
    add_thread(table, process, pid, stat.name);
    return process;
}

static void post_adopted(struct task_table *table, struct task_process *process, int64_t time)
{
    post_process(table, process, time, false);
    if (process->handle)
        perf_post_present_mappings(table->host->pipeline, process->handle, time);
}

void task_table_add(struct task_table *table, pid_t pid, bool awaits_exec)
{
    if (find_process(table, pid))
        return;
    struct task_process *process = adopt(table, pid);
    if (!awaits_exec)
        post_adopted(table, process, clock_monotonic());
}

static struct task_process *find_or_adopt(struct task_table *table, pid_t pid, int64_t time)
{
    struct task_process *process = find_process(table, pid);
    if (!process && pid > 0 && table->host->settings->targets.machine_wide) {
        process = adopt(table, pid);
        post_adopted(table, process, time);
    }
    return process;
}

static void apply_fork(struct task_table *table, const struct birth_record *birth, int64_t time)
{
    const struct target_settings *targets = &table->host->settings->targets;
    bool is_thread = birth->pid != birth->tid;
    struct task_process *former = is_thread ? NULL : find_process(table, birth->pid);
    if (former)
        end_process(table, former);
    struct task_process *parent =
        is_thread ? find_process(table, birth->pid) : find_or_adopt(table, birth->parent_pid, time);
    if (!parent || birth->tid <= 0)
        return;
    const struct task_thread *creator = find_thread(parent, birth->parent_tid);
    const char *name = creator ? creator->name : NULL;
    if (is_thread) {
        add_thread(table, parent, birth->tid, name);
    } else if (targets->follow_children || targets->machine_wide || table->host->launched) {
        struct task_process *child = add_process(table, birth->pid);
        child->parent = parent->pid;
        child->machine = parent->machine;
        add_thread(table, child, birth->tid, name);
        post_process(table, child, time, true);
    }
}

static void apply_comm(struct task_table *table, const struct comm_record *comm, int64_t time)
{
    bool is_exec = comm->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    struct task_process *process = find_process(table, comm->pid);
    if (!process && is_exec && comm->pid > 0 && table->host->settings->targets.machine_wide)
        process = adopt(table, comm->pid);
    if (!process)
        return;
    struct task_thread *thread = find_thread(process, comm->tid);
    if (!thread || thread->exit_time)
        thread = add_thread(table, process, comm->tid, comm->name);
    snprintf(thread->name, sizeof thread->name, "%s", comm->name);
    thread->announced = false;
    process->is_in_exec |= is_exec;
    if (is_exec && comm->tid == comm->pid)
        post_process(table, process, time, false);
}

static void apply_exit(struct task_table *table, const struct birth_record *exit, int64_t time)
{
    const struct task_process *process = find_process(table, exit->pid);
    struct task_thread *thread = process ? find_thread(process, exit->tid) : NULL;
    if (thread)
        thread->exit_time = time;
}

void task_table_apply(struct task_table *table, const struct perf_event_header *record,
                      int64_t time)
{
    if (record->type == PERF_RECORD_FORK)
        apply_fork(table, (const void *)record, time);
    else if (record->type == PERF_RECORD_COMM)
        apply_comm(table, (const void *)record, time);
    else if (record->type == PERF_RECORD_MMAP2 &&
             find_or_adopt(table, perf_mapping_pid(record), time))
        perf_post_mapping(table->host->pipeline, record, time);
    else if (record->type == PERF_RECORD_EXIT)
        apply_exit(table, (const void *)record, time);
}

bool task_table_announce(struct task_table *table, struct perf_sample *sample)
{
    pid_t tid = sample->tid;
    struct task_process *process = find_or_adopt(table, sample->pid, sample->time);
    if (!process)
        return false;
    process->is_in_exec &= sample->in_kernel && !sample->stack_size;
    if (process->is_in_exec)
        sample->abi = PERF_SAMPLE_REGS_ABI_NONE;
    struct task_thread *thread = find_thread(process, tid);
    if (!thread)
        thread = add_thread(table, process, tid, NULL);
    if (!thread->announced) {
        struct record record = {.kind = RECORD_THREAD,
                                .thread = {.time = clock_to_unix(sample->time),
                                           .pid = process->pid,
                                           .tid = tid,
                                           .name = *thread->name ? thread->name : NULL}};
        pipeline_post_record(table->host->pipeline, &record);
    }
    thread->announced = true;
    return true;
}

static void sweep_threads(struct task_table *table, struct task_process *process, int64_t time,
                          bool is_census)
{
    struct task_thread *thread, *next;
    HASH_ITER(hh, process->threads, thread, next) {
        if (is_census && !thread->exit_time && kill(thread->tid, 0) < 0 && errno == ESRCH)
            thread->exit_time = clock_monotonic();
        if (thread->exit_time && thread->exit_time + EXIT_GRACE < time)
            retire_thread(table, process, thread);
    }
}

void task_table_sweep(struct task_table *table, int64_t time)
{
    if (time < table->next_sweep)
        return;
    table->next_sweep = time + EXIT_GRACE;
    bool is_census = time >= table->next_census;
    if (is_census)
        table->next_census = time + CENSUS_INTERVAL;
    struct task_process *process, *next;
    HASH_ITER(hh, table->processes, process, next) {
        sweep_threads(table, process, time, is_census);
        if (!process->threads && !(process->handle && target_is_current(process->handle)))
            end_process(table, process);
    }
}

void task_table_list_threads(const struct task_table *table, struct id_array *tids)
{
    for (const struct task_process *process = table->processes; process;
         process = process->hh.next) {
        if (!process->handle || !target_list_threads(process->handle, tids))
            ARRAY_PUSH(tids, process->pid);
    }
}
