#include "sampler/target/live/host_view.h"

#include "base/file.h"
#include "base/guarded_file.h"
#include "base/hash.h"
#include "base/number.h"
#include "sampler/target/live/kernel_tables.h"
#include "sampler/target/live/sockets.h"
#include "sampler/target/live/thread.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { TABLE_SIZE_LIMIT = 256 << 20 };

static bool read_wchan(const struct target *process, pid_t tid, struct buffer *name)
{
    return proc_read_thread_file(process, tid, "wchan", name) && strcmp(name->data, "0") != 0;
}

/* Lines such as "[<0>] pipe_read+0x33e/0x420". */
static void read_kernel_stack(const struct target *process, pid_t tid, struct buffer *names)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    names->length = 0;
    if (!proc_read_thread_file(process, tid, "stack", &text))
        return;
    for (const char *line = text.data; line; line = table_next_line(line)) {
        const char *name = line + strcspn(line, " \n");
        if (*name++ != ' ')
            continue;
        if (names->length)
            buffer_append_char(names, '\n');
        buffer_append(names, name, strcspn(name, "+\n"));
    }
}

static bool has_timers(const struct target *process)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return proc_read_file(process, "timers", &text) && text.length;
}

static bool cgroup_file_has(const char *mount, const char *cgroup, const char *name,
                            const char *line)
{
    CLEANUP_FREE char *path = mem_format("/sys/fs/cgroup%s%s/%s", mount, cgroup, name);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return file_read_at(AT_FDCWD, path, TABLE_SIZE_LIMIT, &text) &&
           strstr(buffer_string(&text), line);
}

/* Lines such as "0::/docker/1f" and, in version 1, "6:freezer:/docker/1f". */
static bool read_freezer(const struct target *process, struct buffer *cgroup)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (char *rest = proc_read_file(process, "cgroup", &text) ? text.data : NULL; rest;) {
        char *path = strsep(&rest, "\n");
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        if (*controllers ? strcmp(controllers, "freezer") == 0 &&
                               cgroup_file_has("/freezer", path, "freezer.state", "FROZEN")
                         : cgroup_file_has("", path, "cgroup.events", "frozen 1") ||
                               cgroup_file_has("/unified", path, "cgroup.events", "frozen 1")) {
            cgroup->length = 0;
            buffer_append_string(cgroup, path);
            return true;
        }
    }
    return false;
}

static int ask_semaphore(void *set_and_number)
{
    const int *semaphore = set_and_number;
    return semctl(semaphore[0], semaphore[1], GETPID);
}

static pid_t last_semaphore_user(const struct target *process, int32_t set, uint16_t number)
{
    int pid = proc_call_in_namespace(process, "ns/ipc", ask_semaphore, (int[]){set, number});
    return pid > 0 ? pid : 0;
}

static bool read_caught_signals(const struct target *process, uint64_t *mask)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *value =
        proc_read_file(process, "status", &text) ? table_value(text.data, "SigCgt:") : NULL;
    return value && scan_hex(&value, mask);
}

static bool read_blocked_signals(const struct target *process, pid_t tid, uint64_t *mask)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *value = proc_read_thread_file(process, tid, "status", &text)
                            ? table_value(text.data, "SigBlk:")
                            : NULL;
    return value && scan_hex(&value, mask);
}

static bool read_residency(const struct target *process, uint64_t address, size_t count,
                           bool *resident)
{
    enum { PRESENT_BIT = 63 };
    CLEANUP_FD int page_map = proc_open(process, "pagemap", O_RDONLY);
    CLEANUP_FREE uint64_t *entries = mem_zalloc(count, sizeof *entries);
    off_t offset = (off_t)(address / (uint64_t)getpagesize() * sizeof *entries);
    ssize_t got = pread(page_map, entries, count * sizeof *entries, offset);
    for (size_t i = 0; i < count; i++)
        resident[i] = entries[i] >> PRESENT_BIT;
    return got == (ssize_t)(count * sizeof *entries);
}

static bool read_descriptor_name(const struct target *process, int32_t fd, struct buffer *name)
{
    CLEANUP_FREE char *path = mem_format("fd/%d", fd);
    return proc_read_link(process, path, name);
}

/* Empty when it cannot be read. */
static const char *read_descriptor_info(const struct target *process, int32_t fd,
                                        struct buffer *text)
{
    CLEANUP_FREE char *path = mem_format("fdinfo/%d", fd);
    return proc_read_file(process, path, text) ? text->data : "";
}

static void list_epoll_members(const struct target *process, int32_t fd, struct id_array *fds)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    uint64_t member;
    for (const char *cursor = read_descriptor_info(process, fd, &text);
         (cursor = table_value(cursor, "tfd:")) && scan_unsigned(&cursor, &member);)
        ARRAY_PUSH(fds, (int32_t)member);
}

