/* What a hang knows beyond its threads when several recordings are judged as one. The recordings
 * were not made at one instant, so nothing that rests on two of them is proved. */
#pragma once

#include "report/analysis/hang.h"

struct number_range {
    uint32_t first, last;
};

typedef ARRAY(struct number_range) number_ranges;
typedef ARRAY(const char *) name_list;

/* Of a rank's threads, the first that applies decides. */
enum rank_state {
    RANK_HUNG,
    RANK_WORKS,
    RANK_WAITS, /* it has stayed in one call of the communication library */
    RANK_SUSPECT,
    RANK_RESTS,
};

struct job_rank {
    uint32_t number;
    enum rank_state state;
    uint32_t thread; /* in the profile: the one that stands for it */
    uint32_t site;   /* equal for ranks that wait in the same call of the program */
};

/* The first three are hangs. */
enum job_state {
    JOB_HELD_UP,    /* ranks wait for one that is stuck elsewhere */
    JOB_MISMATCHED, /* all wait, in different calls */
    JOB_STALLED,    /* all wait in one call, and no message passes */
    JOB_UNCLEAR,    /* ranks wait, and whether for long cannot be told */
    JOB_AWAITS_WORK,
    JOB_MOVES,
};

struct job {
    const char *name;             /* may be NULL */
    uint32_t size;                /* 0 when unknown */
    ARRAY(struct job_rank) ranks; /* in order */
    number_ranges missing;
    enum job_state state;
    enum certainty certainty; /* of a hang */
    /* The rank that the others wait for, or the first of the fewest that share a call. May be NULL.
     */
    const struct job_rank *odd;
    int64_t silence; /* of its TCP connections; 0 when unknown */
    bool is_silent;  /* every way that its messages take was seen, and none passes */
};

/* The last of what one recording saw. */
struct fleet_look {
    int64_t begin, end;
    bool is_judged, ended;
    bool is_cut;
};

struct fleet {
    struct fleet_look *looks; /* by recording */
    uint32_t *other_ends;     /* by connection; PROFILE_NONE where none is sure */
    const char **calls;       /* by thread of the profile: the one that a rank waits in, or NULL */
    bool *is_helper;          /* likewise: it is a communication library's own */
    ARRAY(struct job) jobs;   /* the gravest first */
    name_list missing_hosts;
    size_t outdated; /* recordings of earlier runs, whose processes were seen again */
    bool lacks_recordings;
};

/* Takes the looks. */
NEVER_NULL struct fleet *fleet_create(const struct profile *profile, struct fleet_look *looks);
/* Accepts NULL. */
void fleet_destroy(struct fleet *fleet);

/* Makes the facts, which are one for each of the hang's threads, those of one system: ids become
 * unique, and a wait for another host's answer gets a holder there. */
void fleet_join_facts(struct hang *hang, const struct profile *profile, struct wait_chains *chains);

/* Before the threads are judged, and after. */
void fleet_excuse_libraries(struct hang *hang, const struct profile *profile,
                            struct wait_chains *chains);
void fleet_judge_jobs(struct hang *hang, const struct profile *profile);

static inline bool job_is_hung(const struct job *job)
{
    return job->state < JOB_UNCLEAR;
}

/* Whether it waits on a connection whose other end was found in another recording. */
static inline bool hang_thread_is_joined(const struct hang_thread *thread)
{
    return thread->waits && (thread->wait.unanswered || thread->wait.connected) &&
           !thread->wait.holders.count && thread->holders.count;
}

/* NULL if the hang does not have it. */
const struct hang_thread *hang_find_thread(const struct hang *hang, uint32_t profile_thread);
