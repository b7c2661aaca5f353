/* The few arguments and frames that the importer looks into. */
#pragma once

#include "report/import/strace/line.h"
#include "report/import/tasks.h"

bool strace_clone_makes_thread(const char *arguments);
/* Sends the exec for the task's open call. */
void strace_send_exec(struct tasks *tasks, struct task *task);
/* Sends the frames of -k as the stack of the task's next syscall. */
void strace_send_frames(struct tasks *tasks, struct task *task, struct text_span frames);
/* Takes up the name that the open call, a prctl, has set. */
void strace_apply_prctl(struct tasks *tasks, struct task *task);
