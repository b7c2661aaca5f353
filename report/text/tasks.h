/* The sentences about tasks. None is yet safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/hang_tasks.h"

/* Appends one sentence with no full stop, for a verdict that the tasks decide. */
void tasks_headline(const struct hang_tasks *tasks, const struct profile *profile,
                    struct buffer *out);

/* "goroutine" or "task". */
const char *task_noun(const struct profile *profile, const struct hang_task *task);
/* Appends "goroutine 1 (main)", "task Task-3". */
void task_name(const struct profile *profile, const struct hang_task *task, struct buffer *out);
/* Appends what tells it from the others in a list: "1 (main)", "Task-3". */
void task_short_name(const struct hang_task *task, struct buffer *out);
/* Appends "main.mu" or "0xc000012345"; nothing if the wait has no object. */
void task_object(const struct profile *profile, const struct hang_task *task, struct buffer *out);
/* Appends "waits for Mutex main.mu, held by goroutine 7 (inferred)", "sleeps", "runs". */
void task_describe_wait(const struct hang_tasks *tasks, const struct profile *profile,
                        const struct hang_task *task, struct buffer *out);
