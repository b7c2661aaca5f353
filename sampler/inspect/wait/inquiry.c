#include "sampler/inspect/wait/inquiry.h"

#include "sampler/inspect/runtime/runtime.h"

#include <limits.h>
#include <signal.h>

enum { HOLDER_LIMIT = 256 };

void process_cache_deinit(struct process_cache *cache)
{
    ARRAY_DEINIT(&cache->libc.ranges);
    ARRAY_DEINIT(&cache->aliases);
}

void finding_deinit(struct finding *finding)
{
    buffer_deinit(&finding->type);
    buffer_deinit(&finding->object);
    buffer_deinit(&finding->detail);
    buffer_deinit(&finding->members);
    buffer_deinit(&finding->peers);
    buffer_deinit(&finding->holder_names);
    buffer_deinit(&finding->wchan);
    buffer_deinit(&finding->kernel_stack);
    ARRAY_DEINIT(&finding->holders);
}

static bool read_process(const void *process, uint64_t address, void *out, size_t size)
{
    return target_read_memory(process, address, out, size) == size;
}

bool inquiry_read(const struct inquiry *inquiry, uint64_t address, void *out, size_t size)
{
    return read_process(inquiry->target, address, out, size);
}

bool inquiry_in_own_namespace(const struct inquiry *inquiry)
{
    struct thread_status status;
    return target_read_status(inquiry->target, inquiry->tid, &status) && status.inner_tid &&
           (status.inner_tid != inquiry->tid || status.inner_pid != inquiry->target->pid);
}

void finding_note_unseen(struct finding *finding, enum wait_unseen unseen)
{
    if (unseen > finding->wait.unseen)
        finding->wait.unseen = unseen;
}

bool inquiry_sees_host(const struct inquiry *inquiry)
{
    if (!inquiry->host)
        finding_note_unseen(inquiry->finding, UNSEEN_HOST);
    return inquiry->host;
}

const struct open_file *inquiry_open_files(const struct inquiry *inquiry, const char *link,
                                           size_t *count)
{
    const struct open_file *files =
        host_cache_open_files(inquiry->host_cache, inquiry->host, link, count);
    finding_note_unseen(inquiry->finding, inquiry->host_cache->files_unseen);
    return files;
}

void inquiry_add_process(const struct inquiry *inquiry, pid_t pid)
{
    struct finding *finding = inquiry->finding;
    ARRAY_FOR_EACH(holder, &finding->holders) {
        if (*holder == pid)
            return;
    }
    struct thread_stat stat;
    if (finding->holders.count == HOLDER_LIMIT || !inquiry->host->read_stat_of(pid, &stat)) {
        finding->only_holders = false;
        return;
    }
    for (char *newline; (newline = strchr(stat.name, '\n'));)
        *newline = ' ';
    buffer_printf(&finding->holder_names, "%s%s", finding->holders.count ? "\n" : "", stat.name);
    ARRAY_PUSH(&finding->holders, pid);
    finding->wait.holders_are_processes = true;
}

static void read_wchan(const struct inquiry *inquiry, struct buffer *wchan)
{
    if (!inquiry->host || !inquiry->host->read_wchan(inquiry->target, inquiry->tid, wchan))
        wchan->length = 0;
}

static void inquire_path(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    char path[PATH_MAX];
    size_t size = target_read_memory(inquiry->target, inquiry->call->subject, path, sizeof path);
    finding->wait.kind = WAIT_FILE;
    buffer_append(&finding->object, path, strnlen(path, size));
}

/* A program times a pipe, a file lock or a child with alarm() or a timer, and one that reads its
 * own pipe is waiting for its signal handlers. Neither shows in the call. */
static bool signal_may_end_wait(const struct inquiry *inquiry)
{
    const struct finding *finding = inquiry->finding;
    const struct target *process = inquiry->target;
    uint64_t caught;
    if (inquiry->host->has_timers(process) ||
        !inquiry->host->read_caught_signals(process, &caught) || (caught >> (SIGALRM - 1) & 1))
        return true;
    /* libc keeps the first real-time signals for itself. */
    caught &= ~(UINT64_C(7) << 31);
    return caught && finding->wait.kind == WAIT_PIPE && finding->wait.access == ACCESS_READ &&
           finding->holders.count == 1 && finding->holders.items[0] == process->pid;
}

/* Only a process that is out of sight could end such a wait. */
static bool is_alone_with_its_pipe(const struct inquiry *inquiry)
{
    const struct finding *finding = inquiry->finding;
    struct thread_stat stat;
    return finding->wait.kind == WAIT_PIPE && finding->holders.count == 1 &&
           finding->holders.items[0] == inquiry->target->pid &&
           target_read_stat(inquiry->target, inquiry->tid, &stat) && stat.thread_count == 1;
}

