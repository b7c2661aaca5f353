/* A container has a /proc of its own, which lists the same threads in the same order. */
#include "sampler/target/live/inner_ids.h"

#include "base/file.h"
#include "base/guarded_file.h"
#include "base/hash.h"

#include <fcntl.h>
#include <pthread.h>

enum { LINK_SIZE = 48, STAT_LIMIT = 4096, KNOWN_LIMIT = 1 << 16 };

struct known_thread {
    pid_t tid, inner_pid, inner_tid;
    uint64_t start_ticks;
    UT_hash_handle hh;
};

static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_thread *known_threads;

/* "" when it cannot be read. */
static const char *read_namespace(int proc, const char *process, char link[LINK_SIZE])
{
    CLEANUP_FREE char *path = mem_format("%s/ns/pid", process);
    ssize_t length = readlinkat(proc, path, link, LINK_SIZE - 1);
    link[length < 0 ? 0 : length] = '\0';
    return link;
}

static bool read_stat_in(int proc, pid_t pid, pid_t tid, struct thread_stat *stat)
{
    CLEANUP_FREE char *path = mem_format("%d/task/%d/stat", pid, tid);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return file_read_at(proc, path, STAT_LIMIT, &text) &&
           thread_stat_parse(buffer_string(&text), stat);
}

static bool are_alike(const struct thread_stat *one, const struct thread_stat *other)
{
    return one->start_ticks == other->start_ticks && one->main_stack_top == other->main_stack_top &&
           strcmp(one->name, other->name) == 0;
}

static void list_alike(int proc, const struct thread_stat *wanted, struct id_array *alike)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    proc_list_numbers(proc, ".", &pids);
    ARRAY_FOR_EACH(pid, &pids) {
        struct thread_stat stat;
        if (read_stat_in(proc, *pid, *pid, &stat) && are_alike(&stat, wanted))
            ARRAY_PUSH(alike, *pid);
    }
}

/* Forks of one moment are alike, and have their ids in the same order on both sides. */
static pid_t find_process(int outer, int inner, pid_t pid)
{
    struct thread_stat wanted;
    CLEANUP_ARRAY struct id_array outside = {0};
    CLEANUP_ARRAY struct id_array inside = {0};
    if (!read_stat_in(outer, pid, pid, &wanted))
        return 0;
    list_alike(inner, &wanted, &inside);
    if (inside.count == 1)
        return inside.items[0];
    list_alike(outer, &wanted, &outside);
    for (size_t i = 0; outside.count == inside.count && i < outside.count; i++) {
        if (outside.items[i] == pid)
            return inside.items[i];
    }
    return 0;
}

static void list_threads_in(int proc, pid_t pid, struct id_array *tids)
{
    CLEANUP_FREE char *path = mem_format("%d/task", pid);
    proc_list_numbers(proc, path, tids);
}

static void remember(struct known_thread thread)
{
    struct known_thread *old, *fresh = mem_copy(&thread, sizeof thread);
    if (HASH_COUNT(known_threads) >= KNOWN_LIMIT)
        HASH_DESTROY_ALL(known_threads, free);
    HASH_REPLACE_INT(known_threads, tid, fresh, old);
    free(old);
}

/* The lists count only if no thread came or went between them. */
static void learn_threads(int outer, int inner, pid_t pid)
{
    CLEANUP_ARRAY struct id_array before = {0};
    CLEANUP_ARRAY struct id_array inside = {0};
    CLEANUP_ARRAY struct id_array after = {0};
    pid_t inner_pid = find_process(outer, inner, pid);
    list_threads_in(outer, pid, &before);
    list_threads_in(inner, inner_pid, &inside);
    list_threads_in(outer, pid, &after);
    if (!inside.count || before.count != inside.count || after.count != inside.count)
        return;
    for (size_t i = 0; i < inside.count && before.items[i] == after.items[i]; i++) {
        struct thread_stat one, other;
        if (read_stat_in(outer, pid, before.items[i], &one) &&
            read_stat_in(inner, inner_pid, inside.items[i], &other) &&
            one.start_ticks == other.start_ticks)
            remember((struct known_thread){.tid = before.items[i],
                                           .inner_pid = inner_pid,
                                           .inner_tid = inside.items[i],
                                           .start_ticks = one.start_ticks});
    }
}

/* -1 unless the process has the /proc of its own namespace. */
static int open_inner_proc(int outer, const char *process, const char *namespace)
{
    char link[LINK_SIZE];
    CLEANUP_FREE char *path = mem_format("%s/root/proc", process);
    if (!guarded_answers(file_place_at(outer, path)))
        return -1;
    CLEANUP_FD int inner = openat(outer, path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return strcmp(read_namespace(inner, "1", link), namespace) == 0 ? take_fd(&inner) : -1;
}

static bool recall(pid_t tid, uint64_t start_ticks, struct thread_status *status)
{
    const struct known_thread *thread;
    HASH_FIND_INT(known_threads, &tid, thread);
    if (!thread || thread->start_ticks != start_ticks)
        return false;
    status->inner_pid = thread->inner_pid;
    status->inner_tid = thread->inner_tid;
    return true;
}

void inner_ids_find(pid_t tid, struct thread_status *status)
{
    char own[LINK_SIZE], own_thread[LINK_SIZE], theirs[LINK_SIZE];
    CLEANUP_FD int outer = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP_FREE char *process = mem_format("%d/task/%d", status->pid, tid);
    CLEANUP_FREE char *self = mem_format("self/task/%d", gettid());
    status->inner_pid = status->pid;
    status->inner_tid = tid;
    /* gVisor makes up another name for each link, so there namespaces cannot be told apart. */
    if (strcmp(read_namespace(outer, "self", own), read_namespace(outer, self, own_thread)) != 0 ||
        strcmp(read_namespace(outer, process, theirs), own) == 0)
        return;

    struct thread_stat stat;
    status->inner_pid = status->inner_tid = INNER_ID_UNKNOWN;
    if (!theirs[0] || !read_stat_in(outer, status->pid, tid, &stat))
        return;
    pthread_mutex_lock(&known_lock);
    if (!recall(tid, stat.start_ticks, status)) {
        CLEANUP_FD int inner = open_inner_proc(outer, process, theirs);
        if (inner >= 0)
            learn_threads(outer, inner, status->pid);
        recall(tid, stat.start_ticks, status);
    }
    pthread_mutex_unlock(&known_lock);
}