static void list_ring_requests(const struct target *process, int32_t fd, struct id_array *opcodes)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    uint64_t opcode;
    for (const char *cursor = strstr(read_descriptor_info(process, fd, &text), "PollList:");
         cursor && (cursor = strstr(cursor, " op="));) {
        cursor += strlen(" op=");
        if (scan_unsigned(&cursor, &opcode))
            ARRAY_PUSH(opcodes, (int32_t)opcode);
    }
}

static pid_t process_of_pidfd(const struct target *process, int32_t fd)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *value = table_value(read_descriptor_info(process, fd, &text), "Pid:");
    uint64_t pid;
    return value && scan_unsigned(&value, &pid) ? (pid_t)pid : 0;
}

static bool identify_file(pid_t tid, int32_t fd, struct file_identity *file)
{
    CLEANUP_FREE char *path = mem_format("/proc/%d/fd/%d", tid, fd);
    CLEANUP_FD int located = open(path, O_PATH | O_CLOEXEC);
    struct stat found;
    if (!guarded_identify(located, &found))
        return false;
    *file = (struct file_identity){(uint64_t)major(found.st_dev) << 32 | minor(found.st_dev),
                                   found.st_ino, S_ISFIFO(found.st_mode)};
    return true;
}

/* The permissions of the link itself tell how the descriptor was opened. gVisor gives it all. */
static enum answer is_open_for(pid_t tid, int32_t fd, enum wait_access access)
{
    CLEANUP_FREE char *path = mem_format("/proc/%d/fd/%d", tid, fd);
    struct stat link;
    if (lstat(path, &link) < 0)
        return ANSWER_UNKNOWN;
    if (!(link.st_mode & S_IRWXO))
        return link.st_mode & (access == ACCESS_READ ? S_IRUSR : S_IWUSR) ? ANSWER_YES : ANSWER_NO;
    CLEANUP_FREE char *info = mem_format("/proc/%d/fdinfo/%d", tid, fd);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *flags = file_read_at(AT_FDCWD, info, TABLE_SIZE_LIMIT, &text)
                            ? table_value(buffer_string(&text), "flags:")
                            : NULL;
    if (!flags)
        return ANSWER_UNKNOWN;
    unsigned long other_end = access == ACCESS_READ ? O_WRONLY : O_RDONLY;
    return (strtoul(flags, NULL, 8) & O_ACCMODE) == other_end ? ANSWER_NO : ANSWER_YES;
}

/* From the lines of the file that start with `key`. */
static void read_locks(const char *path, const char *key, file_lock_array *locks)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!file_read_at(AT_FDCWD, path, TABLE_SIZE_LIMIT, &text))
        return;
    for (const char *line = buffer_string(&text); (line = table_value(line, key));
         line = table_next_line(line)) {
        struct file_lock lock;
        if (file_lock_parse(line, &lock))
            ARRAY_PUSH(locks, lock);
    }
}

static void list_descriptor_locks(pid_t tid, int32_t fd, file_lock_array *locks)
{
    CLEANUP_FREE char *path = mem_format("/proc/%d/fdinfo/%d", tid, fd);
    read_locks(path, "lock:", locks);
}

static void list_file_locks(file_lock_array *locks)
{
    read_locks("/proc/locks", "", locks);
}

static bool lists_file_locks(void)
{
    CLEANUP_FD int table = open("/proc/locks", O_PATH | O_CLOEXEC);
    return table >= 0;
}

static bool read_maps_of(pid_t tid, struct buffer *text)
{
    CLEANUP_FREE char *path = mem_format("/proc/%d/maps", tid);
    text->length = 0;
    if (file_read_at(AT_FDCWD, path, TABLE_SIZE_LIMIT, text))
        return true;
    text->length = 0;
    return errno == ENOENT || errno == ESRCH;
}

static enum answer share_address_space(pid_t tid, pid_t other)
{
    long order = syscall(SYS_kcmp, tid, other, KCMP_VM, 0, 0);
    return order < 0 ? ANSWER_UNKNOWN : order ? ANSWER_NO : ANSWER_YES;
}

static struct target *open_process(pid_t pid)
{
    struct target *process = NULL;
    error_destroy(live_target_open(pid, &process));
    return process;
}

static bool read_title_of(pid_t pid, struct buffer *title)
{
    DESTROY(target) struct target *process = open_process(pid);
    CLEANUP_FREE char *text = process ? proc_read_command_line(process) : NULL;
    title->length = 0;
    buffer_append_string(title, text ? text : "");
    return text;
}

