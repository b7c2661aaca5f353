#include "sampler/inspect/wait/waiter.h"

#include "base/text.h"
#include "format/writer.h"

enum { WATCHED_LIMIT = 64, WATCHED_PER_WAIT = 16, ON_OWN_STACK = 256 };

/* A long recording follows a wait into other processes only once it has lasted. */
#define WATCH_AFTER NS_PER_SECOND

struct waiter *waiter_find(const struct wait_observer *observer, pid_t tid)
{
    struct waiter *waiter;
    HASH_FIND(hh, observer->waiters, &tid, sizeof tid, waiter);
    return waiter;
}

struct waiting_process *waiting_process_find(const struct wait_observer *observer, pid_t pid)
{
    struct waiting_process *process;
    HASH_FIND(hh, observer->processes, &pid, sizeof pid, process);
    return process;
}

struct departure *waiter_departure_slot(struct wait_observer *observer, const struct waiter *waiter)
{
    uint64_t key[] = {(uint64_t)waiter->process->pid, waiter->call.subject};
    return &observer->departures[hash_bytes(key, sizeof key) % DEPARTURE_SLOTS];
}

/* The position is read too, since a thread that was woken but has not run yet has its old mark. */
bool waiter_is_unmoved(const struct waiter *waiter)
{
    struct thread_position position;
    struct run_mark mark;
    return target_read_position(waiter->process->target, waiter->tid, &position) &&
           !position.running && target_read_run_mark(waiter->process->target, waiter->tid, &mark) &&
           run_mark_unchanged(&waiter->mark, &mark);
}

bool waiter_wants_lock(const struct waiter *waiter)
{
    if (waiter->examined && waiter->finding.kind != WAIT_FUTEX)
        return wait_kind_is_lock(waiter->finding.kind);
    return call_may_be_lock(&waiter->call);
}

static int64_t later(int64_t left, int64_t right)
{
    return left > right ? left : right;
}

/* A waiter that keeps timing out is still behind the lock, and one that sleeps on is not held up by
 * any one thread if the lock keeps changing hands. */
static int64_t waiting_since(struct wait_observer *observer, struct waiter *waiter, int64_t now)
{
    const struct finding *finding = &waiter->finding;
    if (!waiter_wants_lock(waiter))
        return waiter->still_since;
    pid_t holder_id = finding->holders.count ? finding->holders.items[0] : finding->gone_holder;
    if (holder_id && waiter->last_holder && holder_id != waiter->last_holder)
        waiter->holder_since = now;
    if (holder_id)
        waiter->last_holder = holder_id;
    if (waiter->call.shape != SHAPE_FUTEX)
        return later(waiter->still_since, waiter->holder_since);

    int64_t since = later(waiter->trying_since, waiter->holder_since);
    const struct departure *departure = waiter_departure_slot(observer, waiter);
    if (departure->pid != waiter->process->pid || departure->futex != waiter->call.subject ||
        finding->gone_holder)
        return since;
    /* A waiter that left while the holder slept was only taking a signal. */
    const struct waiter *holder = waiter_find(observer, holder_id);
    return later(since, holder && holder->blocked && holder->still_since < departure->time
                            ? holder->still_since
                            : departure->time);
}

static const char *text_or_null(struct buffer *text)
{
    return text->length ? buffer_string(text) : NULL;
}

