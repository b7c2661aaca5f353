/* Processes that exist only as data, behind the target interface. Ids are not those of the host. */
#pragma once

#include "sampler/target/host_view.h"
#include "sampler/target/snapshot.h"

enum {
    MADE_UP_MEMORY = 0x10000, /* its address; private in the first half, and shared after that */
    MADE_UP_MEMORY_SIZE = 0x8000,
    MADE_UP_LIMIT = 16,
};

struct made_up_process {
    struct target target;
    pid_t parent;
    uint64_t caught_signals;
    bool forked_without_exec;
    uint8_t memory[MADE_UP_MEMORY_SIZE];
};

struct made_up_thread {
    struct made_up_process *process;
    pid_t tid;
    char state;
    struct thread_position position;
    struct run_mark mark;
};

struct made_up_descriptor {
    pid_t pid;
    int32_t fd;
    uint64_t inode;
    enum wait_access pipe_end; /* ACCESS_NONE for a file */
};

/* Of which a test changes anything at any time. */
extern struct made_up_system {
    struct {
        struct made_up_process items[MADE_UP_LIMIT];
        size_t count;
    } processes;
    struct {
        struct made_up_thread items[MADE_UP_LIMIT];
        size_t count;
    } threads;
    struct {
        struct made_up_descriptor items[MADE_UP_LIMIT * MADE_UP_LIMIT];
        size_t count;
    } descriptors;
    struct {
        struct file_lock items[MADE_UP_LIMIT];
        size_t count;
    } locks;
    enum wait_unseen unseen;
    struct made_up_thread *runs_at_next_read; /* of memory; it then sleeps again as before */
} made_up;

void made_up_reset(void);
/* With no host view, it is like a core. It has no threads yet. */
struct made_up_process *made_up_process(pid_t pid, enum machine machine, bool has_host);
/* It runs. */
struct made_up_thread *made_up_thread(struct made_up_process *process, pid_t tid);
void made_up_write(struct made_up_process *process, uint64_t address, const void *bytes,
                   size_t size);
void made_up_open(pid_t pid, int32_t fd, uint64_t inode, enum wait_access pipe_end);

/* Puts the thread to sleep in a call that glibc made: MADE_UP_CALL(thread, "read", 3). */
#define MADE_UP_CALL(thread, name, ...) \
    made_up_call(thread, name, (const uint64_t[SYSCALL_ARGUMENT_COUNT]){__VA_ARGS__})
void made_up_call(struct made_up_thread *thread, const char *name, const uint64_t *arguments);
struct snapshot made_up_sample(const struct made_up_thread *thread);
