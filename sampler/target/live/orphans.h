/* The descendants of a launched command that have lost their parents, and become our children. */
#pragma once

#include "sampler/target/thread.h"

/* Appends them. */
void orphans_list(pid_t launched, struct id_array *pids);
/* Waits for those that have ended, as init would. */
void orphans_reap(pid_t launched);