static void inquire_by_shape(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    switch (inquiry->call->shape) {
    case SHAPE_FUTEX:
        inquire_futex(inquiry);
        break;
    case SHAPE_DESCRIPTOR:
    case SHAPE_SPLICE:
        inquire_descriptor(inquiry);
        break;
    case SHAPE_PATH:
        inquire_path(inquiry);
        break;
    case SHAPE_POLL:
    case SHAPE_SELECT:
    case SHAPE_EPOLL:
        inquire_descriptor_set(inquiry);
        break;
    case SHAPE_FLOCK:
    case SHAPE_FCNTL:
        inquire_file_lock(inquiry);
        break;
    case SHAPE_WAIT4:
    case SHAPE_WAITID:
        inquire_child(inquiry);
        break;
    case SHAPE_CLONE:
        inquire_vfork(inquiry);
        break;
    case SHAPE_SLEEP:
        finding->wait.kind = WAIT_SLEEP;
        break;
    case SHAPE_SIGNAL:
        inquire_pause(inquiry);
        break;
    case SHAPE_SYSV_SEMAPHORE:
        inquire_sysv_semaphore(inquiry);
        break;
    case SHAPE_FUTEX_VECTOR:
        inquire_futex_vector(inquiry);
        break;
    case SHAPE_RING:
        inquire_ring(inquiry);
        break;
    case SHAPE_RESTART:
    case SHAPE_OTHER:
        break;
    }
}

static bool has_thread_with_unknown_id(const struct target *process)
{
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        if (inner_tid_of(process, *tid) == INNER_ID_UNKNOWN)
            return true;
    }
    return false;
}

/* An owner that was not found is gone only if every thread's own id is known. */
static void doubt_gone_holder(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct thread_status status;
    if (!finding->wait.gone_holder || !target_read_status(inquiry->target, inquiry->tid, &status) ||
        !status.lacks_inner_ids ||
        (!finding->wait.shared && !has_thread_with_unknown_id(inquiry->target)))
        return;
    finding->detail.length = 0;
    buffer_printf(&finding->detail,
                  "its owner is thread %d of its own pid namespace, and this kernel does not say "
                  "which thread that is here",
                  finding->wait.gone_holder);
    finding->wait.gone_holder = 0;
}

static const char *text_or_null(struct buffer *text)
{
    return text->length ? buffer_string(text) : NULL;
}

static void complete_record(struct finding *finding, const struct wait_call *call)
{
    struct wait_record *wait = &finding->wait;
    wait->timed = call->timed && !finding->outlasts_timeout;
    wait->timeout = wait->timed ? call->timeout : 0;
    wait->holders = (struct id_list){finding->holders.items, finding->holders.count};
    wait->type = text_or_null(&finding->type);
    wait->object = text_or_null(&finding->object);
    wait->detail = text_or_null(&finding->detail);
    wait->members = text_or_null(&finding->members);
    wait->peers = text_or_null(&finding->peers);
    wait->holder_names = text_or_null(&finding->holder_names);
    wait->wchan = text_or_null(&finding->wchan);
    wait->kernel_stack = text_or_null(&finding->kernel_stack);
}

void inquire(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct wait_call *call = inquiry->call;
    finding_deinit(finding);
    *finding = (struct finding){.wait = {.pid = inquiry->target->pid, .tid = inquiry->tid}};
    inquiry->host_cache->stale = false;
    if (call->shape == SHAPE_RESTART) {
        CLEANUP(buffer_deinit) struct buffer wchan = {0};
        read_wchan(inquiry, &wchan);
        wait_call_resolve_restart(call, buffer_string(&wchan));
    }
    wait_call_read_timeout(call, (struct memory_source){read_process, inquiry->target});
    finding->wait.access = call->access;
    if (call_wants_database_lock(call))
        inquire_database_lock(inquiry);
    else if (inquiry->tried &&
             (lock_try_is_on_file(inquiry->tried) ? inquire_tried_file_lock(inquiry)
                                                  : inquire_tried_lock(inquiry)))
        finding->wait.retries = finding->may_change = true;
    else
        inquire_by_shape(inquiry);
    runtime_explain_wait(inquiry->runtime, inquiry);
    doubt_gone_holder(inquiry);
    inquire_circumstances(inquiry);
    if (inquiry->state == 'D' || finding->wait.kind == WAIT_OTHER ||
        finding->wait.access == ACCESS_OPEN)
        read_wchan(inquiry, &finding->wchan);
    if (inquiry->state == 'D' && inquiry->host)
        inquiry->host->read_kernel_stack(inquiry->target, inquiry->tid, &finding->kernel_stack);

    bool interruptible = call->shape != SHAPE_FUTEX && call->shape != SHAPE_SIGNAL &&
                         finding->wait.kind != WAIT_VFORK;
    if (!finding->holders.count ||
        (finding->only_holders && interruptible && inquiry->host && signal_may_end_wait(inquiry)))
        finding->only_holders = false;
    if (finding->only_holders && finding->wait.unseen && is_alone_with_its_pipe(inquiry))
        finding->wait.purpose = PURPOSE_RESULT;
    finding->only_holders &= !finding->wait.unseen;
    finding->may_change |= inquiry->host_cache->stale;
    complete_record(finding, call);
}
