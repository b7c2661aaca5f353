/* Objects on the Java heap. An object is its address, good until the next collection; 0 is null, or
 * what could not be read. */
#pragma once

#include "sampler/inspect/runtime/jvm/classes.h"

#define JVM_LOCKS "java/util/concurrent/locks/"
#define JVM_SYNCHRONIZER JVM_LOCKS "AbstractQueuedSynchronizer"

/* The fields that are read: the class that declares each, and its name. */
#define JVM_FIELDS(X)                                                              \
    X(STRING_VALUE, "java/lang/String", "value")                                   \
    X(STRING_CODER, "java/lang/String", "coder")                                   \
    X(THREAD_NAME, "java/lang/Thread", "name")                                     \
    X(THREAD_ID, "java/lang/Thread", "tid")                                        \
    X(THREAD_NATIVE, "java/lang/Thread", "eetop")                                  \
    X(THREAD_BLOCKER, "java/lang/Thread", "parkBlocker")                           \
    X(THREAD_STATUS, "java/lang/Thread", "threadStatus")                           \
    X(THREAD_HOLDER, "java/lang/Thread", "holder")                                 \
    X(HOLDER_STATUS, "java/lang/Thread$FieldHolder", "threadStatus")               \
    X(VIRTUAL_CARRIER, "java/lang/VirtualThread", "carrierThread")                 \
    X(LOCK_OWNER, JVM_LOCKS "AbstractOwnableSynchronizer", "exclusiveOwnerThread") \
    X(FIRST_READER, JVM_LOCKS "ReentrantReadWriteLock$Sync", "firstReader")        \
    X(CONDITION_LOCK, JVM_SYNCHRONIZER "$ConditionObject", "this$0")               \
    X(QUEUE_TAIL, JVM_SYNCHRONIZER, "tail")                                        \
    X(NODE_PREVIOUS, JVM_SYNCHRONIZER "$Node", "prev")                             \
    X(NODE_THREAD, JVM_SYNCHRONIZER "$Node", "thread")                             \
    X(NODE_WAITER, JVM_SYNCHRONIZER "$Node", "waiter")                             \
    X(VIRTUAL_CONTINUATION, "java/lang/VirtualThread", "cont")                     \
    X(CONTINUATION_TAIL, "jdk/internal/vm/Continuation", "tail")                   \
    X(CHUNK_PARENT, "jdk/internal/vm/StackChunk", "parent")                        \
    X(CHUNK_SIZE, "jdk/internal/vm/StackChunk", "size")                            \
    X(CHUNK_SP, "jdk/internal/vm/StackChunk", "sp")                                \
    X(CHUNK_BOTTOM, "jdk/internal/vm/StackChunk", "bottom")                        \
    X(CHUNK_ARGUMENTS, "jdk/internal/vm/StackChunk", "argsize")                    \
    X(TASK_RUNNER, "java/util/concurrent/FutureTask", "runner")

#define JVM_FIELD_ID(id, class, name) FIELD_##id,

enum jvm_field { JVM_FIELDS(JVM_FIELD_ID) JVM_FIELD_COUNT };

/* A zeroed one with a vm is empty. */
struct jvm_heap {
    struct jvm *vm;
    /* These classes are the boot loader's, and so never go. */
    struct jvm_known_field {
        uint64_t class;
        uint32_t offset;
    } fields[JVM_FIELD_COUNT];
};

/* The object that a full-width pointer outside the heap refers to. */
uint64_t jvm_root_at(struct jvm *vm, uint64_t slot);
/* The same for a field that became a handle, a pointer to such a slot, in this version. */
uint64_t jvm_handle_at(struct jvm *vm, uint64_t slot, unsigned handle_since);
/* The object that a slot in another object refers to. */
uint64_t jvm_reference_at(struct jvm *vm, uint64_t slot);

uint64_t jvm_class_of(struct jvm *vm, uint64_t object);
bool jvm_is_instance(struct jvm *vm, uint64_t object, const char *class_name);
/* Its class's name, or for a Class, "Foo.class". */
bool jvm_append_type(struct jvm *vm, uint64_t object, struct buffer *out);

/* The address of an object's field; 0 if it has no such field. */
uint64_t jvm_field_of(struct jvm_heap *heap, uint64_t object, enum jvm_field field);
uint64_t jvm_follow(struct jvm_heap *heap, uint64_t object, enum jvm_field field);
/* The first few hundred characters of a String. */
bool jvm_append_string(struct jvm_heap *heap, uint64_t string, struct buffer *out);
