/* Looking at threads from their own CPUs, which is what makes an interrupt fair.
 *
 * An interrupt from another CPU is noticed at the next syscall's exit, long before its signal
 * between processors arrives, so nearly all land there. The capture thread therefore moves to the
 * CPU and sleeps. Its timer takes the CPU from whichever thread has it, at a moment that the thread
 * cannot influence, and that is where the interrupt finds it. */
#pragma once

#include "sampler/rounds/targets.h"

enum visit_pace { VISIT_CALM, VISIT_HURRIED };

/* Visits the CPUs of these threads, and looks at each thread that needs it. Empties the array. The
 * engine is served meanwhile, so any process or thread may be gone afterwards. */
MUST_CHECK struct error *visit_threads(struct targets *targets, struct id_array *tids,
                                       enum visit_pace pace);
