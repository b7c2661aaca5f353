/* Java methods, and the frame for a place in one. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/runtime/jvm/classes.h"
#include "sampler/inspect/runtime/runtime_ops.h"

struct jvm_line_start {
    uint32_t index, line;
};

struct jvm_method {
    uint64_t address;
    struct jvm_range bytecode;
    char *name, *file;
    bool library;
    ARRAY(struct jvm_line_start) lines;
    uint32_t first_line;
    uint64_t epoch; /* in which it was read */
    UT_hash_handle hh;
};

/* A zeroed one with the first two is empty. */
struct jvm_methods {
    struct jvm *vm;
    const struct runtime_host *host;
    struct jvm_method *table;
    size_t size; /* in bytes, roughly */
    uint64_t epoch;
    uint32_t collections;
    int64_t epoch_start;
};

#define JVM_UNKNOWN_INDEX UINT32_MAX

void jvm_methods_deinit(struct jvm_methods *methods);
/* Before each stack, with the Unix time. Methods that were found earlier are no longer valid. */
void jvm_methods_begin(struct jvm_methods *methods, int64_t now);
/* NULL if there is no method at that address. */
const struct jvm_method *jvm_method_at(struct jvm_methods *methods, uint64_t address);
/* `index` is that of a bytecode. */
uint32_t jvm_method_line(const struct jvm_method *method, uint32_t index);
struct stack_frame jvm_method_frame(const struct jvm_methods *methods,
                                    const struct jvm_method *method, uint32_t line, bool inlined);
