#include "sampler/target/live/process.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/guarded_file.h"
#include "sampler/arch/arch.h"
#include "sampler/target/live/host_view.h"
#include "sampler/target/live/mappings.h"
#include "sampler/target/live/stand_ins.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { FILE_LIMIT = 1 << 30 };

struct live_target {
    struct target target;
    int directory, tasks;
    int memory;       /* reads nothing once the process has ended or called exec */
    bool awaits_exec; /* when it was opened, it may still have had its parent's address space */
    struct found_calls *found_calls;
};

static const struct live_target *live_of(const struct target *process)
{
    return (const struct live_target *)process;
}

int proc_directory(const struct target *process)
{
    return live_of(process)->directory;
}

struct found_calls *proc_found_calls(const struct target *process)
{
    return live_of(process)->found_calls;
}

static int open_in_thread(const struct target *process, pid_t tid, const char *name, int flags)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%d/%s", tid, name);
    return openat(live_of(process)->tasks, path, flags | O_CLOEXEC);
}

size_t proc_count_threads(const struct target *process)
{
    struct stat status;
    return fstat(live_of(process)->tasks, &status) < 0 ? 0 : status.st_nlink - 2;
}

/* An errno value, or 0. */
static int try_executable_link(const struct target *process, pid_t tid)
{
    char path[48], first;
    snprintf(path, sizeof path, "task/%d/exe", tid);
    return readlinkat(proc_directory(process), path, &first, 1) < 0 ? errno : 0;
}

bool proc_thread_has_memory(const struct target *process, pid_t tid)
{
    int failure = try_executable_link(process, tid);
    return failure != ENOENT && failure != ESRCH;
}

bool proc_thread_denies_only_ptrace(const struct target *process, pid_t tid)
{
    struct thread_position position;
    return !target_read_position(process, tid, &position) && errno == EPERM &&
           !try_executable_link(process, tid);
}

bool proc_thread_denies_access(const struct target *process, pid_t tid)
{
    /* A thread that has just ended is refused in the same way. */
    struct thread_stat stat;
    return (try_executable_link(process, tid) == EACCES ||
            proc_thread_denies_only_ptrace(process, tid)) &&
           target_read_stat(process, tid, &stat) && !thread_state_is_dead(stat.state);
}

pid_t proc_live_thread(const struct target *process)
{
    if (proc_thread_has_memory(process, process->pid))
        return process->pid;
    CLEANUP_ARRAY struct id_array tids = {0};
    target_list_threads(process, &tids);
    ARRAY_FOR_EACH(tid, &tids) {
        if (proc_thread_has_memory(process, *tid))
            return *tid;
    }
    errno = ESRCH;
    return 0;
}

