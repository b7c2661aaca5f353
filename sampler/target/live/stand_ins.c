#include "sampler/target/live/stand_ins.h"

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/common/syscall_row.h"

#include <pthread.h>

/* A thread that goes on to another call writes near its stack pointer. So can other threads, above
 * it. That must not bring stop after stop to a call whose timeout starts over with each. */
enum { WATCHED_BELOW = 256, WATCHED_ABOVE = 512, LEAF_FRAME = 48 };
/* It runs once to get back into its call, and may be preempted on the way. */
enum { RUNS_TO_RETURN = 2 };
#define TIME_TO_RETURN (200 * NS_PER_US)
#define TICKS_TO_RETURN (20 * NS_PER_MS)

struct found_call {
    pid_t tid;
    struct thread_position position;
    struct registers registers;
    size_t watched;
    uint64_t stack_hash;
    bool has_returned;    /* to its call, after the stop */
    struct run_mark mark; /* of then; before that, of the stop */
    UT_hash_handle hh;
};

struct found_calls {
    pthread_mutex_t lock;
    struct found_call *threads;
    _Atomic bool are_needed;
};

struct found_calls *found_calls_create(void)
{
    struct found_calls *calls = mem_zalloc(1, sizeof *calls);
    pthread_mutex_init(&calls->lock, NULL);
    return calls;
}

void found_calls_destroy(struct found_calls *calls)
{
    HASH_DESTROY_ALL(calls->threads, free);
    pthread_mutex_destroy(&calls->lock);
    free(calls);
}

bool proc_lacks_syscall_file(const struct target *process)
{
    return proc_found_calls(process)->are_needed;
}

static bool recall(const struct target *process, pid_t tid, struct found_call *copy)
{
    struct found_calls *calls = proc_found_calls(process);
    if (!calls->are_needed)
        return false;
    struct found_call *call;
    pthread_mutex_lock(&calls->lock);
    HASH_FIND_INT(calls->threads, &tid, call);
    if (call)
        *copy = *call;
    pthread_mutex_unlock(&calls->lock);
    return call;
}

/* With NULL, it only removes. */
static void replace(const struct target *process, pid_t tid, const struct found_call *call)
{
    struct found_calls *calls = proc_found_calls(process);
    struct found_call *old, *fresh = call ? mem_copy(call, sizeof *call) : NULL;
    pthread_mutex_lock(&calls->lock);
    HASH_FIND_INT(calls->threads, &tid, old);
    if (old)
        HASH_DEL(calls->threads, old);
    if (fresh)
        HASH_ADD_INT(calls->threads, tid, fresh);
    pthread_mutex_unlock(&calls->lock);
    free(old);
}

/* Unless a later stop has found another meanwhile. */
static void note_return(const struct target *process, const struct found_call *returned)
{
    struct found_calls *calls = proc_found_calls(process);
    struct found_call *call;
    pthread_mutex_lock(&calls->lock);
    HASH_FIND_INT(calls->threads, &returned->tid, call);
    if (call && !call->has_returned && call->stack_hash == returned->stack_hash) {
        call->has_returned = true;
        call->mark = returned->mark;
    }
    pthread_mutex_unlock(&calls->lock);
}

static uint64_t hash_stack(const struct target *process, const struct found_call *call)
{
    uint8_t bytes[WATCHED_BELOW + WATCHED_ABOVE] = {0};
    uint64_t sp = call->position.sp;
    target_read_memory(process, sp - WATCHED_BELOW, bytes, WATCHED_BELOW);
    target_read_memory(process, sp, bytes + WATCHED_BELOW, call->watched);
    return hash_bytes(bytes, sizeof bytes);
}

/* The state is read before the switches. A thread that has run is then still running, or has one
 * more of them. */
bool stand_in_run_mark(const struct target *process, pid_t tid, const struct thread_stat *stat,
                       struct run_mark *mark)
{
    struct thread_status status;
    if (!proc_read_bare_status(process, tid, &status))
        return false;
    uint64_t tick = (uint64_t)(NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    *mark = (struct run_mark){.run_time = (stat->user_ticks + stat->system_ticks) * tick,
                              .run_count = status.switches + 1,
                              .source = RUN_MARK_SWITCHES,
                              .state = stat->state};
    if (status.switches)
        return true;
    struct found_call call;
    uint64_t signs[] = {mark->run_time, proc_count_transfers(process, tid),
                        recall(process, tid, &call) ? hash_stack(process, &call) : 0};
    mark->run_count = (uint32_t)hash_bytes(signs, sizeof signs) + UINT64_C(1);
    mark->source = RUN_MARK_SIGNS;
    return true;
}

void stand_in_position(const struct target *process, pid_t tid, const struct thread_stat *stat,
                       struct thread_position *position)
{
    proc_found_calls(process)->are_needed = true;
    bool running = stat->state == 'R';
    *position =
        (struct thread_position){.running = running, .is_unseen = !running, .syscall = NO_SYSCALL};
    struct found_call call;
    struct run_mark mark;
    if (running || !recall(process, tid, &call) || !proc_read_run_mark(process, tid, &mark))
        return;
    if (!call.has_returned && stat->state != 't') {
        bool ran_more = mark.source != RUN_MARK_SIGNS && mark.source == call.mark.source &&
                        mark.run_count - call.mark.run_count > RUNS_TO_RETURN;
        if (ran_more || hash_stack(process, &call) != call.stack_hash)
            return;
        call.mark = mark;
        note_return(process, &call);
    }
    if (run_mark_unchanged(&call.mark, &mark))
        *position = call.position;
}

void proc_recall_restarted(const struct target *process, pid_t tid,
                           struct thread_position *position)
{
    struct found_call earlier;
    if (syscall_row_of(process->machine, position->syscall)->shape == SHAPE_RESTART &&
        recall(process, tid, &earlier) && earlier.position.sp == position->sp &&
        earlier.position.pc == position->pc)
        position->syscall = earlier.position.syscall;
}

void proc_keep_call(const struct target *process, pid_t tid, const struct thread_position *position,
                    const struct registers *registers, bool may_stop_again)
{
    struct found_call call = {.tid = tid, .position = *position, .registers = *registers};
    proc_read_run_mark(process, tid, &call.mark);
    call.watched =
        may_stop_again && call.mark.source == RUN_MARK_SIGNS ? WATCHED_ABOVE : LEAF_FRAME;
    call.stack_hash = hash_stack(process, &call);
    replace(process, tid, &call);
}

bool proc_is_returning(const struct target *process, pid_t tid, const struct run_mark *mark,
                       struct thread_position *position)
{
    struct found_call call;
    uint64_t most = mark->source == RUN_MARK_SCHEDSTAT ? TIME_TO_RETURN : TICKS_TO_RETURN;
    if (!recall(process, tid, &call) || call.has_returned ||
        mark->run_time - call.mark.run_time > most || hash_stack(process, &call) != call.stack_hash)
        return false;
    *position = call.position;
    return true;
}

void proc_recall_registers(const struct target *process, pid_t tid, struct registers *registers)
{
    struct found_call call;
    if (recall(process, tid, &call))
        *registers = call.registers;
}

void proc_forget_call(const struct target *process, pid_t tid)
{
    if (proc_lacks_syscall_file(process))
        replace(process, tid, NULL);
}
