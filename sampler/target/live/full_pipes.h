/* The one sign, with no syscall file, of a thread that a stop could give a short count. */
#pragma once

#include "sampler/target/target.h"

/* A descriptor on which a write would wait for room in a pipe; -1 for none. */
int32_t proc_find_full_pipe(const struct target *process);
