/* What the kernel told a program at its exec. */
#pragma once

#include "sampler/target/live/process.h"

/* The value of AT_BASE and the like; 0 for none. */
uint64_t auxv_read(const struct target *process, uint64_t type);
