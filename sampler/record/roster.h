/* The live processes and threads as the recording thread knows them, with the lines that
 * introduced them, which each new segment repeats. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/runtime/runtime.h"
#include "sampler/target/snapshot.h"
#include "sampler/target/space/space.h"

struct roster_process {
    pid_t pid;
    bool related, has_rank;
    struct target *handle; /* may be NULL */
    struct space *space;
    struct runtime *runtime; /* NULL with no handle, and for --no-runtime */
    char *introduction;
    UT_hash_handle hh;
};

struct roster_thread {
    pid_t tid, pid;
    char *introduction;
    bool has_sample;
    /* From the one stop of a blocked thread, and the run count when it was made. */
    struct registers *stopped_registers;
    uint64_t stopped_at;
    struct snapshot *retried_wait; /* its last, if its runtime expects it to wait there again */
    UT_hash_handle hh;
};

/* A zeroed one is empty. */
struct roster {
    struct roster_process *processes;
    struct roster_thread *threads;
};

void roster_deinit(struct roster *roster);

struct roster_process *roster_find_process(struct roster *roster, pid_t pid);
/* Takes what the entry points to. There must be no process with its pid. */
void roster_add_process(struct roster *roster, const struct roster_process *entry);
void roster_remove_process(struct roster *roster, struct roster_process *process);

struct roster_thread *roster_find_thread(struct roster *roster, pid_t tid);
/* Takes the introduction. */
void roster_set_thread(struct roster *roster, pid_t pid, pid_t tid, char *introduction);
void roster_remove_thread(struct roster *roster, pid_t tid);

bool roster_has_unsampled_thread(const struct roster *roster);

/* Appends every introduction, and has each space send its mappings again. */
void roster_introduce(struct roster *roster, struct buffer *out);
