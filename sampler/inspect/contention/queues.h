/* The locks that threads have lately waited for, and who waits for each now. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/contention/contention.h"
#include "sampler/inspect/wait/inquiry.h"

#define KNOWN_FOR NS_PER_SECOND
#define BUDGET_MOST (20 * NS_PER_MS)
enum { KNOWN_SLOTS = 1024 };
/* For this many rounds after a copy has shown its holder, copies are left to do so. */
enum { COPIES_TRUSTED_FOR = 5 };

struct contention_process {
    pid_t pid;
    struct target *target;
    struct space *space;
    struct runtime *runtime;
    struct process_cache cache;
    size_t thread_count;
    UT_hash_handle hh;
};

struct lock_key {
    uint64_t pid, address, object_hash;
};

struct known_lock {
    struct lock_key key;
    char *object, *type;
    enum wait_kind kind;
    bool of_library; /* libc's own code tells its owner, from this call */
    struct futex_wait call;
    bool announced;
    struct contention_thread *waiters; /* a list */
    int64_t last_wanted;

    pid_t holder; /* of the latest hold record, and the sample that it was about */
    uint64_t holder_sample;
    bool is_held_outside;              /* until a waiter leaves */
    uint64_t copied_round, read_round; /* the latest with a copy, and with a later reading */
    pid_t named;                       /* by that reading */
    int64_t named_since, named_at;     /* the first and last in a row that named it */
    UT_hash_handle hh;
};

struct contention_thread {
    pid_t tid, inner_tid; /* the second is 0 until it is needed */
    struct contention_process *process;
    uint64_t sample, round;   /* serial numbers */
    struct lock_key named_by; /* a lock that named it before its sample of that round */
    uint64_t named_round;
    int64_t stack_time;
    struct run_mark mark; /* zero unless the stack is true for as long as this is */
    char state;
    struct wait_call call;
    struct known_lock *awaited;
    struct contention_thread *next_waiter, **link_to_it;
    UT_hash_handle hh;
};

/* What the waits at one place turned out to be for. One may replace another. */
struct known_wait {
    uint64_t hash;
    bool is_lock;
    struct lock_key lock;
    int64_t until; /* of a futex */
    /* Of a place in a runtime's code. */
    unsigned agreed, unchecked;
    bool varies;
};

struct contention {
    struct record_sink sink;
    struct contention_process *processes;
    struct contention_thread *threads;
    struct known_lock *locks;
    struct known_wait waits[KNOWN_SLOTS];
    struct host_cache host_cache;
    struct finding finding;
    uint64_t round, samples, budget_round;
    int64_t budget, cpu_time;
};

struct contention_thread *queues_find_thread(const struct contention *contention, pid_t tid);
struct contention_thread *queues_add_thread(struct contention *contention,
                                            const struct observed_sample *sample);
struct known_lock *queues_find_lock(const struct contention *contention,
                                    const struct lock_key *key);
struct lock_key lock_key_of(const struct wait_record *wait);
struct known_lock *queues_learn_lock(struct contention *contention, const struct wait_record *wait);
void queues_join(struct contention_thread *thread, struct known_lock *lock);
void queues_leave(struct contention_thread *thread);
bool thread_is_as_sampled(const struct contention_thread *thread);
/* Inquiries are slow, so together they get a small share of psample's own CPU time. */
bool can_afford_inquiry(struct contention *contention);
const struct finding *inquire_about(struct contention *contention,
                                    struct contention_thread *thread);
