/* What a blocked thread of a JVM waits for, in Java's terms. */
#pragma once

#include "sampler/inspect/runtime/jvm/threads.h"
#include "sampler/inspect/runtime/runtime_ops.h"
#include "sampler/inspect/wait/inquiry.h"

struct jvm_inquiry {
    const struct inquiry *inquiry;
    struct finding *finding;
    const struct runtime_host *host;
    struct jvm *vm;
    struct jvm_threads *threads;
    const struct sampled_thread *sampled;
    uint64_t thread; /* the JavaThread; 0 for another thread */
    uint64_t object; /* its Thread, or the virtual thread that it carries */
};

void jvm_explain_wait(struct jvm_threads *threads, const struct runtime_host *host,
                      const struct inquiry *inquiry);

/* Whether a thread, by its JavaThread, waits for a monitor or a lock. Quick enough for each sample.
 */
bool jvm_wants_lock(struct jvm_heap *heap, uint64_t thread);

/* The parts. Each is false, and changes nothing, if the wait is not of its kind. */
bool jvm_explain_safepoint(const struct jvm_inquiry *wait, bool has_java_reason);
bool jvm_explain_monitor(const struct jvm_inquiry *wait);
bool jvm_explain_initialiser(const struct jvm_inquiry *wait);
/* For a thread that is known to be in Object.wait, or parked. */
void jvm_explain_object_wait(const struct jvm_inquiry *wait);
void jvm_explain_park(const struct jvm_inquiry *wait);

/* What the parts share. The first drops what the C library said, and leaves no holder. */
void jvm_wait_begin(const struct jvm_inquiry *wait, enum wait_kind kind, const char *type);
/* Names the object by its class. */
void jvm_wait_set_object(const struct jvm_inquiry *wait, uint64_t object);
/* By its JavaThread. False if no thread of the process is known to be that one. */
bool jvm_wait_add_holder(const struct jvm_inquiry *wait, uint64_t thread);
/* The innermost Java frame whose name fits the glob; NULL for none. With `in_library`, only those
 * count that the program's innermost frame has called. */
const char *jvm_wait_find_frame(const struct jvm_inquiry *wait, const char *glob, bool in_library);
/* NULL for a native frame. */
const struct runtime_frame_record *jvm_frame_record(const struct runtime_host *host,
                                                    const struct stack_frame *frame);
uint64_t jvm_monitor_object(struct jvm *vm, uint64_t monitor);
