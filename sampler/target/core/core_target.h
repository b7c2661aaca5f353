/* The target that is a core file, with the binaries that hold the code which it leaves out. */
#pragma once

#include "sampler/target/core/binaries.h"
#include "sampler/target/target.h"

struct core_request {
    const char *executable, *sysroot, *store; /* each may be NULL */
    /* The last resort for the binaries that were not found: may call core_binary_try. May be NULL.
     */
    void (*fetch)(struct core_binaries *binaries, const struct core_file *file);
};

struct core_target {
    struct target target;
    struct core_file file;
    struct core_binaries binaries;
    /* By address. That of a file has as its inode 1 more than the index of its binary. */
    ARRAY(struct mapping) mappings;
    unsigned inner_tid_offset;   /* from a thread pointer; 0 unless the threads know other ids */
    bool has_ids_below_pointers; /* the same, where no one offset leads to them */
    bool may_know_other_ids;     /* nothing shows which ids they know */
    int sysroot;
};

/* Takes the descriptor, of a plain file. */
MUST_CHECK struct error *core_target_open(int fd, const struct core_request *request,
                                          struct core_target **core);

static inline void core_target_destroy(struct core_target *core)
{
    target_destroy(&core->target);
}
DEFINE_DESTROY(core_target)

/* NULL for a mapping of no file. */
const struct core_binary *core_target_binary(const struct core_target *core,
                                             const struct mapping *mapping);
/* The call that the thread was in, blocked or not; NO_SYSCALL outside one. */
int32_t core_thread_syscall(const struct core_target *core, const struct core_thread *thread);
