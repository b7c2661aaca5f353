/* One process's interpreter: its threads, their frames and its modules. */
#pragma once

#include "sampler/inspect/runtime/python/chain.h"
#include "sampler/inspect/runtime/python/code.h"

struct python_frame {
    uint64_t address;
    struct python_code *code; /* NULL for a shim */
    int64_t offset;
    uint64_t kind;
};

/* Innermost first. The codes last until the next interpreter_begin_look. */
struct python_frames {
    struct python_frame *items;
    size_t count, capacity;
};

struct thread_state {
    uint64_t address, interpreter, ident;
    pid_t inner_tid;
    bool has_frames;
};

struct interpreter {
    struct python_heap heap;
    uint64_t runtime;
    struct code_cache codes;
    int64_t look_time; /* what a look finds is no older */
    ARRAY(struct thread_state) threads;
    int64_t threads_listed;
    bool has_all_threads;
};

void interpreter_init(struct interpreter *interpreter, const struct target *target,
                      const struct python_layout *layout, uint64_t runtime);
void interpreter_deinit(struct interpreter *interpreter);
/* A look is about this Unix time. */
void interpreter_begin_look(struct interpreter *interpreter, int64_t time);

/* Lists them again. */
void interpreter_list_threads(struct interpreter *interpreter);
/* In that list; NULL for none. The ident, which may be 0, is its pthread_t. */
const struct thread_state *interpreter_find_thread(const struct interpreter *interpreter,
                                                   pid_t inner_tid, uint64_t ident);
/* The first that was made; 0 before that. */
uint64_t interpreter_main(struct interpreter *interpreter);
/* One of the main interpreter's sys.modules. */
uint64_t interpreter_module(struct interpreter *interpreter, const char *name);

/* Each appends. False, with the frames before it, at one that makes no sense. */
bool interpreter_resolve(struct interpreter *interpreter, const struct heap_stack *stack,
                         struct python_frames *out);
/* A thread's frames as they are now, without shims. */
bool interpreter_read_frames(struct interpreter *interpreter, uint64_t thread_state,
                             struct python_frames *out);
/* The frame of a generator or a coroutine that has not ended. */
bool interpreter_generator_frame(struct interpreter *interpreter, uint64_t generator,
                                 struct python_frame *frame);
bool generator_is_running(struct python_heap *heap, uint64_t generator);
