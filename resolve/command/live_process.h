/* The modules of a running process, which is neither stopped nor traced. */
#pragma once

#include "resolve/resolver.h"

#include <sys/types.h>

struct live_process;

MUST_CHECK struct error *live_process_create(struct resolver *resolver, pid_t pid,
                                             struct live_process **process);
void live_process_destroy(struct live_process *process);
DEFINE_DESTROY(live_process)

/* Reads its mappings again. If it has ended, the last ones stay. */
void live_process_refresh(struct live_process *process);
unsigned live_process_word_size(const struct live_process *process);
/* From its perf map, valid until the next refresh; or NULL. */
const char *live_process_jit_name(struct live_process *process, uint64_t address);
/* NULL if no file is mapped at the address. */
struct resolved_module *live_process_find(struct live_process *process, uint64_t address,
                                          uint64_t *bias);
