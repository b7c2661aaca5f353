/* Hints to the scheduler about the calling thread. Each does what it is allowed to. */
#pragma once

/* For the thread that a stopped target waits for: it should get a CPU at once. */
void priority_prefer_latency(void);
/* For a thread that should never take the CPU from a target when it wakes. */
void priority_prefer_throughput(void);