static void write_record(struct wait_observer *observer, struct waiter *waiter, int64_t now)
{
    struct finding *finding = &waiter->finding;
    struct record record = {
        .kind = RECORD_WAIT,
        .wait =
            {
                .since = waiter->since,
                .pid = waiter->process->pid,
                .tid = waiter->tid,
                .kind = finding->kind,
                .access = finding->access,
                .type = text_or_null(&finding->type),
                .address = finding->address,
                .object = text_or_null(&finding->object),
                .shared = finding->shared,
                .read_locked = finding->read_locked,
                .connected = finding->connected,
                .has_fd = finding->has_fd,
                .fd = finding->fd,
                .has_queues = finding->has_queues,
                .receive_queue = finding->receive_queue,
                .send_queue = finding->send_queue,
                .member_count = finding->member_count,
                .members = text_or_null(&finding->members),
                .holders = {finding->holders.items, finding->holders.count},
                .holders_are_processes = finding->holders_are_processes,
                .holder_names = text_or_null(&finding->holder_names),
                .gone_holder = finding->gone_holder,
                .unseen = finding->unseen,
                .timed = waiter->call.timed,
                .timeout = waiter->call.timeout,
                .wchan = text_or_null(&finding->wchan),
                .kernel_stack = text_or_null(&finding->kernel_stack),
            },
    };
    CLEANUP(buffer_deinit) struct buffer text = {0};
    record_write(&record, &text);
    uint64_t hash = hash_bytes(text.data, text.length);
    if (hash == waiter->written)
        return;
    waiter->written = hash;
    observer->graph_changed |= finding->only_holders;
    if (finding->address)
        space_announce_address(waiter->process->space, finding->address);
    record.wait.time = now;
    observer->host.sink.accept(observer->host.sink.context, &record);
}

static bool is_psample(const struct host_view *host, pid_t pid)
{
    struct thread_stat stat;
    return pid == getpid() || pid == getppid() ||
           (host->read_stat_of(pid, &stat) && stat.parent == getpid() &&
            text_starts_with(stat.name, "psample"));
}

static void watch_process(struct wait_observer *observer, const struct host_view *host, pid_t pid)
{
    if (waiting_process_find(observer, pid) || observer->watched.count >= WATCHED_LIMIT)
        return;
    ARRAY_FOR_EACH(watched, &observer->watched) {
        if (watched->pid == pid)
            return;
    }
    DESTROY(target) struct target *process = host->open_process(pid);
    bool wanted = process && !is_psample(host, pid);
    ARRAY_PUSH(&observer->watched, (struct watched_process){pid, wanted});
    if (wanted)
        observer->host.watch_process(observer->host.context, pid);
}

static void follow_holders(struct wait_observer *observer, const struct waiter *waiter, int64_t now)
{
    const struct finding *finding = &waiter->finding;
    if (!observer->host.settings->hang.dump && now - observer->first_sample > WATCH_AFTER &&
        now - waiter->since < WATCH_AFTER)
        return;
    if (finding->holder_process)
        watch_process(observer, waiter->process->target->ops->host, finding->holder_process);
    for (size_t i = 0;
         finding->holders_are_processes && i < finding->holders.count && i < WATCHED_PER_WAIT; i++)
        watch_process(observer, waiter->process->target->ops->host, finding->holders.items[i]);
}

void waiter_examine(struct wait_observer *observer, struct waiter *waiter)
{
    struct finding *finding = &waiter->finding;
    bool second_look = waiter->examined;
    bool settled =
        waiter->call.subject - waiter->call.sp >= ON_OWN_STACK || waiter_is_unmoved(waiter);
    finding_deinit(finding);
    *finding = (struct finding){0};
    observer->survey.stale = false;
    inquire(&(struct inquiry){waiter->process->target->ops->host, &observer->survey,
                              waiter->process, waiter->tid, waiter->state, settled, &waiter->call,
                              finding});
    finding->may_change |= observer->survey.stale;
    waiter->examined = true;
    waiter->moved = (second_look || finding->holders.count || finding->gone_holder) &&
                    !waiter_is_unmoved(waiter);
    int64_t now = waiter->looked = clock_unix();

    /* What is read after the thread has moved on says nothing of its sample, unless it is one that
     * keeps timing out and coming back. */
    if (waiter->moved &&
        (second_look || (!waiter->call.timed && waiter->call.shape == SHAPE_FUTEX))) {

        finding->holders.count = 0;
        finding->gone_holder = 0;
        finding->only_holders = false;
    }
    waiter->since =
        waiter->moved && !waiter->call.timed ? now : waiting_since(observer, waiter, now);
    if (!waiter->moved || !second_look)
        write_record(observer, waiter, now);
    follow_holders(observer, waiter, now);
}
