/* From a process's runtime addresses to locations and stacks. */
#pragma once

#include "report/model/binaries.h"
#include "report/model/range_map.h"

/* What the processes of a recording share. Start with `binaries` set and the rest zero. */
struct code_shared {
    struct binaries *binaries;
    struct range_map kernel_names;
    struct interner names;                             /* of JIT and kernel code */
    ARRAY(struct runtime_frame_record) runtime_frames; /* by id, with interned strings */
    bool native; /* show the frames that a runtime hides, and none of its own */
    stack_entries entries;
    uint64_t spaces_made;
};

void code_shared_deinit(struct code_shared *shared);

/* A zeroed one is empty. */
struct code_space {
    struct range_map mappings, names;
    uint64_t serial;             /* tells its nameless JIT code from another process's */
    ARRAY(uint32_t) nameless;    /* locations that a later name may yet cover */
    struct interner stack_texts; /* emptied when the mappings change */
    ARRAY(uint32_t) stacks_by_text;
};

/* Gives nameless code the names that came after its samples, and releases the space. */
void code_space_finish(struct code_space *space, struct code_shared *shared);

MUST_CHECK struct error *code_space_map(struct code_space *space, struct code_shared *shared,
                                        const struct mapping_record *mapping, enum machine machine);
MUST_CHECK struct error *code_space_unmap(struct code_space *space,
                                          const struct unmap_record *unmap);
/* A NULL space is the kernel. */
MUST_CHECK struct error *code_space_name(struct code_space *space, struct code_shared *shared,
                                         const struct code_name_record *name);

uint32_t code_space_stack(struct code_space *space, struct code_shared *shared,
                          const struct call_stack *stack);
/* Where to keep the stack that this text stands for. It holds PROFILE_NONE at first. */
uint32_t *code_space_cached_stack(struct code_space *space, struct bytes text);
void code_space_forget_stacks(struct code_space *space);

/* As binaries_data_name. */
char *code_space_data_name(struct code_space *space, struct code_shared *shared, uint64_t address);
