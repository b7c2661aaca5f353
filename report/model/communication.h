/* Calls into MPI, NCCL, Gloo and their kin, where a rank waits for others by running. */
#pragma once

#include "report/model/profile.h"

struct communication_call {
    const char *name; /* "MPI_Allreduce"; NULL if the stack has no such call */
    uint32_t depth;   /* of the library's outermost frame */
    bool is_direct;   /* that frame is the one with the name, and no binding's */
};

struct communication_call communication_call_find(const struct profile *profile, uint32_t stack);
/* Whether every rank of a group has to make the call, unlike a send or a receive. */
bool communication_is_collective(const char *name);

struct call_site {
    uint32_t number; /* PROFILE_NONE for a stack that is surely in no call */
    bool is_known, in_call, is_whole;
};

/* Follows how long each rank's thread stays in one call. A zeroed one is empty. */
struct call_sites {
    struct interner keys;
    ARRAY(struct call_site) by_stack;
};

void call_sites_deinit(struct call_sites *sites);
/* After the thread's `last` has been set. */
void call_sites_follow(struct call_sites *sites, const struct profile *profile,
                       struct profile_thread *thread);
