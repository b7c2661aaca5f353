/* All that is known of one Go process, and the steps that add to it. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/runtime/go/layout.h"
#include "sampler/inspect/runtime/go/stack.h"

/* The runtime's own numbers. */
enum go_status {
    GO_UNBORN,
    GO_RUNNABLE,
    GO_RUNNING,
    GO_SYSCALL,
    GO_WAITING,
    GO_DEAD = 6,
    GO_COPYING_STACK = 8,
    GO_PREEMPTED,
    GO_LEAKED,
    GO_DEAD_EXTRA,
};

enum go_wait {
    GO_WAIT_OTHER,
    GO_WAIT_MUTEX,
    GO_WAIT_ONCE,
    GO_WAIT_WRITERS, /* for the Mutex inside an RWMutex */
    GO_WAIT_READERS, /* it has that, and waits for the readers to leave */
    GO_WAIT_TO_READ,
    GO_WAIT_GROUP,
    GO_WAIT_COND,
    GO_WAIT_RECEIVE,
    GO_WAIT_SEND,
    GO_WAIT_SELECT,
    GO_WAIT_FOREVER,
    GO_WAIT_SLEEP,
    GO_WAIT_POLL,
    GO_WAIT_SEMAPHORE, /* of the runtime or the library */
};

static inline bool go_wait_is_lock(enum go_wait wait)
{
    return wait >= GO_WAIT_MUTEX && wait <= GO_WAIT_TO_READ;
}

static inline bool go_wait_is_on_channels(enum go_wait wait)
{
    return wait >= GO_WAIT_RECEIVE && wait <= GO_WAIT_SELECT;
}

/* What goroutines with the same stack share. */
struct go_trace {
    struct call_stack stack;
    enum go_wait wait;       /* if it is parked */
    enum wait_access access; /* of a poll */
    bool in_network, in_cond_wait, in_c;
    bool has_own_code;         /* outside the runtime */
    bool waits_on_new_channel; /* as in <-make(chan int) */
};

/* What a pending deferred call will release. */
enum go_claim_kind { CLAIM_MUTEX, CLAIM_WRITE, CLAIM_READ, CLAIM_DONE, CLAIM_NONE };

struct go_claim {
    uint64_t address;
    enum go_claim_kind kind;
};

/* While these stay the same, a goroutine has not run. */
struct go_position {
    uint64_t id, sp, pc, waiting;
    uint32_t status, run_count;
};

struct goroutine {
    uint64_t address, m, stack_start, stack_end, start_pc, creation_pc;
    struct go_position position;
    int64_t runtime_since; /* monotonic: when a collection first saw it wait; or 0 */
    uint8_t reason;
    int64_t since;      /* when it was first seen in this position */
    int64_t lock_since; /* or, if later, when its lock last changed hands */
    bool is_confirmed;  /* a later look has found the same position */
    bool is_unsteady;   /* its stack cannot be read for certain, since it runs */
    bool was_read_again;
    bool is_woken; /* another has begun to end its wait */

    const struct go_trace *trace;
    enum go_wait wait;
    /* The lock, WaitGroup or Cond, a poll's descriptor, or the channels, each with its sudog. */
    struct address_array objects, sudogs;
    struct address_array pointers;
    ARRAY(struct go_claim) claims;

    /* The rest is worked out anew for each verdict. */
    struct id_array holders;
    bool is_stuck, holds_lock, never_wakes;
};

static inline bool goroutine_is_alive(const struct goroutine *goroutine)
{
    uint32_t status = goroutine->position.status;
    return goroutine->trace && status != GO_UNBORN && status != GO_DEAD && status != GO_DEAD_EXTRA;
}

/* A thread's last sample, for the goroutine that runs on it. */
struct go_thread {
    pid_t tid, inner_tid; /* the second is 0 until it is asked for */
    bool is_idle, has_run_program;
    bool runs_lesser_goroutine; /* any but the main one */
    int64_t time;
    struct registers registers;
    struct go_place place; /* of the innermost frame on a goroutine's stack */
    struct buffer stack;
    UT_hash_handle hh;
};

/* What a deferred closure's code does with the word after it. */
struct go_deferred_code {
    enum go_claim_kind kind;
    bool calls_interface;
    unsigned line;
};

/* The Go frames that were found above some C code, a moment after its samples. */
struct c_caller {
    uint64_t hash, sightings;
    bool varies;
};

struct go_process {
    const struct runtime_host *host;
    struct go_code code;
    struct go_layout layout;
    struct go_memory memory;
    struct go_thread *threads;
    size_t threads_until_sweep;

    ARRAY(struct goroutine) goroutines; /* as in the runtime's list, dead ones too */
    size_t unread;                      /* how many more that has */
    int64_t first_look, last_look;
    bool anything_moved; /* in the last look, outside the runtime's own goroutines */
    bool is_all_asleep;  /* the last search found no goroutine, timer or callback that could run */

    struct interner trace_keys, deferred_keys, doubt_keys, c_caller_keys;
    ARRAY(const struct go_trace *) traces;
    ARRAY(struct go_deferred_code) deferred;
    ARRAY(bool) doubts;
    ARRAY(struct c_caller) c_callers;
    struct arena storage;

    /* Spare room. */
    struct go_stack stack;
    struct buffer stack_bytes, key;
    struct address_array seeds;
};

/* goroutines.c. A look reads again the stacks of those that have moved. Its deadline is monotonic.
 */
void go_look(struct go_process *go, int64_t deadline);
void go_forget_goroutines(struct go_process *go);
bool goroutine_is_internal(struct go_process *go, const struct goroutine *goroutine);
bool goroutine_is_main(struct go_process *go, const struct goroutine *goroutine);
/* The thread that runs it, if that has been sampled. */
struct go_thread *goroutine_thread(struct go_process *go, const struct goroutine *goroutine);

/* waits.c. Both are about go->stack. */
const struct go_trace *go_find_trace(struct go_process *go);
void go_find_wait(struct go_process *go, struct goroutine *goroutine);

/* claims.c. It is about go->stack, and adds the deferred closures to go->seeds. */
void go_find_claims(struct go_process *go, struct goroutine *goroutine, uint64_t first_defer);

/* holders.c */
void go_find_holders(struct go_process *go);

/* reach.c. It may take more looks. Returns why the search is not whole, or NULL. */
const char *go_find_never_waking(struct go_process *go, int64_t deadline);

/* tasks.c */
void go_send_tasks(struct go_process *go, const char *problem);

/* sample.c */
void go_read_sample(struct go_process *go, const struct runtime_sample *sample,
                    struct runtime_stack *out);
void go_forget_threads(struct go_process *go, bool all);