/* Process 2 is the first kernel thread. It is in no other pid namespace than the machine's, and
 * hidepid shows it only to someone from whom it hides nothing. */
static enum wait_unseen unlisted_processes(void)
{
    const ino_t machines_namespace = 0xeffffffc; /* the kernel's PROC_PID_INIT_INO */
    struct thread_stat second;
    struct stat own;
    if (proc_read_stat_of(2, &second) && second.is_kernel_thread)
        return UNSEEN_NONE;
    return stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == machines_namespace
               ? UNSEEN_HIDDEN
               : UNSEEN_NAMESPACE;
}

static enum wait_unseen list_processes(struct id_array *pids)
{
    return proc_list_processes(pids) ? unlisted_processes() : UNSEEN_UNREADABLE;
}

struct file_scan {
    open_file_array *files;
    enum wait_unseen unseen;
};

static void note_unreadable(struct file_scan *scan)
{
    if (!scan->unseen)
        scan->unseen = UNSEEN_UNREADABLE;
}

/* Any failure leaves a gap, but for that of a process or a descriptor that has gone. */
static void note_failure(struct file_scan *scan)
{
    if (errno != ENOENT && errno != ESRCH)
        note_unreadable(scan);
}

/* Returns how many descriptors there were. */
static size_t scan_directory(struct file_scan *scan, pid_t pid, int directory_fd)
{
    CLEANUP_DIR DIR *directory = directory_fd < 0 ? NULL : fdopendir(directory_fd);
    if (!directory)
        note_failure(scan);
    size_t count = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int64_t fd;
        if (!parse_integer(entry->d_name, 0, INT32_MAX, &fd))
            continue;
        count++;
        char link[PATH_MAX];
        ssize_t length = readlinkat(directory_fd, entry->d_name, link, sizeof link);
        if (length > 0) {
            ARRAY_PUSH(scan->files,
                       (struct open_file){hash_bytes(link, (size_t)length), pid, (int32_t)fd});
        } else if (errno != ENAMETOOLONG) { /* no pipe, and no path that a waiter can have */
            note_failure(scan);
            if (errno == EACCES)
                break;
        }
    }
    return count;
}

static void scan_process(struct file_scan *scan, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    if (scan_directory(scan, pid, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)))
        return;
    /* A leader that has exited shows none of the descriptors that its other threads still have. */
    struct thread_stat stat;
    if (!proc_read_stat_of(pid, &stat) || stat.state != 'Z' || stat.thread_count <= 1)
        return;
    DESTROY(target) struct target *process = open_process(pid);
    if (!process)
        note_unreadable(scan);
    else
        scan_directory(scan, pid, proc_open(process, "fd", O_RDONLY | O_DIRECTORY));
}

static enum wait_unseen list_open_files(open_file_array *files)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    struct file_scan scan = {files, list_processes(&pids)};
    /* We keep a descriptor for each thread, and the supervisor has all that we inherited. */
    ARRAY_FOR_EACH(pid, &pids) {
        if (*pid != getpid())
            scan_process(&scan, *pid);
    }
    return scan.unseen;
}

const struct host_view live_host_view = {
    .read_wchan = read_wchan,
    .read_kernel_stack = read_kernel_stack,
    .has_timers = has_timers,
    .read_freezer = read_freezer,
    .last_semaphore_user = last_semaphore_user,
    .read_caught_signals = read_caught_signals,
    .read_blocked_signals = read_blocked_signals,
    .read_residency = read_residency,
    .read_descriptor_name = read_descriptor_name,
    .list_epoll_members = list_epoll_members,
    .list_descriptors = proc_list_descriptors,
    .list_ring_requests = list_ring_requests,
    .process_of_pidfd = process_of_pidfd,
    .socket_protocol = proc_socket_protocol,
    .network_id = proc_network_id,
    .list_inet_sockets = proc_list_inet_sockets,
    .read_unix_socket = proc_read_unix_socket,
    .list_backlogs = proc_list_backlogs,
    .list_queue_ages = proc_list_queue_ages,
    .identify_file = identify_file,
    .is_open_for = is_open_for,
    .list_descriptor_locks = list_descriptor_locks,
    .list_open_files = list_open_files,
    .list_processes = list_processes,
    .unlisted_processes = unlisted_processes,
    .list_file_locks = list_file_locks,
    .lists_file_locks = lists_file_locks,
    .list_children = proc_list_children,
    .read_stat_of = proc_read_stat_of,
    .read_title_of = read_title_of,
    .read_status_of = proc_read_status_of,
    .read_maps_of = read_maps_of,
    .share_address_space = share_address_space,
    .open_process = open_process,
};
