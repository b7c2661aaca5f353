/* What a language runtime adds: frames with their own names, and the names of threads. */
#pragma once

#include "format/record_sampling.h"

#define RUNTIME_RECORD_KINDS(X)     \
    X(RUNTIME, runtime)             \
    X(RUNTIME_FRAME, runtime_frame) \
    X(RUNTIME_THREAD, runtime_thread)

/* The process has this runtime. A later record replaces it. */
struct runtime_record {
    pid_t pid;
    const char *language; /* "python", "go", "java" */
    const char *version;  /* NULL when unknown */
    const char *problem;  /* why psample cannot see into it; NULL when it can */
};

/* What a FRAME_RUNTIME with this id stands for, in every process of the recording. */
struct runtime_frame_record {
    uint32_t id; /* below RUNTIME_FRAME_LIMIT */
    const char *language, *function;
    const char *file;                /* NULL when unknown */
    uint32_t line, declaration_line; /* 0 when unknown */
    bool inlined;                    /* into the next frame of the stack */
    bool library;                    /* of the language's own library, not of the program */
};

enum { RUNTIME_FRAME_LIMIT = 1 << 20 };

/* What the runtime says of a thread. A later record replaces it. */
struct runtime_thread_record {
    pid_t pid, tid;
    const char *name;  /* NULL for none */
    const char *state; /* in the runtime's own words; NULL for none */
    bool internal;     /* the runtime's own, such as a collector or a compiler */
};
