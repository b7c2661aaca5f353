/* Unwinds a process of the test's own through the sampler's interfaces, with no psample between. */
#pragma once

#include "sampler/target/space/module.h"
#include "sampler/unwind/unwind.h"
#include "tests/support/test.h"

struct unwind_rig {
    struct target *process;
    struct module_cache *cache;
    struct space *space;
    struct unwinder *unwinders[3]; /* by enum unwinder_kind */
    struct buffer records;         /* what the space has sent, as in a recording */
};

/* `store` may be NULL. */
void unwind_rig_init(struct unwind_rig *rig, pid_t pid, const struct output_settings *store);
void unwind_rig_deinit(struct unwind_rig *rig);

/* A thread in a ptrace stop. */
struct snapshot *unwind_rig_stopped(const struct unwind_rig *rig, pid_t tid);
/* Waits until the thread blocks in a syscall. */
struct snapshot *unwind_rig_blocked(const struct unwind_rig *rig, pid_t tid);

/* The stack lasts until that unwinder is used again. */
struct unwind_result unwind_rig_run(struct unwind_rig *rig, enum unwinder_kind kind,
                                    const struct snapshot *snapshot);

/* The stacks of a recording. Samples with no frames, of threads that were missed, are left out. */
struct stack_tally {
    size_t samples, running, whole, guessed;
    size_t ends[STACK_END_COUNT];
};

struct stack_tally tally_stacks(const char *recording);
/* Fails unless there are samples, and at least this share of them is whole. */
void require_whole_stacks(const char *recording, double share);
/* The output of psample-report --format folded, with options. */
char *folded_stacks(const char *arguments);
