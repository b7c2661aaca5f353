/* What tests ask about a process that was sampled, and about its profile. */
#pragma once

#include "tests/support/test.h"

/* Before a command, for a test that runs as root. */
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups"

/* Starts a fixture, built with gcc -O2 -g, and waits until it says "ready". */
struct child *target_start(const char *source, const char *arguments);

/* Whether Yama keeps psample from a process that has not allowed it in. */
bool yama_restricts(void);

/* The letter in /proc, or 0 for a thread that is gone. */
char thread_state(pid_t tid);
/* Whether every thread is in one of these states and has no tracer. */
bool all_threads_untraced_in(pid_t pid, const char *states);
/* Fails unless no thread is left stopped or traced. */
void assert_left_alone(pid_t pid);
/* How often its threads have been put on a CPU. */
uint64_t times_run(pid_t pid);

/* Starts psample with --ready-fd, and waits until it records. */
PRINTF_LIKE(1) struct child *psample_start(const char *format, ...);
pid_t psample_worker(const struct child *psample);
/* A key of the totals of a finished recording; 0 when it is left out. */
uint64_t recorded_total(const char *recording, const char *key);

/* The sum of the counts of the folded stacks that hold the text; "" for all. */
uint64_t folded_count(const char *folded, const char *text);
