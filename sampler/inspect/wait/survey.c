#include "sampler/inspect/wait/survey.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/number.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum {
    TABLE_SIZE_LIMIT = 256 << 20,
    NETWORK_LIMIT = 16,
    REST_PER_COST = 200, /* half a percent of a core for each table */
};

void survey_deinit(struct survey *survey)
{
    ARRAY_FOR_EACH(table, &survey->socket_tables)
        ARRAY_DEINIT(&table->sockets);
    ARRAY_DEINIT(&survey->socket_tables);
    ARRAY_DEINIT(&survey->files);
    ARRAY_DEINIT(&survey->locks);
}

static bool begin_reading(struct survey *survey, struct reading *reading)
{
    if (reading->time && reading->time >= survey->needed) {
        if (reading->time >= survey->wanted)
            return false;
        if (clock_unix() - reading->time < reading->cost * REST_PER_COST) {
            survey->stale = true;
            return false;
        }
    }
    reading->time = clock_unix();
    return true;
}

static void end_reading(struct reading *reading)
{
    reading->cost = clock_unix() - reading->time;
}

/* Process 2 is the first kernel thread. It is in no other pid namespace than the machine's, and
 * hidepid shows it only to someone from whom it hides nothing. */
enum wait_unseen survey_unlisted(void)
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

enum wait_unseen survey_list_processes(struct id_array *pids)
{
    return proc_list_processes(pids) ? survey_unlisted() : UNSEEN_UNREADABLE;
}

static void note_unreadable(struct survey *survey)
{
    if (!survey->files_unseen)
        survey->files_unseen = UNSEEN_UNREADABLE;
}

/* Any failure leaves a gap, but for that of a process or a descriptor that has gone. */
static void note_failure(struct survey *survey)
{
    if (errno != ENOENT && errno != ESRCH)
        note_unreadable(survey);
}

/* Returns how many descriptors there were. */
static size_t scan_directory(struct survey *survey, pid_t pid, int directory_fd)
{
    CLEANUP_DIR DIR *directory = directory_fd < 0 ? NULL : fdopendir(directory_fd);
    if (!directory)
        note_failure(survey);
    size_t count = 0;
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int64_t fd;
        if (!parse_integer(entry->d_name, 0, INT32_MAX, &fd))
            continue;
        count++;
        char link[PATH_MAX];
        ssize_t length = readlinkat(directory_fd, entry->d_name, link, sizeof link);
        if (length > 0) {
            ARRAY_PUSH(&survey->files,
                       (struct open_file){hash_bytes(link, (size_t)length), pid, (int32_t)fd});
        } else if (errno != ENAMETOOLONG) { /* no pipe, and no path that a waiter can have */
            note_failure(survey);
            if (errno == EACCES)
                break;
        }
    }
    return count;
}

static void scan_process(struct survey *survey, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    if (scan_directory(survey, pid, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)))
        return;
    /* A leader that has exited shows none of the descriptors that its other threads still have. */
    struct thread_stat stat;
    if (!proc_read_stat_of(pid, &stat) || stat.state != 'Z' || stat.thread_count <= 1)
        return;
    DESTROY(target) struct target *process = NULL;
    DESTROY(error) struct error *error = live_target_open(pid, &process);
    if (error)
        note_unreadable(survey);
    else
        scan_directory(survey, pid, proc_open(process, "fd", O_RDONLY | O_DIRECTORY));
}

static int compare_open_files(const void *left_pointer, const void *right_pointer)
{
    const struct open_file *left = left_pointer, *right = right_pointer;
    int order = COMPARE(left->name_hash, right->name_hash);
    return order ? order : COMPARE(left->pid, right->pid);
}

static void scan_processes(struct survey *survey)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    survey->files.count = 0;
    survey->files_unseen = survey_list_processes(&pids);
    ARRAY_FOR_EACH(pid, &pids)
        scan_process(survey, *pid);
    ARRAY_SORT(&survey->files, compare_open_files);
    end_reading(&survey->files_reading);
}

const struct open_file *survey_open_files(struct survey *survey, const char *link, size_t *count)
{
    if (begin_reading(survey, &survey->files_reading))
        scan_processes(survey);
    uint64_t hash = hash_bytes(link, strlen(link));
    size_t first = 0;
    for (size_t end = survey->files.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (survey->files.items[middle].name_hash < hash)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < survey->files.count &&
           survey->files.items[first + *count].name_hash == hash)
        ++*count;
    return *count ? &survey->files.items[first] : NULL;
}

void survey_read_locks(struct survey *survey)
{
    if (!begin_reading(survey, &survey->locks_reading))
        return;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    survey->locks.count = 0;
    if (file_read_at(AT_FDCWD, "/proc/locks", TABLE_SIZE_LIMIT, &text)) {
        for (const char *line = buffer_string(&text); line; line = table_next_line(line)) {
            struct file_lock lock;
            if (file_lock_parse(line, &lock))
                ARRAY_PUSH(&survey->locks, lock);
        }
    }
    end_reading(&survey->locks_reading);
}

static int compare_inodes(const void *left, const void *right)
{
    return COMPARE(((const struct inet_socket *)left)->inode,
                   ((const struct inet_socket *)right)->inode);
}

static void read_sockets(struct socket_table *table, const struct target *process, const char *name)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!proc_read_file(process, name, &text))
        return;
    for (const char *line = buffer_string(&text); line; line = table_next_line(line)) {
        struct inet_socket socket;
        if (inet_socket_parse(line, &socket) && socket.inode)
            ARRAY_PUSH(&table->sockets, socket);
    }
}

static struct socket_table *find_socket_table(struct survey *survey, uint64_t network,
                                              bool datagrams)
{
    struct socket_table *oldest = NULL;
    ARRAY_FOR_EACH(table, &survey->socket_tables) {
        if (table->network == network && table->datagrams == datagrams)
            return table;
        if (!oldest || table->reading.time < oldest->reading.time)
            oldest = table;
    }
    struct socket_table fresh = {.network = network, .datagrams = datagrams};
    if (oldest && survey->socket_tables.count == NETWORK_LIMIT) {
        ARRAY_DEINIT(&oldest->sockets);
        *oldest = fresh;
        return oldest;
    }
    ARRAY_PUSH(&survey->socket_tables, fresh);
    return &survey->socket_tables.items[survey->socket_tables.count - 1];
}

const struct socket_table *survey_sockets(struct survey *survey, const struct target *process,
                                          bool datagrams)
{
    CLEANUP(buffer_deinit) struct buffer link = {0};
    uint64_t network =
        proc_read_link(process, "ns/net", &link) ? hash_bytes(link.data, link.length) : 0;
    struct socket_table *table = find_socket_table(survey, network, datagrams);
    if (begin_reading(survey, &table->reading)) {
        table->sockets.count = 0;
        read_sockets(table, process, datagrams ? "net/udp" : "net/tcp");
        read_sockets(table, process, datagrams ? "net/udp6" : "net/tcp6");
        ARRAY_SORT(&table->sockets, compare_inodes);
        end_reading(&table->reading);
    }
    return table;
}

const struct inet_socket *socket_table_find(const struct socket_table *table, uint64_t inode)
{
    struct inet_socket key = {.inode = inode};
    return table->sockets.count ? bsearch(&key, table->sockets.items, table->sockets.count,
                                          sizeof key, compare_inodes)
                                : NULL;
}
