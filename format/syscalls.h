/* Names of syscalls, errors and signals, whatever machine the report runs on. */
#pragma once

#include "format/machine.h"

/* NULL for an unknown number. */
const char *syscall_name(enum machine machine, int64_t number);
/* NO_SYSCALL for an unknown name. */
int32_t syscall_number(enum machine machine, const char *name);
/* One more than the highest known number. */
int32_t syscall_limit(enum machine machine);

/* "ENOENT"; also the kernel's own, such as "ERESTARTSYS". NULL for an unknown number. */
const char *errno_name(int number);
/* "SIGINT", "SIGRT_2". NULL for an unknown number. */
const char *signal_name(int number);
