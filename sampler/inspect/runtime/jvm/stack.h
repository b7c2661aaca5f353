/* One thread's whole stack: runs of native frames and of Java frames, in turn. */
#pragma once

#include "sampler/inspect/runtime/jvm/frame.h"
#include "sampler/inspect/runtime/jvm/objects.h"

struct jvm_stack_reader {
    struct jvm_code code;
    struct jvm_heap *heap;
    struct unwinder *unwinder; /* for native frames beyond Java ones */
};

void jvm_stack_reader_deinit(struct jvm_stack_reader *reader);

/* The frames that come before the first one of Java's generated code. */
size_t jvm_count_native(const struct jvm *vm, const struct runtime_sample *sample);

/* Sets the frames and the end, and says whether there are Java frames. `thread` is the JavaThread.
 * Unless the thread `stays_put`, only the snapshot's copy of its stack is read. */
bool jvm_stack_read(struct jvm_stack_reader *reader, const struct runtime_sample *sample,
                    uint64_t thread, bool stays_put, struct runtime_stack *out);
