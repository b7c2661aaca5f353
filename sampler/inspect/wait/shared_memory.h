/* Ranks on one host talk through shared memory. While that stays as it is, no message passes. */
#pragma once

#include "sampler/target/target.h"

/* Of the pages that the process has in use. False if it shares none, or too many to read. */
bool shared_memory_hash(const struct target *process, uint64_t *hash);
