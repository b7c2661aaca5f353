/* What the command line asks of psample. Times are nanoseconds, and 0 means "not given". */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum engine_choice { ENGINE_DEFAULT, ENGINE_PTRACE, ENGINE_PERF };
enum unwinder_kind { UNWINDER_CFI, UNWINDER_LIBUNWIND, UNWINDER_FP };

static const char *const unwinder_names[] = {"cfi", "libunwind", "fp"};

struct target_settings {
    ARRAY(pid_t) pids; /* -p */
    const char *name;  /* -n */
    char **command;
    const char *core, *executable, *sysroot; /* --core, --exe, --sysroot */
    bool machine_wide;                       /* -a */
    const char *left_out;                    /* why --collect lacks processes that were asked for */
    bool follow_children;                    /* -f; always for a command */
};

struct sampling_settings {
    int64_t interval; /* -F, -i; always set */
    int64_t duration; /* -d */
    uint64_t rounds;  /* -s */
    size_t max_frames;
    enum engine_choice engine;
    enum unwinder_kind unwinder;
    bool no_stop, no_runtime;
    bool prefers_perf; /* no engine was named, and perf events are allowed */
    const char *event; /* -e */
    uint64_t period;   /* -c */
};

struct output_settings {
    const char *path; /* "-" is stdout; NULL when --dump or --top keeps no recording */
    int64_t rotate;
    unsigned keep; /* 0 keeps all */
    bool no_registers;
    const char *store;    /* --store: the build-id store; NULL for the default */
    uint64_t store_limit; /* the bytes that one recording may add; 0 for --no-store */
};

struct hang_settings {
    bool dump, json, check, top;
    bool collect; /* a dump of every process that is named, with no report */
    int64_t until_hang;
    bool suspected; /* --until-hang takes a suspected hang too */
};

struct trace_settings {
    bool syscalls;
    const char *syscall_list; /* NULL for all */
    bool syscall_stacks;
    size_t buffer_bytes;           /* --buffers: how much of each data buffer to record */
    int64_t slower_than;           /* with either of these, only such calls are kept */
    bool keeps_failed;             /* --failed */
    ARRAY(const char *) functions; /* --func */
    bool list_functions;
};

struct settings {
    struct target_settings targets;
    struct sampling_settings sampling;
    struct output_settings output;
    struct hang_settings hang;
    struct trace_settings trace;
    int ready_fd; /* -1 for none */
};
