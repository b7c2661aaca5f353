/* What capturing a stopped thread needs to know of the processor that psample runs on. */
#pragma once

#include "format/machine.h"

#include <sys/types.h>

struct stopped_registers {
    enum machine machine;       /* the mode that the thread is in */
    struct registers registers; /* all general ones */
    uint64_t thread_pointer;    /* 0 when unknown */
    int32_t syscall;            /* the one being entered or left; NO_SYSCALL for none */
    int64_t result;             /* of that syscall, with its sign */
};

/* The thread is in a ptrace stop. Each is false, with errno set, when it is gone. */
bool arch_read_registers(pid_t tid, struct stopped_registers *out);
bool arch_set_syscall_result(pid_t tid, int64_t result);
