/* Makes core files of a test's own children, in the test's folder. Each returns the path. */
#pragma once

#include "tests/support/hang_report.h"

/* The process lives on, but its sleeps are then in restart_syscall. */
char *core_by_gcore(pid_t pid);
/* Whether the machine's core_pattern gives a plain file, of any size that we ask for. */
bool kernel_writes_cores(void);
/* Sends the signal, or with 0 a byte to the child's stdin, and waits for the child's end. Without
 * the kernel's help, gdb writes the core when the signal comes. */
char *core_at_end(struct child *child, int signal);
/* Adds a segment that is a hole in the file. For a core of 64 bits. */
void core_add_hole(const char *path, uint64_t size);

/* psample --dump --json --core, with these words after it. */
PRINTF_LIKE(1) json_object *core_report(const char *format, ...);
/* NULL for none. */
json_object *report_thread_with_id(json_object *report, const char *tid);
