/* Records which lock each sample waits for, and which it holds. Used on the recording thread. */
#pragma once

#include "sampler/inspect/wait/observer.h"

struct contention;

/* The sink never fails. */
struct contention *contention_create(struct record_sink sink);
void contention_destroy(struct contention *contention);

/* Every sample, after it is written. */
void contention_sample(struct contention *contention, const struct observed_sample *sample,
                       const struct call_stack *woven);
/* For a snapshot that is no sample, but the stack of a holder. */
void contention_prompt_stack(struct contention *contention, const struct snapshot *snapshot,
                             const struct call_stack *stack);
void contention_thread_gone(struct contention *contention, pid_t tid);
void contention_process_gone(struct contention *contention, pid_t pid);
void contention_begin_round(struct contention *contention);
/* Once the samples at hand are taken in: looks for the holders that they did not give away. */
void contention_find_holders(struct contention *contention);
/* A new file has begun, and will get every thread's sample again. */
void contention_forget_sent(struct contention *contention);
