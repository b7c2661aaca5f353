/* One look at what a blocked thread waits for. Nothing here stops or changes a process. */
#pragma once

#include "base/hash.h"
#include "sampler/inspect/locks/futex.h"
#include "sampler/inspect/wait/call.h"
#include "sampler/inspect/wait/survey.h"

struct thread_alias {
    pid_t inner, outer;
};

/* What is kept about a process between looks. */
struct waiting_process {
    pid_t pid;
    struct target *target;
    struct space *space;
    struct libc_code libc;
    ARRAY(struct thread_alias) aliases; /* of its threads, if it has its own pid namespace */
    int64_t aliases_time;
    size_t free_threads; /* for the search for deadlocks */
    UT_hash_handle hh;
};

struct finding {
    enum wait_kind kind;
    enum wait_access access;
    uint64_t address;
    struct buffer type, object, members, holder_names, wchan, kernel_stack;
    bool shared, read_locked, connected, has_fd, has_queues;
    int32_t fd;
    uint64_t receive_queue, send_queue;
    uint32_t member_count;
    struct id_array holders;
    bool holders_are_processes;
    pid_t gone_holder;
    enum wait_unseen unseen; /* rules out only_holders and gone_holder */

    pid_t holder_process; /* of a holder that is a thread of another process */
    bool only_holders;    /* nothing but a holder, or a timeout, can end the wait */
    bool may_change;      /* another look may find something else, though the thread stays put */
};

struct inquiry {
    const struct host_view *host; /* the target's; NULL for a core */
    struct survey *survey;
    struct waiting_process *process;
    pid_t tid;
    char state;
    bool settled; /* false if it waits on its own stack, and has run since its sample */
    struct wait_call *call;
    struct finding *finding; /* zeroed */
};

void finding_deinit(struct finding *finding);
void inquire(const struct inquiry *inquiry);
/* Whether it is a futex call of the kind that a contended lock makes. */
bool call_may_be_lock(const struct wait_call *call);

/* The parts of an inquiry, one for each kind of call. */
void inquire_futex(const struct inquiry *inquiry);
void inquire_descriptor(const struct inquiry *inquiry);
void inquire_descriptor_set(const struct inquiry *inquiry);
void inquire_file_lock(const struct inquiry *inquiry);
void inquire_child(const struct inquiry *inquiry);
void inquire_vfork(const struct inquiry *inquiry);
/* The priority-inheriting mutex that the kernel refused the thread; 0 unless one stands out. */
uint64_t inquiry_find_refused_mutex(const struct inquiry *inquiry);

/* What the parts share. */
bool inquiry_read(const struct inquiry *inquiry, uint64_t address, void *out, size_t size);
/* As survey_open_files, and notes in the finding what the survey could not see. */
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
