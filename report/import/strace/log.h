/* Turns the lines of one strace run into records. */
#pragma once

#include "report/import/strace/reader.h"
#include "report/import/tasks.h"

/* Start with the first two members, and the rest zero. */
struct strace_log {
    struct tasks tasks;
    const char *name;
    struct strace_skipped_lines skipped_lines;
    /* strace names no thread while it traces only one. This is the id of the first such thread, or
     * 0 if the log does not tell. */
    pid_t first_tid;
    pid_t attached_pid; /* "attached with N threads" */
    bool started;
    enum strace_clock clock;
    int64_t end;
    struct buffer name_text, arguments, result, error;
};

void strace_log_deinit(struct strace_log *log);

/* A parent that is not NULL is in the clone that made the line's thread. */
void strace_log_add(struct strace_log *log, const struct strace_line *line, struct task *parent);
MUST_CHECK struct error *strace_log_finish(struct strace_log *log);

/* NULL if the line is the first of its thread. */
struct task *strace_log_thread(const struct strace_log *log, const struct strace_line *line);

/* The thread that the line's clone, fork or vfork made, or 0. */
pid_t strace_spawned_thread(const struct strace_line *line);

/* Reads a whole log whose lines are in one file. A log that never gives its thread's id gets
 * fallback_tid. */
MUST_CHECK struct error *strace_read_file(struct strace_log *log, struct lines *lines,
                                          pid_t fallback_tid);
