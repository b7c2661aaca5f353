/* One brief ptrace stop of one thread. If the tracer dies at any point, the thread runs on. */
#pragma once

#include "sampler/engine/host/registers.h"
#include "sampler/record/pipeline.h"

#include <signal.h>

enum brief_stop_kind { STOP_NOT_YET, STOP_HELD, STOP_EXITED, STOP_NO_TRACEES };

struct brief_stop {
    enum brief_stop_kind kind;
    pid_t tid;
    int signal; /* STOP_HELD: the signal that the thread was about to take, or 0 */
    int status; /* STOP_EXITED: as from wait */
};

/* For what waitid has given. gVisor reports each stop as death by signal 127. */
void stop_mend_report(siginfo_t *info);

/* Seizes and interrupts. False with errno set. From here on, only a stop, the thread's exit or the
 * end of the calling thread lets go of it. */
bool stop_begin(pid_t tid);
/* The next event of the calling thread's tracees, without waiting. */
struct brief_stop stop_poll(void);
/* Reads the registers of a held thread, and hides the interrupt from its syscall. */
bool stop_read_registers(const struct brief_stop *stop, struct stopped_registers *registers);
/* False when the thread was killed while held. It is then still ours, and must be reaped. */
bool stop_release(const struct brief_stop *stop);

/* A blocked_stopper. It works from a thread of its own, whose end lets go of one that does not
 * stop. */
bool stop_blocked_thread(struct pipeline *pipeline, const struct target *process,
                         const struct snapshot *snapshot, struct registers *registers);

/* Seizing waits for an exec, which waits until the tracer has reaped the process's other threads.
 * Another of our threads breaks that deadlock with this. `spared` is not reaped. */
void stop_reap_for_tracer(pid_t spared);
