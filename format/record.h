/* Everything that a recording holds, and that an importer yields.
 *
 * Times are Unix nanoseconds. A record borrows its strings and arrays, and an absent string is
 * NULL. */
#pragma once

#include "base/error.h"
#include "format/record_host.h"
#include "format/record_lock.h"
#include "format/record_runtime.h"
#include "format/record_sampling.h"
#include "format/record_symbols.h"
#include "format/record_task.h"
#include "format/record_trace.h"
#include "format/record_wait.h"

enum { FORMAT_VERSION = 1 };

/* X(KIND, member): RECORD_KIND has a struct member_record named member. */
#define RECORD_KINDS(X)             \
    X(HEADER, header)               \
    X(PROCESS, process)             \
    X(THREAD, thread)               \
    X(EXIT, exit)                   \
    X(MAPPING, mapping)             \
    X(UNMAP, unmap)                 \
    X(IMAGE, image)                 \
    X(CODE_NAME, code_name)         \
    X(ROUND, round)                 \
    X(SAMPLE, sample)               \
    X(WAKE, wake)                   \
    X(NOTE, note)                   \
    X(TOTALS, totals)               \
    X(SYSCALL, syscall)             \
    X(SYSCALL_STACK, syscall_stack) \
    X(SIGNAL, signal)               \
    X(SPAWN, spawn)                 \
    X(EXEC, exec)                   \
    X(CALL, call)                   \
    X(PROBE_COST, probe_cost)       \
    WAIT_RECORD_KINDS(X)            \
    LOCK_RECORD_KINDS(X)            \
    RUNTIME_RECORD_KINDS(X)         \
    TASK_RECORD_KINDS(X)            \
    HOST_RECORD_KINDS(X)            \
    SYMBOL_RECORD_KINDS(X)

#define RECORD_ENUMERATOR(KIND, member) RECORD_##KIND,
#define RECORD_MEMBER(KIND, member) struct member##_record member;

enum record_kind { RECORD_KINDS(RECORD_ENUMERATOR) RECORD_KIND_COUNT };

struct record {
    enum record_kind kind;
    union {
        RECORD_KINDS(RECORD_MEMBER)
    };
};

/* Where a producer sends its records, in order. An error stops the producer. */
struct record_sink {
    struct error *(*accept)(void *context, const struct record *record);
    void *context;
};
