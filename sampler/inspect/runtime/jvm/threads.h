/* The JVM's Java threads, and which thread of the process each is. */
#pragma once

#include "base/hash.h"
#include "format/stack_text.h"
#include "sampler/inspect/runtime/jvm/objects.h"

struct java_thread {
    uint64_t address; /* of the JavaThread */
    struct jvm_range stack;
};

/* What the latest sample of a thread showed. */
struct sampled_thread {
    pid_t tid;
    uint64_t sp;
    struct frame_array frames; /* unless it was running */
    uint64_t monitor, java_sp; /* that it waited for, and where */
    bool has_java, internal;
    UT_hash_handle hh;
};

/* A zeroed one with a heap is empty. */
struct jvm_threads {
    struct jvm_heap heap;
    ARRAY(struct java_thread) list; /* by stack */
    int64_t list_time;
    struct sampled_thread *sampled;
};

/* A JavaThread's _thread_state. */
enum { THREAD_IN_VM = 6, THREAD_IN_JAVA = 8, THREAD_BLOCKED = 10 };

/* Bits of a Thread's status, as in JVMTI. */
enum {
    STATUS_RUNNABLE = 0x4,
    STATUS_TIMED = 0x20,
    STATUS_SLEEPING = 0x40,
    STATUS_IN_WAIT = 0x100,
    STATUS_PARKED = 0x200,
    STATUS_BLOCKED = 0x400,
};

void jvm_threads_deinit(struct jvm_threads *threads);
/* Reads the list again, unless that was done after this Unix time. */
void jvm_threads_update(struct jvm_threads *threads, int64_t since);
/* The JavaThread on whose stack an address is, by the list; 0 for none. */
uint64_t jvm_thread_with_stack(struct jvm_threads *threads, uint64_t address);
bool jvm_thread_is_listed(const struct jvm_threads *threads, uint64_t thread);

/* The first adds one. */
struct sampled_thread *jvm_sampled_thread(struct jvm_threads *threads, pid_t tid);
struct sampled_thread *jvm_find_sampled_thread(const struct jvm_threads *threads, pid_t tid);
void jvm_forget_thread(struct jvm_threads *threads, pid_t tid);

/* Its java.lang.Thread. The second gives the virtual thread that it carries, or 0. */
uint64_t jvm_thread_object(struct jvm *vm, uint64_t thread);
uint64_t jvm_thread_passenger(struct jvm *vm, uint64_t thread);
/* The JavaThread that runs a java.lang.Thread; 0 if it has ended or is not mounted. */
uint64_t jvm_thread_of_object(struct jvm_threads *threads, uint64_t object);
uint32_t jvm_thread_status(struct jvm_heap *heap, uint64_t object);
/* virtual thread #31 "name" */
void jvm_append_virtual_thread(struct jvm_heap *heap, uint64_t object, struct buffer *out);
