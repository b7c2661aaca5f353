/* A line may come before the one that says whose it is: a child runs before its parent's clone
 * returns, and the first thread has no id in its first lines. Such lines wait here. */
#include "base/intern.h"
#include "report/import/strace/log.h"

#include <utlist.h>

enum { WAITING_BYTES_LIMIT = 8 << 20, PID_LIMIT = 9999999 };

struct waiting_line {
    struct strace_line line;
    size_t size;
    struct waiting_line *prev, *next;
    char text[];
};

struct lookahead {
    struct strace_log *log;
    struct waiting_line *waiting;
    size_t waiting_bytes;
    struct interner children; /* of the clones in waiting lines */
    ARRAY(pid_t) parents;     /* by children; 0 for a line with no id */
    pid_t fallback_tid;
    bool first_settled, first_in_clone, saw_call, saw_id;
    struct interner later_threads; /* known not to be the first */
};

static void lookahead_deinit(struct lookahead *ahead)
{
    struct waiting_line *item, *following;
    DL_FOREACH_SAFE(ahead->waiting, item, following)
    {
        free(item);
    }
    interner_deinit(&ahead->children);
    interner_deinit(&ahead->later_threads);
    ARRAY_DEINIT(&ahead->parents);
}

static bool returns_own_id(const struct strace_line *line)
{
    return line->ending == STRACE_RETURNED && line->value > 0 && line->value <= PID_LIMIT &&
           (span_is(line->name, "set_tid_address") || span_is(line->name, "gettid") ||
            span_is(line->name, "getpid"));
}

/* The id of the first thread, if this line gives it away. */
static pid_t infer_first_thread(struct lookahead *ahead, const struct strace_line *line)
{
    pid_t tid = line->prefix.tid, other = strace_spawned_thread(line);
    if (line->kind == STRACE_ATTACHED) {
        if (!ahead->saw_call)
            return (pid_t)line->value;
        other = (pid_t)line->value;
    }
    if (other)
        intern(&ahead->later_threads, &other, sizeof other, NULL);
    ahead->saw_call = true;
    ahead->saw_id |= tid != 0;
    if (!tid) {
        if (line->kind == STRACE_CALL)
            ahead->first_in_clone = line->ending == STRACE_SUSPENDED;
        return !ahead->saw_id && returns_own_id(line) ? (pid_t)line->value : 0;
    }
    if (ahead->first_in_clone && line->kind == STRACE_CALL)
        intern(&ahead->later_threads, &tid, sizeof tid, NULL);
    return intern_find(&ahead->later_threads, &tid, sizeof tid) == INTERN_NONE ? tid : 0;
}

static void observe(struct lookahead *ahead, const struct strace_line *line)
{
    pid_t first = ahead->log->first_tid ? 0 : infer_first_thread(ahead, line);
    if (first) {
        ahead->log->first_tid = first;
        ahead->first_settled = true;
    }
    pid_t child = ahead->waiting && line->kind == STRACE_RESUMED ? strace_spawned_thread(line) : 0;
    if (child) {
        uint32_t index = intern(&ahead->children, &child, sizeof child, NULL);
        ARRAY_EXTEND_TO(&ahead->parents, (size_t)index + 1);
        ahead->parents.items[index] = line->prefix.tid;
    }
}

static struct task *parent_of(const struct lookahead *ahead, pid_t child)
{
    uint32_t index = intern_find(&ahead->children, &child, sizeof child);
    if (index >= ahead->parents.count)
        return NULL;
    pid_t tid = ahead->parents.items[index];
    struct task *parent = tasks_find(&ahead->log->tasks, tid ? tid : ahead->log->first_tid);
    return parent && parent->call.open && parent->call.spawns && !parent->call.child ? parent
                                                                                     : NULL;
}

/* False if the line should wait, and can. */
static bool pass_on(struct lookahead *ahead, const struct strace_line *line, bool can_wait)
{
    struct strace_log *log = ahead->log;
    struct task *parent = NULL;
    if (!ahead->first_settled) {
        if (can_wait)
            return false;
        ahead->first_settled = true;
        log->first_tid = ahead->fallback_tid;
    }
    if (log->tasks.open_spawns && line->prefix.tid && !strace_log_thread(log, line)) {
        parent = parent_of(ahead, line->prefix.tid);
        if (!parent && can_wait)
            return false;
    }
    strace_log_add(log, line, parent);
    return true;
}

static void make_wait(struct lookahead *ahead, const struct strace_line *line)
{
    size_t size = sizeof(struct waiting_line) + line->prefix.command.length + line->name.length +
                  line->arguments.length + line->result.length + line->error.length +
                  line->frames.length;
    struct waiting_line *item = mem_alloc(size);
    *item = (struct waiting_line){.line = *line, .size = size};
    struct strace_line *copy = &item->line;
    struct text_span *spans[] = {&copy->prefix.command, &copy->name,  &copy->arguments,
                                 &copy->result,         &copy->error, &copy->frames};
    char *next = item->text;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        if (spans[i]->length)
            memcpy(next, spans[i]->start, spans[i]->length);
        spans[i]->start = next;
        next += spans[i]->length;
    }
    DL_APPEND(ahead->waiting, item);
    ahead->waiting_bytes += size;
}

static void release(struct lookahead *ahead, bool at_end)
{
    while (ahead->waiting) {
        struct waiting_line *item = ahead->waiting;
        if (!pass_on(ahead, &item->line, !at_end && ahead->waiting_bytes < WAITING_BYTES_LIMIT))
            return;
        ahead->waiting_bytes -= item->size;
        DL_DELETE(ahead->waiting, item);
        free(item);
    }
    interner_deinit(&ahead->children);
    ahead->children = (struct interner){0};
}

struct error *strace_read_file(struct strace_log *log, struct lines *lines, pid_t fallback_tid)
{
    CLEANUP(strace_reader_deinit)
    struct strace_reader reader = {.lines = lines, .skipped_lines = &log->skipped_lines};
    CLEANUP(lookahead_deinit) struct lookahead ahead = {.log = log, .fallback_tid = fallback_tid};
    while (!log->tasks.error) {
        struct strace_line line;
        bool found;
        TRY(strace_reader_next(&reader, &line, &found));
        if (!found)
            break;
        observe(&ahead, &line);
        if (ahead.waiting || !pass_on(&ahead, &line, true)) {
            make_wait(&ahead, &line);
            release(&ahead, false);
        }
    }
    release(&ahead, true);
    return NULL;
}
