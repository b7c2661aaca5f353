/* Breakpoints in one address space.
 *
 * A breakpoint stays in place while a thread gets past it, so no other thread can miss it. The
 * instruction under it is emulated, or stepped through in a slot: unused bytes between the end of a
 * file's code and the end of that page. Nothing is mapped into the target or run on its behalf. */
#pragma once

#include "sampler/engine/trace/function/catalog.h"

struct step_slot {
    uint64_t address;
    uint64_t file_start; /* of the code that it follows */
    uint64_t holds;      /* the address of the instruction that is copied there; 0 for none */
    bool busy, written;
    uint8_t original[ARCH_SLOT_SIZE];
};

struct breakpoints {
    int memory;
    uint8_t opcode;
    bool shadow_stack;
    ARRAY(struct step_slot) slots;
};

/* A thread at a breakpoint. */
struct breakpoint_hit {
    struct probe_site site;
    uint64_t address, sp, flags;
    int64_t time;
    uint64_t slot; /* where it is stepping; 0 when it is not */
};

MUST_CHECK struct error *breakpoints_init(struct breakpoints *breakpoints, uint8_t opcode,
                                          const struct target *process);
/* Gives the slots their own bytes back. */
void breakpoints_deinit(struct breakpoints *breakpoints);
/* For the memory that a fork has copied. */
void breakpoints_inherit(struct breakpoints *child, const struct breakpoints *parent);

/* Places those that are due, and forgets the slots of files that are gone. With `inherited`, one
 * may be there already. */
MUST_CHECK struct error *breakpoints_place(struct breakpoints *breakpoints,
                                           const struct target *process,
                                           struct loaded_files *loaded, bool inherited);
void breakpoints_remove(const struct breakpoints *breakpoints, const struct loaded_files *loaded);

/* Takes a stopped thread past the hit, whose first fields are set. True if it is past. Otherwise it
 * must step if hit->slot is set, and if not, every slot was busy and it will trap again. */
bool breakpoints_pass(struct breakpoints *breakpoints, struct breakpoint_hit *hit,
                      struct trap_frame *frame);
/* Brings a stepping thread back to its own code. True if the instruction has run. `frame` is NULL
 * for a thread that is gone. */
bool breakpoints_end_step(struct breakpoints *breakpoints, struct breakpoint_hit *hit,
                          struct trap_frame *frame);
