/* A file is opened when its parent's clone is read, or, if no file shows that clone, when the time
 * of its first line comes. So only the files of living threads are open, and a log with no times
 * still has each child after its clone. */
#include "report/import/strace/file_set.h"

#include "base/clock.h"
#include "base/intern.h"

#include <sys/resource.h>

#define DAY (86400 * NS_PER_SECOND)

struct member {
    const char *path;
    pid_t tid;
    bool has_parent, queued;
    enum strace_clock clock;
    int64_t time;         /* of its next line */
    uint64_t queue_order; /* counts up as files are queued */
    struct strace_reader reader;
    struct strace_line line; /* the next, if the reader has lines */
};

struct file_set {
    struct strace_log *log;
    ARRAY(struct member) members;
    struct interner tids;        /* gives the index of a member */
    ARRAY(struct member *) heap; /* the next to read is first */
    uint64_t queued_count;
    int64_t time;
};

static void close_member(struct member *member)
{
    if (member->reader.lines)
        lines_destroy(TAKE(member->reader.lines));
    strace_reader_deinit(&member->reader);
    member->reader = (struct strace_reader){0};
}

static void file_set_deinit(struct file_set *set)
{
    ARRAY_FOR_EACH(member, &set->members)
        close_member(member);
    ARRAY_DEINIT(&set->members);
    ARRAY_DEINIT(&set->heap);
    interner_deinit(&set->tids);
}

/* At equal times a child goes first, so that it has ended by the time its parent exits. */
static bool goes_first(const struct member *left, const struct member *right)
{
    return left->time != right->time ? left->time < right->time
                                     : left->queue_order > right->queue_order;
}

static void heap_push(struct file_set *set, struct member *member)
{
    ARRAY_PUSH(&set->heap, member);
    struct member **heap = set->heap.items;
    size_t place = set->heap.count - 1;
    for (; place && goes_first(member, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = member;
}

static struct member *heap_pop(struct file_set *set)
{
    struct member **heap = set->heap.items, *first = heap[0], *last = heap[--set->heap.count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < set->heap.count; place = child) {
        child += child + 1 < set->heap.count && goes_first(heap[child + 1], heap[child]);
        if (!goes_first(heap[child], last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

static struct member *child_of(const struct file_set *set, const struct strace_line *line)
{
    pid_t tid = strace_spawned_thread(line);
    uint32_t index = tid ? intern_find(&set->tids, &tid, sizeof tid) : INTERN_NONE;
    return index == INTERN_NONE ? NULL : &set->members.items[index];
}

/* Finds when the file starts, and whose parent it is. */
static struct error *scan_member(struct file_set *set, struct member *member)
{
    DESTROY(lines) struct lines *lines = NULL;
    TRY(lines_open(member->path, &lines));
    CLEANUP(strace_reader_deinit)
    struct strace_reader reader = {.lines = lines, .skipped_lines = &set->log->skipped_lines};
    for (bool found, first = true;; first = false) {
        struct strace_line line;
        TRY(strace_reader_next(&reader, &line, &found));
        if (!found)
            return NULL;
        if (first) {
            member->clock = line.prefix.clock;
            member->time = line.prefix.time;
        }
        struct member *child = child_of(set, &line);
        if (child)
            child->has_parent = true;
    }
}

static void queue_member(struct file_set *set, struct member *member, int64_t time)
{
    member->queued = true;
    member->queue_order = set->queued_count++;
    member->time = time;
    heap_push(set, member);
}

static bool has_clock(const struct member *member)
{
    return member->clock == STRACE_TIME_OF_DAY || member->clock == STRACE_UNIX_TIME;
}

static void queue_roots(struct file_set *set)
{
    /* The lowest id started first, as a rule. A time of day far before its start is the next day.
     */
    int64_t origin = set->members.items[0].time;
    for (size_t i = set->members.count; i-- > 0;) {
        struct member *member = &set->members.items[i];
        bool next_day = member->clock == STRACE_TIME_OF_DAY && member->time < origin - DAY / 2;
        if (!member->has_parent)
            queue_member(set, member, has_clock(member) ? member->time + (next_day ? DAY : 0) : 0);
    }
}

static struct error *advance(struct file_set *set, struct member *member)
{
    struct strace_skipped_lines counted_already = {.count = UINT32_MAX};
    if (!member->reader.lines) {
        TRY(lines_open(member->path, &member->reader.lines));
        member->reader.time = member->time;
    }
    bool found;
    member->reader.skipped_lines = &counted_already;
    struct error *error = strace_reader_next(&member->reader, &member->line, &found);
    member->reader.skipped_lines = NULL;
    if (error || !found) {
        close_member(member);
        return error;
    }
    member->line.prefix.tid = member->tid;
    member->time = member->clock == STRACE_NO_CLOCK ? 0 : member->line.prefix.time;
    heap_push(set, member);
    return NULL;
}

static struct error *merge(struct file_set *set)
{
    while (set->heap.count && !set->log->tasks.error) {
        struct member *member = heap_pop(set);
        if (member->reader.lines) {
            if (member->clock == STRACE_NO_CLOCK)
                member->line.prefix.time = set->time += NS_PER_US;
            strace_log_add(set->log, &member->line, NULL);
            struct member *child = child_of(set, &member->line);
            if (child && !child->queued)
                queue_member(set, child, member->time);
        }
        TRY(advance(set, member));
    }
    return NULL;
}

static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct error *strace_read_set(struct strace_log *log, char *const *paths, size_t count)
{
    CLEANUP(file_set_deinit) struct file_set set = {.log = log};
    allow_many_files();
    for (size_t i = 0; i < count; i++) {
        size_t prefix_length;
        pid_t tid = strace_path_thread(paths[i], &prefix_length);
        bool added;
        uint32_t index = intern(&set.tids, &tid, sizeof tid, &added);
        if (!added)
            return error_create("%s and %s are logs of the same thread: name only one",
                                set.members.items[index].path, paths[i]);
        ARRAY_PUSH(&set.members, (struct member){.path = paths[i], .tid = tid});
    }
    if (!set.members.count)
        return NULL;
    ARRAY_FOR_EACH(member, &set.members)
        TRY(scan_member(&set, member));
    queue_roots(&set);
    TRY(merge(&set));
    /* With reused ids, files can be each other's parents. */
    ARRAY_FOR_EACH(member, &set.members) {
        if (!member->queued) {
            queue_member(&set, member, member->time);
            TRY(merge(&set));
        }
    }
    if (set.members.items[0].clock == STRACE_TIME_DELTA)
        tasks_send_note(&log->tasks, "approximate-times", 1,
                        "%s: with -ff, the times of -r cannot be added up exactly; use -ttt",
                        log->name);
    return NULL;
}
