/* The processes of a fleet, grouped by where their threads are. */
#pragma once

#include "report/analysis/fleet.h"
#include "report/analysis/fleet_places.h"

/* Threads of one process that are in one place. */
struct thread_kind {
    const struct hang_thread *thread; /* the first */
    struct place place;
    uint32_t number; /* equal for equal kinds of any process */
    uint32_t count;
    unsigned gravity; /* the gravest is lowest */
};

/* Where a group's stack leaves the one that is most like it among the rest's. */
struct parting {
    const struct thread_kind *kind, *other; /* NULL with nothing to compare */
    size_t height;                          /* how many of the outermost frames are equal */
};

struct process_group {
    struct hang_list processes;      /* in the profile */
    ARRAY(struct thread_kind) kinds; /* of the first process, the gravest first */
    enum verdict verdict;
    bool holds_up, crashed;
    bool is_odd;                      /* more processes of its program are in another group */
    const struct process_group *rest; /* the largest of its program; NULL for that one itself */
    struct parting parting;
};

/* The odd ones out are first. */
typedef ARRAY(struct process_group) process_groups;

void process_groups_init(process_groups *groups, const struct hang *hang,
                         const struct profile *profile);
void process_groups_deinit(process_groups *groups);
bool process_group_has_kind(const struct process_group *group, const struct thread_kind *kind);
