/* Tells the recording what evidence the kernel did not give, once in each segment. */
#pragma once

#include "sampler/rounds/targets.h"

/* For each sample. */
void missing_note(struct targets *targets, const struct target_thread *thread,
                  const struct snapshot *snapshot);
/* Before a thread is stopped for want of its syscall file, or left unseen. */
void missing_note_syscall_file(struct targets *targets);
void missing_note_full_pipe(struct targets *targets, pid_t pid, int32_t fd);
