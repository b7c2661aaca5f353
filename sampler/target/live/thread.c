#include "sampler/target/live/thread.h"

#include "base/file.h"
#include "base/number.h"
#include "sampler/target/live/inner_ids.h"
#include "sampler/target/live/kept_files.h"

#include <fcntl.h>

enum { STATUS_LIMIT = 1 << 20 };

bool proc_read_position(const struct target *process, pid_t tid, struct thread_position *position)
{
    struct kept_files files = kept_files_none(process, tid);
    return kept_files_position(&files, position);
}

bool proc_read_stat(const struct target *process, pid_t tid, struct thread_stat *stat)
{
    struct kept_files files = kept_files_none(process, tid);
    return kept_files_stat(&files, stat);
}

bool proc_read_run_mark(const struct target *process, pid_t tid, struct run_mark *mark)
{
    struct kept_files files = kept_files_none(process, tid);
    return kept_files_run_mark(&files, mark);
}

bool proc_read_bare_status(const struct target *process, pid_t tid, struct thread_status *status)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return proc_read_thread_file(process, tid, "status", &text) &&
           thread_status_parse(text.data, status);
}

static bool complete_status(pid_t tid, struct thread_status *status)
{
    if (status->lacks_inner_ids)
        inner_ids_find(tid, status);
    return true;
}

bool proc_read_status(const struct target *process, pid_t tid, struct thread_status *status)
{
    return proc_read_bare_status(process, tid, status) && complete_status(tid, status);
}

enum kernel_position proc_read_kernel_position(const struct target *process, pid_t tid,
                                               char call[CALL_NAME_SIZE])
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    proc_read_thread_file(process, tid, "stack", &text);
    return kernel_position_parse(buffer_string(&text), call);
}

uint64_t proc_count_transfers(const struct target *process, pid_t tid)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    proc_read_thread_file(process, tid, "io", &text);
    uint64_t total = 0, count;
    for (const char *at = buffer_string(&text);
         (at = strstr(at, "\nsysc")) && (at = strchr(at, ' '));) {
        at++;
        total += scan_unsigned(&at, &count) ? count : 0;
    }
    return total;
}

static bool read_file_of(pid_t tid, const char *name, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", tid, tid, name);
    CLEANUP_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && file_read_all(fd, STATUS_LIMIT, text);
}

bool proc_read_stat_of(pid_t pid, struct thread_stat *stat)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return read_file_of(pid, "stat", &text) && thread_stat_parse(buffer_string(&text), stat);
}

bool proc_read_status_of(pid_t pid, struct thread_status *status)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return read_file_of(pid, "status", &text) &&
           thread_status_parse(buffer_string(&text), status) && complete_status(pid, status);
}

bool proc_list_numbers(int parent, const char *path, struct id_array *ids)
{
    CLEANUP_FD int fd = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP_DIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return false;
    take_fd(&fd);
    size_t before = ids->count;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int64_t id;
        if (parse_integer(entry->d_name, 1, INT32_MAX, &id))
            ARRAY_PUSH(ids, (pid_t)id);
    }
    return ids->count > before;
}

bool proc_list_threads(const struct target *process, struct id_array *tids)
{
    return proc_list_numbers(proc_directory(process), "task", tids);
}

bool proc_list_processes(struct id_array *pids)
{
    return proc_list_numbers(AT_FDCWD, "/proc", pids);
}

/* For a kernel with no children files. It cannot tell threads apart, so the leader gets all. */
static void search_for_children(pid_t parent, struct id_array *pids)
{
    CLEANUP_ARRAY struct id_array all = {0};
    proc_list_processes(&all);
    ARRAY_FOR_EACH(pid, &all) {
        struct thread_stat stat;
        if (proc_read_stat_of(*pid, &stat) && stat.parent == parent)
            ARRAY_PUSH(pids, *pid);
    }
}

static void scan_ids(const char *cursor, struct id_array *pids)
{
    for (uint64_t pid; scan_unsigned(&cursor, &pid); cursor += *cursor == ' ')
        ARRAY_PUSH(pids, (pid_t)pid);
}

bool proc_list_children(const struct target *process, pid_t tid, struct id_array *pids)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!proc_read_thread_file(process, tid, "children", &text)) {
        if (access("/proc/thread-self/children", F_OK) == 0)
            return false;
        if (tid == process->pid)
            search_for_children(tid, pids);
        return true;
    }
    scan_ids(text.data, pids);
    return true;
}

void proc_list_own_children(struct id_array *pids)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (read_file_of(getpid(), "children", &text))
        scan_ids(buffer_string(&text), pids);
    else
        search_for_children(getpid(), pids);
}
