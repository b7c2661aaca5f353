/* Java methods, and the frame for a place in one. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/runtime/jvm/objects.h"
#include "sampler/inspect/runtime/runtime_ops.h"

struct jvm_line_start {
    uint32_t index, line;
};

struct jvm_method {
    uint64_t address;
    struct jvm_range bytecode;
    char *name, *file;
    bool library, can_be_unloaded, may_be_dead;
    ARRAY(struct jvm_line_start) lines;
    uint32_t first_line;
    int64_t first_read, last_read; /* Unix times between which it has kept this name */
    uint32_t collections;          /* by the last read */
    bool was_alive;                /* then, for no collection had started since its sample */
    UT_hash_handle hh;
};

/* A zeroed one with the first two is empty. */
struct jvm_methods {
    struct jvm *vm;
    const struct runtime_host *host;
    struct jvm_method *table;
    size_t size; /* in bytes, roughly */
    int64_t sample_time, now;
    uint32_t collections;
    int64_t calm_since; /* no collection has started since */
    bool has_unloadable;
};

#define JVM_UNKNOWN_INDEX UINT32_MAX

void jvm_methods_deinit(struct jvm_methods *methods);
/* Before each stack, with its Unix time. Methods that were found earlier are no longer valid. */
void jvm_methods_begin(struct jvm_methods *methods, int64_t sample_time);
/* After it. If a collection has started meanwhile, forgets what was read, and returns false. */
bool jvm_methods_end(struct jvm_methods *methods);
/* Whether what was first read at that time was read too long after the sample to be sure of, and
 * whether a collection may have started since the sample. */
bool jvm_is_late(const struct jvm_methods *methods, int64_t first_read);
bool jvm_may_have_collected(const struct jvm_methods *methods);
/* NULL if there is no method at that address. */
const struct jvm_method *jvm_method_at(struct jvm_methods *methods, uint64_t address);
/* `index` is that of a bytecode. */
uint32_t jvm_method_line(const struct jvm_method *method, uint32_t index);
struct stack_frame jvm_method_frame(const struct jvm_methods *methods,
                                    const struct jvm_method *method, uint32_t line, bool inlined);
