/* One look at what one blocked thread waits for: a target and a call go in, and a record comes
 * out. Nothing here stops or changes a process. */
#pragma once

#include "sampler/inspect/locks/futex.h"
#include "sampler/inspect/wait/call.h"
#include "sampler/inspect/wait/host_cache.h"

struct thread_alias {
    pid_t inner, outer;
};

/* What is kept about a process between looks. A zeroed one is empty. */
struct process_cache {
    struct libc_code libc;
    ARRAY(struct thread_alias) aliases; /* of its threads, if it has its own pid namespace */
    int64_t aliases_time;
};

struct finding {
    struct wait_record wait; /* all but `time` and `since`; it borrows from the next two lines */
    struct buffer type, object, detail, members, peers, holder_names, wchan, kernel_stack;
    struct id_array holders;

    pid_t holder_process;  /* of a holder that is a thread of another process */
    bool only_holders;     /* nothing but a holder, or a timeout, can end the wait */
    bool outlasts_timeout; /* the call's timeout ends nothing: the thread looks, and waits again */
    bool may_change;       /* another look may find something else, though the thread stays put */
};

struct inquiry {
    const struct target *target;
    struct space *space; /* these two may be NULL */
    struct runtime *runtime;
    const struct host_view *host; /* the target's; NULL for a core */
    struct host_cache *host_cache;
    struct process_cache *process;
    pid_t tid;
    char state;
    bool stack_is_current; /* false if it waits on its own stack, and has run since its sample */
    struct wait_call *call;
    const struct lock_try *tried; /* between sleeps such as this one; else NULL */
    struct finding *finding;      /* zeroed, or an earlier one, which is replaced */
};

void process_cache_deinit(struct process_cache *cache);
void finding_deinit(struct finding *finding);
void inquire(const struct inquiry *inquiry);
/* Whether it is a futex call of the kind that a contended lock makes. */
bool call_may_be_lock(const struct wait_call *call);
bool call_wants_database_lock(const struct wait_call *call);

/* The parts of an inquiry, one for each kind of call. */
void inquire_futex(const struct inquiry *inquiry);
void inquire_pause(const struct inquiry *inquiry);
void inquire_descriptor(const struct inquiry *inquiry);
void inquire_descriptor_set(const struct inquiry *inquiry);
void inquire_file_lock(const struct inquiry *inquiry);
void inquire_sysv_semaphore(const struct inquiry *inquiry);
void inquire_futex_vector(const struct inquiry *inquiry);
void inquire_ring(const struct inquiry *inquiry);
void inquire_database_lock(const struct inquiry *inquiry);
/* Each is false, and finds nothing, unless the lock that it tries is held. */
bool inquire_tried_lock(const struct inquiry *inquiry);
bool inquire_tried_file_lock(const struct inquiry *inquiry);
void inquire_child(const struct inquiry *inquiry);
void inquire_vfork(const struct inquiry *inquiry);
/* For any of them, once the rest is known. */
void inquire_circumstances(const struct inquiry *inquiry);
/* Reads the priority-inheriting mutex that the kernel refused the thread, if one stands out. */
void inquiry_find_refused_mutex(const struct inquiry *inquiry, struct futex_object *object);
bool inquiry_pauses_for_refused_mutex(const struct inquiry *inquiry);

/* What the parts share. */
const struct libc_code *inquiry_libc(const struct inquiry *inquiry);
bool inquiry_read(const struct inquiry *inquiry, uint64_t address, void *out, size_t size);
/* As host_cache_open_files, and notes in the finding what the list could not see. */
const struct open_file *inquiry_open_files(const struct inquiry *inquiry, const char *link,
                                           size_t *count);
/* Whether the thread's ids are not the ones that psample sees. */
bool inquiry_in_own_namespace(const struct inquiry *inquiry);
/* The id that the thread has in its own pid namespace; 0 when it is gone. */
pid_t inner_tid_of(const struct target *process, pid_t tid);
void finding_note_unseen(struct finding *finding, enum wait_unseen unseen);
/* Adds a process to the holders, once. */
void inquiry_add_process(const struct inquiry *inquiry, pid_t pid);
/* False, and noted in the finding, if there is no host to ask. */
bool inquiry_sees_host(const struct inquiry *inquiry);

bool file_lock_blocks(const struct file_lock *held, const struct file_lock *wanted);
