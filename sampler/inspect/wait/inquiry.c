#include "sampler/inspect/wait/inquiry.h"

#include "base/number.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>

enum { HOLDER_LIMIT = 256 };

void finding_deinit(struct finding *finding)
{
    buffer_deinit(&finding->type);
    buffer_deinit(&finding->object);
    buffer_deinit(&finding->members);
    buffer_deinit(&finding->holder_names);
    buffer_deinit(&finding->wchan);
    buffer_deinit(&finding->kernel_stack);
    ARRAY_DEINIT(&finding->holders);
}

static bool read_process(const void *process, uint64_t address, void *out, size_t size)
{
    return target_read_memory(process, address, out, size) == size;
}

struct memory_source inquiry_memory(const struct inquiry *inquiry)
{
    return (struct memory_source){read_process, inquiry->process->proc};
}

bool inquiry_read(const struct inquiry *inquiry, uint64_t address, void *out, size_t size)
{
    return read_process(inquiry->process->proc, address, out, size);
}

bool inquiry_read_fd_link(const struct inquiry *inquiry, int32_t fd, struct buffer *out)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", fd);
    return proc_read_link(inquiry->process->proc, name, out);
}

bool stat_descriptor(pid_t tid, int32_t fd, int flags, struct statx *out)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    return statx(AT_FDCWD, path, flags | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MODE | STATX_INO,
                 out) == 0;
}

bool inquiry_read_fd_info(const struct inquiry *inquiry, int32_t fd, struct buffer *out)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    return proc_read_file(inquiry->process->proc, name, out);
}

bool inquiry_in_own_namespace(const struct inquiry *inquiry)
{
    struct thread_status status;
    return target_read_status(inquiry->process->proc, inquiry->tid, &status) && status.inner_tid &&
           (status.inner_tid != inquiry->tid || status.inner_pid != inquiry->process->pid);
}

void finding_note_unseen(struct finding *finding, enum wait_unseen unseen)
{
    if (unseen > finding->unseen)
        finding->unseen = unseen;
}

const struct open_file *inquiry_open_files(const struct inquiry *inquiry, const char *link,
                                           size_t *count)
{
    const struct open_file *files = survey_open_files(inquiry->survey, link, count);
    finding_note_unseen(inquiry->finding, inquiry->survey->files_unseen);
    return files;
}

void finding_add_process(struct finding *finding, pid_t pid)
{
    ARRAY_FOR_EACH(holder, &finding->holders) {
        if (*holder == pid)
            return;
    }
    if (finding->holders.count == HOLDER_LIMIT) {
        finding->only_holders = false;
        return;
    }
    struct thread_stat stat;
    if (!proc_read_stat_of(pid, &stat)) {
        finding->only_holders = false;
        return;
    }
    for (char *newline; (newline = strchr(stat.name, '\n'));)
        *newline = ' ';
    buffer_printf(&finding->holder_names, "%s%s", finding->holders.count ? "\n" : "", stat.name);
    ARRAY_PUSH(&finding->holders, pid);
    finding->holders_are_processes = true;
}

static void read_wchan(const struct inquiry *inquiry, struct buffer *wchan)
{
    if (!proc_read_thread_file(inquiry->process->proc, inquiry->tid, "wchan", wchan) ||
        strcmp(buffer_string(wchan), "0") == 0)
        wchan->length = 0;
}

/* Lines such as "[<0>] pipe_read+0x33e/0x420". Only root may read them. */
static void read_kernel_stack(const struct inquiry *inquiry)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct buffer *out = &inquiry->finding->kernel_stack;
    if (!proc_read_thread_file(inquiry->process->proc, inquiry->tid, "stack", &text))
        return;
    for (const char *line = buffer_string(&text); line; line = table_next_line(line)) {
        const char *name = line + strcspn(line, " \n");
        if (*name++ != ' ')
            continue;
        if (out->length)
            buffer_append_char(out, '\n');
        buffer_append(out, name, strcspn(name, "+\n"));
    }
}

static void inquire_path(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    char path[PATH_MAX];
    size_t size =
        target_read_memory(inquiry->process->proc, inquiry->call->subject, path, sizeof path);
    finding->kind = WAIT_FILE;
    buffer_append(&finding->object, path, strnlen(path, size));
}

/* A program times a pipe, a file lock or a child with alarm() or a timer, and one that reads its
 * own pipe is waiting for its signal handlers. Neither shows in the call. */
static bool signal_may_end_wait(const struct inquiry *inquiry)
{
    const struct finding *finding = inquiry->finding;
    const struct target *process = inquiry->process->proc;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (proc_read_file(process, "timers", &text) && text.length)
        return true;
    const char *mask = proc_read_file(process, "status", &text)
                           ? table_value(buffer_string(&text), "SigCgt:")
                           : NULL;
    uint64_t caught;
    if (!mask || !scan_hex(&mask, &caught) || (caught >> (SIGALRM - 1) & 1))
        return true;
    /* libc keeps the first real-time signals for itself. */
    caught &= ~(UINT64_C(7) << 31);
    return caught && finding->kind == WAIT_PIPE && finding->access == ACCESS_READ &&
           finding->holders.count == 1 && finding->holders.items[0] == process->pid;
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
        finding->kind = WAIT_SLEEP;
        break;
    case SHAPE_SIGNAL:
        finding->kind = WAIT_SIGNAL;
        break;
    case SHAPE_SYSV_SEMAPHORE:
        finding->kind = WAIT_SEMAPHORE;
        buffer_append_string(&finding->type, "System V");
        buffer_printf(&finding->object, "set %d", (int)inquiry->call->subject);
        break;
    case SHAPE_RESTART:
    case SHAPE_OTHER:
        break;
    }
}

void inquire(const struct inquiry *inquiry)
{
    struct finding *finding = inquiry->finding;
    struct wait_call *call = inquiry->call;
    if (call->shape == SHAPE_RESTART) {
        CLEANUP(buffer_deinit) struct buffer wchan = {0};
        read_wchan(inquiry, &wchan);
        wait_call_resolve_restart(call, buffer_string(&wchan));
    }
    wait_call_read_timeout(call, inquiry_memory(inquiry));
    finding->access = call->access;
    inquire_by_shape(inquiry);
    if (inquiry->state == 'D' || finding->kind == WAIT_OTHER || finding->access == ACCESS_OPEN)
        read_wchan(inquiry, &finding->wchan);
    if (inquiry->state == 'D')
        read_kernel_stack(inquiry);

    bool interruptible = call->shape != SHAPE_FUTEX && finding->kind != WAIT_VFORK;
    if (!finding->holders.count || finding->unseen ||
        (finding->only_holders && interruptible && signal_may_end_wait(inquiry)))
        finding->only_holders = false;
}
