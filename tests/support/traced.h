/* The tracing records of a recording, as text that tests can compare. */
#pragma once

#include "tests/support/target.h"

struct traced {
    /* "name(arguments) = result", then " under-way" or " unfinished". Also "--- details ---",
     * "spawn thread", "spawn process", "exec PATH", "stack FRAMES" and "note TOPIC". */
    char *events;
    /* In order of return, each after a space: "name:depth", then "!" if it was unwound or "?" if it
     * is unfinished. */
    char *calls;
    int64_t longest_call, probe_cost;
    const char *engine;
};

struct traced traced_read(const char *path);

/* Skips the test where psample cannot have them. A program that the kernel refuses is a failure. */
void test_needs_tracepoints(void);

/* Whether each executable mapping of a file has that file's bytes. */
bool code_is_pristine(pid_t pid);
/* Of psample, that is the worker, which does the tracing. */
pid_t first_child(const struct child *parent);
/* Whether every thread is asleep. */
bool all_threads_asleep(pid_t pid, size_t count);
