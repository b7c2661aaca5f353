/* A thread that takes a CPU by a timer and keeps it for a moment, in the capture thread's stead.
 *
 * A tracer cannot do that itself: each time it resumes a thread, the scheduler moves that thread to
 * another CPU than the tracer's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct displacer;

/* NULL when no thread can be started. */
struct displacer *displacer_create(void);
void displacer_destroy(struct displacer *displacer);

/* Has it take the CPU at the monotonic time. False if it is still busy, or may not run there. */
bool displacer_aim(struct displacer *displacer, int cpu, int64_t due);
bool displacer_has_cpu(const struct displacer *displacer);
/* While it has the CPU: see charge_time_parse. */
bool displacer_switch_time(const struct displacer *displacer, int64_t *time);
/* It also lets go by itself, after a fraction of a millisecond. */
void displacer_release(struct displacer *displacer);
