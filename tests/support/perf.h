/* Each skips the test where the kernel does not allow that much of perf. */
#pragma once

void test_needs_perf(void);
void test_needs_kernel_profiling(void);
void test_needs_machine_wide_perf(void);