/* The folder that describes the address space. task/TID lacks map_files, but /proc/TID has it. */
static int open_live_folder(const struct target *process)
{
    pid_t tid = proc_live_thread(process);
    if (!tid)
        return -1;
    if (tid == process->pid)
        return fcntl(proc_directory(process), F_DUPFD_CLOEXEC, 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", tid);
    CLEANUP_FD int folder = open(path, O_PATH | O_CLOEXEC);
    return proc_thread_has_memory(process, tid) ? take_fd(&folder) : -1;
}

int proc_open(const struct target *process, const char *name, int flags)
{
    CLEANUP_FD int folder = open_live_folder(process);
    return folder < 0 ? -1 : openat(folder, name, flags | O_CLOEXEC);
}

static bool read_and_close(int opened, struct buffer *out)
{
    CLEANUP_FD int fd = opened;
    out->length = 0;
    bool complete = fd >= 0 && file_read_all(fd, FILE_LIMIT, out);
    buffer_string(out);
    return complete;
}

bool proc_read_file(const struct target *process, const char *name, struct buffer *out)
{
    return read_and_close(proc_open(process, name, O_RDONLY), out);
}

bool proc_read_thread_file(const struct target *process, pid_t tid, const char *name,
                           struct buffer *out)
{
    return read_and_close(open_in_thread(process, tid, name, O_RDONLY), out);
}

int proc_open_thread_file(const struct target *process, pid_t tid, const char *name)
{
    return open_in_thread(process, tid, name, O_RDONLY);
}

bool proc_read_link(const struct target *process, const char *name, struct buffer *out)
{
    out->length = 0;
    char *target = buffer_reserve(out, PATH_MAX);
    ssize_t length = readlinkat(proc_directory(process), name, target, PATH_MAX);
    if (length < 0) {
        CLEANUP_FD int folder = open_live_folder(process);
        length = folder < 0 ? -1 : readlinkat(folder, name, target, PATH_MAX);
    }
    out->length = length < 0 ? 0 : (size_t)length;
    buffer_string(out);
    return length >= 0;
}

char *proc_read_command_line(const struct target *process)
{
    enum { KEPT = 4096 };
    char text[KEPT];
    CLEANUP_FD int fd = proc_open(process, "cmdline", O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text);
    while (length > 0 && (text[length - 1] == '\0' || text[length - 1] == ' '))
        length--;
    for (ssize_t i = 0; i < length; i++) {
        if (!text[i])
            text[i] = ' ';
    }
    return length > 0 ? mem_strndup(text, (size_t)length) : NULL;
}

/* The width of the auxiliary vector tells the machine without touching a file system that may be
 * hung. It is empty only in the middle of exec. */
static enum machine find_machine(const struct target *process)
{
    uint32_t words[2] = {0};
    CLEANUP_FD int vector = proc_open(process, "auxv", O_RDONLY);
    if (read(vector, words, sizeof words) == sizeof words && words[0])
        return arch_machine_of_width(words[1] ? 4 : 8);
    Elf32_Ehdr header;
    CLEANUP_FD int executable =
        guarded_open(file_place_at(proc_directory(process), "exe"), 0, NULL);
    if (read(executable, &header, sizeof header) == sizeof header)
        return machine_from_elf(header.e_machine);
    return arch_machine_of_width(sizeof(void *));
}

static size_t read_memory(const struct target *process, uint64_t address, void *out, size_t size)
{
    ssize_t got = pread(live_of(process)->memory, out, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

static bool is_current(const struct target *process)
{
    /* A live address space fails at address 0, and a dead one reads as empty. */
    char byte;
    if (pread(live_of(process)->memory, &byte, 1, 0) == 0)
        return false;
    /* After vfork and exec, the old address space lives on in the parent. */
    struct thread_stat stat;
    return !live_of(process)->awaits_exec ||
           (target_read_stat(process, process->pid, &stat) && stat.forked_without_exec);
}

bool proc_process_has_ended(const struct target *process)
{
    /* A thread that takes over as the leader makes one reading fail. */
    for (int attempt = 0; attempt < 3; attempt++) {
        struct thread_stat stat;
        if (target_read_stat(process, process->pid, &stat) &&
            (!thread_state_is_dead(stat.state) || stat.thread_count > 1))
            return false;
    }
    return true;
}

static bool read_maps(const struct target *process, struct buffer *text)
{
    return proc_read_file(process, "maps", text);
}

static void destroy(struct target *process)
{
    struct live_target *live = (struct live_target *)process;
    cleanup_fd(&live->directory);
    cleanup_fd(&live->tasks);
    cleanup_fd(&live->memory);
    found_calls_destroy(live->found_calls);
    free(live);
}

static bool may_share_memory(pid_t pid, pid_t other)
{
    return syscall(SYS_kcmp, pid, other, KCMP_VM, 0, 0) <= 0;
}

struct error *live_target_open(pid_t pid, struct target **out)
{
    static const struct target_ops ops = {
        .read_memory = read_memory,
        .is_current = is_current,
        .list_threads = proc_list_threads,
        .read_position = proc_read_position,
        .read_stat = proc_read_stat,
        .read_status = proc_read_status,
        .read_run_mark = proc_read_run_mark,
        .read_maps = read_maps,
        .query_mappings = proc_query_mappings,
        .still_maps = proc_still_maps,
        .open_module = proc_open_module,
        .open_root = proc_open_root,
        .destroy = destroy,
        .host = &live_host_view,
    };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    struct live_target *live = mem_alloc(sizeof *live);
    *live = (struct live_target){.target = {.ops = &ops, .pid = pid, .references = 1},
                                 .directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                 .memory = -1,
                                 .found_calls = found_calls_create()};
    DESTROY(target) struct target *process = &live->target;
    live->tasks = live->directory < 0
                      ? -1
                      : openat(live->directory, "task", O_PATH | O_DIRECTORY | O_CLOEXEC);

    struct thread_stat stat;
    if (live->tasks >= 0 && proc_read_stat(process, pid, &stat)) {
        live->awaits_exec = stat.forked_without_exec && may_share_memory(pid, stat.parent);
        live->memory = proc_open(process, "mem", O_RDONLY);
    }
    if (live->memory < 0)
        return error_from_errno(errno == ENOENT ? ESRCH : errno, "cannot read process %d", pid);
    process->machine = find_machine(process);
    CLEANUP_FD int folder = open_live_folder(process);
    process->clock_offset = clock_offset_of(folder);
    *out = TAKE(process);
    return NULL;
}

void proc_list_descriptors(const struct target *process, struct id_array *fds)
{
    int directory_fd = proc_open(process, "fd", O_RDONLY | O_DIRECTORY);
    CLEANUP_DIR DIR *directory = directory_fd < 0 ? NULL : fdopendir(directory_fd);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int64_t fd;
        if (parse_integer(entry->d_name, 0, INT32_MAX, &fd))
            ARRAY_PUSH(fds, (int32_t)fd);
    }
}
