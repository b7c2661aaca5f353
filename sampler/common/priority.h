/* Hints to the scheduler about our own threads. Each does what it is allowed to. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Whether the user has chosen neither a policy nor a nice value. */
bool priority_is_default(void);
/* For the thread that a stopped target waits for: it should get a CPU at once. */
void priority_prefer_latency(void);
/* For a thread that should never take the CPU from a target when it wakes. */
void priority_prefer_throughput(void);

/* False if the thread may not run on that CPU. */
bool thread_pin(pthread_t thread, int cpu);
