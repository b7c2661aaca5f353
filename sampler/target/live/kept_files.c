#include "sampler/target/live/kept_files.h"

#include "sampler/target/live/stand_ins.h"

#include <fcntl.h>
#include <sys/resource.h>

enum { TEXT_SIZE = 1536 };

static const char *const file_names[KEPT_FILE_COUNT] = {"schedstat", "syscall", "stat", "sched",
                                                        "children"};

struct kept_files kept_files_none(const struct target *process, pid_t tid)
{
    return (struct kept_files){.process = process, .tid = tid, .fds = {-1, -1, -1, -1, -1}};
}

static void close_from(struct kept_files *files, enum kept_file first)
{
    for (enum kept_file file = first; file < KEPT_FILE_COUNT; file++) {
        if (files->fds[file] >= 0)
            ++*files->spare;
        cleanup_fd(&files->fds[file]);
    }
}

void kept_files_close(struct kept_files *files)
{
    close_from(files, KEPT_SCHEDSTAT);
    proc_forget_call(files->process, files->tid);
}

void kept_files_keep_all(struct kept_files *files, bool keep_all)
{
    files->keep_all = keep_all;
    if (!keep_all)
        close_from(files, KEPT_SYSCALL);
}

static bool read_text(struct kept_files *files, enum kept_file file, char text[TEXT_SIZE])
{
    CLEANUP_FD int passing = -1;
    int fd = files->fds[file];
    if (fd < 0) {
        fd = passing = proc_open_thread_file(files->process, files->tid, file_names[file]);
        if (fd < 0)
            return false;
        if (files->spare && *files->spare && (files->keep_all || file == KEPT_SCHEDSTAT)) {
            --*files->spare;
            files->fds[file] = take_fd(&passing);
        }
    }
    ssize_t length = pread(fd, text, TEXT_SIZE - 1, 0);
    if (length < 0)
        return false;
    text[length] = '\0';
    errno = EINVAL; /* should the text not parse */
    return true;
}

bool kept_files_position(struct kept_files *files, struct thread_position *position)
{
    char text[TEXT_SIZE];
    bool is_read = read_text(files, KEPT_SYSCALL, text);
    if (is_read && text[0])
        return thread_position_parse(text, position);
    /* A sandbox leaves the file out, or puts an empty one over it. */
    struct thread_stat stat;
    if ((!is_read && errno != ENOENT && errno != ENOSYS) || !kept_files_stat(files, &stat))
        return false;
    stand_in_position(files->process, files->tid, &stat, position);
    return true;
}

bool kept_files_stat(struct kept_files *files, struct thread_stat *stat)
{
    char text[TEXT_SIZE];
    return read_text(files, KEPT_STAT, text) && thread_stat_parse(text, stat);
}

bool kept_files_charge_time(struct kept_files *files, int64_t *time)
{
    char text[TEXT_SIZE];
    return read_text(files, KEPT_SCHED, text) && charge_time_parse(text, time);
}

void kept_files_children(struct kept_files *files, struct id_array *pids)
{
    char text[TEXT_SIZE];
    if (!read_text(files, KEPT_CHILDREN, text) || text[0])
        proc_list_children(files->process, files->tid, pids);
}

static bool read_schedstat(struct kept_files *files, struct run_mark *mark)
{
    char text[TEXT_SIZE];
    return read_text(files, KEPT_SCHEDSTAT, text) && run_mark_parse(text, mark) && mark->run_count;
}

bool kept_files_run_mark(struct kept_files *files, struct run_mark *mark)
{
    if (read_schedstat(files, mark))
        return true;
    bool is_zero = errno == EINVAL;
    struct thread_stat stat;
    if (errno == ESRCH || !kept_files_stat(files, &stat))
        return false;
    /* A new thread may have had its first run since. */
    return (is_zero && read_schedstat(files, mark)) ||
           stand_in_run_mark(files->process, files->tid, &stat, mark);
}

size_t kept_files_prepare(size_t expected_threads)
{
    /* The rest is for processes, binaries and perf events. */
    enum { RESERVED = 48, MOST_OPEN = 1 << 20 };
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return 0;
    struct rlimit raised = {limit.rlim_max < MOST_OPEN ? limit.rlim_max : MOST_OPEN,
                            limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    size_t highest = expected_threads + 1000;
    int grows_table = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC,
                            highest < limit.rlim_cur ? highest : limit.rlim_cur - 1);
    cleanup_fd(&grows_table);
    return limit.rlim_cur > RESERVED ? (limit.rlim_cur - RESERVED) * 2 / 3 : 0;
}
