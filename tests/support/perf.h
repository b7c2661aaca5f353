/* Each skips the test where the kernel does not allow that much of perf. */
#pragma once

void test_needs_perf(void);
void test_needs_kernel_profiling(void);
/* Also skips outside tests_enter_pid_namespace, so that -a never reads others' processes. */
void test_needs_machine_wide_perf(void);

/* For main: starts the test program again in a pid namespace of its own, where that is allowed. */
void tests_enter_pid_namespace(char *program);
