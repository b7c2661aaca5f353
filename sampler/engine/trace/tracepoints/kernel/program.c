/* The kernel's side of --syscalls, compiled to BPF. It only reads, and only of the threads in its
 * map: those that psample asks for, and those that they make. */
#include "sampler/engine/trace/tracepoints/kernel/calls.h"

#include <linux/sched.h>

char licence_of_program[] SEC("license") = "GPL";

/* The processes that a search adds, by their ids. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 15);
    __uint(key_size, sizeof(int32_t));
    __uint(value_size, sizeof(uint8_t));
} asked SEC(".maps");

static __always_inline struct upid *upid_at(struct pid *pid, uint64_t level)
{
    return (struct upid *)((char *)pid + bpf_core_field_offset(struct pid, numbers) +
                           level * bpf_core_type_size(struct upid));
}

/* 0 if the task has no id in that pid namespace. */
static __always_inline int32_t id_in(struct task_struct *task, uint32_t level, uint64_t namespace)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, level);
    return BPF_CORE_READ(pid, level) >= level && (uint64_t)BPF_CORE_READ(upid, ns) == namespace
               ? BPF_CORE_READ(upid, nr)
               : 0;
}

static __always_inline int32_t our_id(struct task_struct *task)
{
    return id_in(task, state.pid_level, state.pid_namespace);
}

static __always_inline struct upid *innermost_upid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    return upid_at(pid, BPF_CORE_READ(pid, level));
}

/* psample runs this itself, once. */
SEC("raw_tp")
int learn_our_view(void *context)
{
    (void)context;
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct upid *upid = innermost_upid(task);
    state.pid_level = BPF_CORE_READ(task, thread_pid, level);
    state.pid_namespace = (uint64_t)BPF_CORE_READ(upid, ns);
    state.root_mount = (uint64_t)BPF_CORE_READ(task, fs, root.mnt);
    state.root_dentry = (uint64_t)BPF_CORE_READ(task, fs, root.dentry);
    return 0;
}

/* The draft's pieces are overwritten: the stack has no room for the map's value. */
static __always_inline long follow(struct draft *draft, const struct found_thread *found,
                                   enum call_phase phase, uint64_t flags)
{
    struct followed_thread *thread = (struct followed_thread *)draft->pieces;
    thread->phase = (uint8_t)phase;
    thread->entry = (struct event){.pid = found->pid, .tid = found->tid};
    return bpf_map_update_elem(&threads, &found->task, thread, flags);
}

static __always_inline struct found_thread identify(struct task_struct *task)
{
    return (struct found_thread){(uint64_t)task, our_id(BPF_CORE_READ(task, group_leader)),
                                 our_id(task)};
}

SEC("iter/task")
int find_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct draft *draft = find_draft(FOR_SEARCH);
    if (!task || !draft || task->flags & PF_EXITING)
        return 0;
    struct found_thread found = identify(task);
    if (!bpf_map_lookup_elem(&asked, &found.pid) || find_thread(found.task))
        return 0;
    /* A write that does not fit is made again, so it comes first. */
    if (!bpf_seq_write(context->meta->seq, &found, sizeof found) &&
        follow(draft, &found, CALL_UNKNOWN, BPF_NOEXIST) && !find_thread(found.task))
        __sync_fetch_and_add(&state.lost_others, 1);
    return 0;
}

static __always_inline void describe_program(struct draft *draft, struct task_struct *task)
{
    struct found_thread found = identify(task);
    struct upid *process = innermost_upid(BPF_CORE_READ(task, group_leader));
    struct upid *thread = innermost_upid(task);
    draft->event.time = now();
    draft->event.program.pid = found.pid;
    draft->event.program.tid = found.tid;
    draft->event.program.inner_pid = BPF_CORE_READ(process, nr);
    draft->event.program.inner_tid = BPF_CORE_READ(thread, nr);
    draft->event.program.stack_top = BPF_CORE_READ(task, mm, start_stack);
    add_kernel_string(draft, PIECE_THREAD_NAME, task->comm);
}

