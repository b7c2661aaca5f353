/* One brief ptrace stop of one thread. If the tracer dies at any point, the thread runs on. */
#pragma once

#include "sampler/engine/host/registers.h"
#include "sampler/target/live/thread.h"

enum stop_kind { STOP_NOT_YET, STOP_HELD, STOP_EXITED, STOP_NO_TRACEES };

struct stop {
    enum stop_kind kind;
    pid_t tid;
    int signal; /* STOP_HELD: the signal that the thread was about to take, or 0 */
    int status; /* STOP_EXITED: as from wait */
};

/* Seizes and interrupts. False with errno set. From here on, only a stop, the thread's exit or the
 * end of the calling thread lets go of it. */
bool stop_begin(pid_t tid);
/* The next event of the calling thread's tracees, without waiting. */
struct stop stop_poll(void);
/* Reads the registers of a held thread, and hides the interrupt from its syscall. */
bool stop_read_registers(const struct stop *stop, struct stopped_registers *registers);
/* False when the thread was killed while held. It is then still ours, and must be reaped. */
bool stop_release(const struct stop *stop);

/* One stop of a blocked thread, for the registers that /proc lacks. */
struct single_stop {
    const struct proc_process *process;
    pid_t tid;
    struct run_mark mark; /* it is left alone if it has run since */

    int64_t pause; /* 0 when it was left alone */
    bool has_registers;
    struct stopped_registers registers;
};

/* Works from a thread of its own, whose end lets go of a thread that does not stop. */
void stop_once(struct single_stop *single);

/* Seizing waits for an exec, which waits until the tracer has reaped the process's other threads.
 * Another of our threads breaks that deadlock with this. `spared` is not reaped. */
void stop_reap_for_tracer(pid_t spared);