SEC("tp_btf/task_newtask")
int on_spawn(uint64_t *context)
{
    const uint64_t kernel_worker = CLONE_THREAD | CLONE_UNTRACED;
    struct task_struct *child = (struct task_struct *)context[0];
    struct followed_thread *parent = find_thread(bpf_get_current_task());
    struct draft *draft = find_draft(FOR_SPAWN);
    if (!parent || !draft || (context[1] & kernel_worker) == kernel_worker) {
        /* Its address may be that of a thread that was added just as it ended. */
        bpf_map_delete_elem(&threads, &child);
        return 0;
    }
    struct found_thread found = identify(child);
    if (follow(draft, &found, CALL_OUTSIDE, BPF_ANY)) {
        __sync_fetch_and_add(&state.lost_others, 1);
        return 0;
    }
    draft_begin(draft, parent, EVENT_SPAWN);
    describe_program(draft, child);
    send_at_once(draft);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(uint64_t *context)
{
    enum { ARGUMENTS_LIMIT = 128 << 10 };
    struct linux_binprm *program = (struct linux_binprm *)context[2];
    struct task_struct *task = bpf_get_current_task_btf();
    struct followed_thread *thread = find_thread(bpf_get_current_task());
    struct draft *draft = find_draft(FOR_EXEC);
    if (!thread || !draft)
        return 0;
    draft_begin(draft, thread, EVENT_EXEC);
    set_mode(draft, mode_of((void *)bpf_task_pt_regs(task)));
    describe_program(draft, task);
    uint64_t start = task->mm->arg_start, end = task->mm->arg_end;
    draft->event.program.arguments_start = start;
    draft->event.program.arguments_end = end;
    draft->event.program.has_interpreter = program->interp != program->filename;
    copy_bytes(draft, start, smaller(end - start, ARGUMENTS_LIMIT));
    add_kernel_string(draft, PIECE_EXEC_PATH, program->filename);
    add_file(draft, PIECE_EXECUTABLE, 0, (uint64_t)BPF_CORE_READ(task, mm, exe_file));
    if (settings.takes_stacks) {
        read_registers(draft);
        copy_mapping(draft, task->mm->start_code);
        copy_mapping(draft, register_at(draft, settings.places[MODE_NATIVE].pc));
        copy_mapping(draft, (uint64_t)BPF_CORE_READ(task, mm, context.vdso));
    }
    send_at_once(draft);
    thread->entry.tid = thread->entry.pid;
    /* An entry that was not seen cannot be made up from the new program's registers. */
    if (!is_in_call(thread))
        thread->phase = CALL_DROPPED;
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(uint64_t *context)
{
    (void)context;
    uint64_t key = bpf_get_current_task();
    struct followed_thread *thread = find_thread(key);
    struct draft *draft = find_draft(FOR_EXIT);
    if (!thread || !draft)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    int64_t time = now();
    if (settings.slower_than && time - thread->entry.time >= settings.slower_than)
        send_held_entry(thread);
    draft_begin(draft, thread, EVENT_EXIT);
    bool ends_process = task->signal->flags & SIGNAL_GROUP_EXIT;
    draft->event.time = time;
    draft->event.exit.ends_process = ends_process;
    draft->event.exit.status = ends_process ? task->signal->group_exit_code : task->exit_code;
    draft->event.exit.is_in_call = thread->phase == CALL_SENT || thread->phase == CALL_UNKNOWN;
    send_at_once(draft);
    bpf_map_delete_elem(&threads, &key);
    return 0;
}

/* These two can run in an interrupt, and so use no draft. */
static __always_inline void send_signal(const struct followed_thread *thread, struct event *event)
{
    event->kind = EVENT_SIGNAL;
    event->pid = thread->entry.pid;
    event->tid = thread->entry.tid;
    event->sequence = thread->entry.sequence;
    event->time = now();
    if (!send_in_bulk(event, sizeof *event))
        __sync_fetch_and_add(&state.lost_others, 1);
}

SEC("tp_btf/signal_deliver")
int on_signal_taken(uint64_t *context)
{
    struct followed_thread *thread = find_thread(bpf_get_current_task());
    struct event event = {0};
    if (thread && (int)context[0] != SIGKILL &&
        !bpf_probe_read_kernel(event.signal.info, sizeof event.signal.info, (void *)context[1]))
        send_signal(thread, &event);
    return 0;
}

/* With no tracer, a thread never takes a signal that is ignored, or that just ends the process. */
SEC("tp_btf/signal_generate")
int on_signal_sent(uint64_t *context)
{
    enum { NUMBER, CODE, SENDER };
    int number = (int)context[0], outcome = (int)context[4];
    struct task_struct *task = (struct task_struct *)context[2];
    struct followed_thread *thread = find_thread((uint64_t)task);
    if (!thread || number == SIGKILL)
        return 0;
    bool is_ending = task->signal->flags & SIGNAL_GROUP_EXIT;
    bool is_fatal =
        is_ending && outcome == TRACE_SIGNAL_DELIVERED && task->signal->group_exit_code == number;
    if (!is_fatal && (is_ending || outcome != TRACE_SIGNAL_IGNORED))
        return 0;

    struct event event = {0};
    struct task_struct *sender = (struct task_struct *)bpf_get_current_task();
    uint64_t info;
    bpf_probe_read_kernel(&info, sizeof info, &context[1]);
    event.signal.info[NUMBER] = (uint32_t)number;
    if (info == SEND_SIG_PRIV) {
        event.signal.info[CODE] = SI_KERNEL;
    } else if (info == SEND_SIG_NOINFO) {
        struct upid *receiver = innermost_upid(task);
        int32_t pid = id_in(BPF_CORE_READ(sender, group_leader), task->thread_pid->level,
                            (uint64_t)BPF_CORE_READ(receiver, ns));
        event.signal.info[SENDER] = (uint32_t)pid | bpf_get_current_uid_gid() << 32;
    } else {
        bpf_probe_read_kernel(event.signal.info, sizeof event.signal.info, (void *)info);
    }
    event.signal.is_fatal = is_fatal;
    event.signal.follows_call = is_fatal || find_thread((uint64_t)sender) == thread;
    send_signal(thread, &event);
    return 0;
}
