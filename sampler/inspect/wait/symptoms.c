#include "sampler/inspect/wait/symptoms.h"

#include "base/hash.h"
#include "format/wait_chains.h"
#include "sampler/inspect/wait/sockets.h"

/* Less than a dump's longest look, which starts before the first sample of a running thread. */
#define SYMPTOM_AFTER (700 * NS_PER_MS)
#define LONGEST_TICK (10 * NS_PER_MS)
#define SURVEY_EVERY NS_PER_SECOND
#define SURVEY_OF_SUSPECTS_EVERY (100 * NS_PER_MS)

enum { REST_PER_SURVEY_COST = 200 };

/* A record here is the last that was written, with its time kept up to date. */
struct watched_loop {
    pid_t tid, pid;
    struct loop_watch loop;
    struct symptom_record away;
    UT_hash_handle hh;
};

struct surveyed_process {
    pid_t pid;
    const struct target *target;
    bool has_run; /* since the last survey */
    int64_t surveyed;
    struct backlog backlog;
    int64_t backlog_since;
    bool is_first_backlog; /* it has been there since the first survey */
    size_t first_queued;   /* the TCP connections that were in it then */
    struct symptom_record unaccepted, frozen;
    UT_hash_handle hh;
};

struct symptom_watch {
    const struct settings *settings;
    struct record_sink sink;
    struct unwinder *unwinder;
    struct watched_loop *loops; /* only those that are away */
    struct surveyed_process *processes;
    int64_t next_survey;
};

/* The backlogs of one network namespace, which its processes share for one survey. */
struct network_backlogs {
    bool known;
    uint64_t network;
    backlog_array list;
};

struct symptom_watch *symptom_watch_create(const struct settings *settings, struct record_sink sink)
{
    struct symptom_watch *watch = mem_zalloc(1, sizeof *watch);
    watch->settings = settings;
    watch->sink = sink;
    watch->unwinder = unwinder_create(UNWINDER_CFI, settings->sampling.max_frames);
    unwinder_keep_registers(watch->unwinder, true);
    return watch;
}

void symptom_watch_destroy(struct symptom_watch *watch)
{
    unwinder_destroy(watch->unwinder);
    HASH_DESTROY_ALL(watch->loops, free);
    HASH_DESTROY_ALL(watch->processes, free);
    free(watch);
}

static void write_symptom(const struct symptom_watch *watch, struct symptom_record *kept,
                          struct symptom_record symptom)
{
    symptom.time = clock_unix();
    watch->sink.accept(watch->sink.context, &(struct record){RECORD_SYMPTOM, .symptom = symptom});
    *kept = symptom;
    kept->object = NULL;
}

static void write_loop(const struct symptom_watch *watch, struct watched_loop *thread,
                       int64_t since)
{
    write_symptom(watch, &thread->away,
                  (struct symptom_record){.kind = SYMPTOM_LOOP,
                                          .since = since,
                                          .pid = thread->pid,
                                          .tid = thread->tid,
                                          .object = thread->loop.family});
}

void symptom_watch_sample(struct symptom_watch *watch, const struct loop_sample *sample)
{
    const struct snapshot *snapshot = sample->snapshot;
    if (!sample->target->ops->host)
        return;
    struct surveyed_process *process;
    HASH_FIND_INT(watch->processes, &snapshot->pid, process);
    if (!process) {
        process = mem_zalloc(1, sizeof *process);
        *process = (struct surveyed_process){.pid = snapshot->pid, .target = sample->target};
        HASH_ADD_INT(watch->processes, pid, process);
        watch->next_survey = watch->settings->hang.dump ? 0 : watch->next_survey;
    }
    process->has_run |= snapshot->state == 'R';

    struct watched_loop *thread, fresh = {.tid = snapshot->tid, .pid = snapshot->pid};
    HASH_FIND_INT(watch->loops, &snapshot->tid, thread);
    loop_watch_add(thread ? &thread->loop : &fresh.loop, watch->unwinder, sample);
    if (fresh.loop.turn) {
        thread = mem_copy(&fresh, sizeof fresh);
        HASH_ADD_INT(watch->loops, tid, thread);
    }
    if (thread && thread->away.since && thread->away.since != thread->loop.since)
        write_loop(watch, thread, 0);
    if (thread && !thread->loop.turn)
        symptom_watch_thread_gone(watch, thread->tid);
}

void symptom_watch_thread_gone(struct symptom_watch *watch, pid_t tid)
{
    struct watched_loop *thread;
    HASH_FIND_INT(watch->loops, &tid, thread);
    if (thread) {
        HASH_DEL(watch->loops, thread);
        free(thread);
    }
}

void symptom_watch_process_gone(struct symptom_watch *watch, pid_t pid)
{
    for (struct watched_loop *thread = watch->loops, *next; thread; thread = next) {
        next = thread->hh.next;
        if (thread->pid == pid)
            symptom_watch_thread_gone(watch, thread->tid);
    }
    struct surveyed_process *process;
    HASH_FIND_INT(watch->processes, &pid, process);
    if (process) {
        HASH_DEL(watch->processes, process);
        free(process);
    }
}

static void survey_freezer(const struct symptom_watch *watch, struct surveyed_process *process,
                           int64_t now, bool last)
{
    CLEANUP(buffer_deinit) struct buffer cgroup = {0};
    int64_t before = process->frozen.since;
    bool is_frozen = (last || before || !process->has_run) &&
                     process->target->ops->host->read_freezer(process->target, &cgroup);
    process->has_run = false;
    if (is_frozen || before)
        write_symptom(watch, &process->frozen,
                      (struct symptom_record){.kind = SYMPTOM_FROZEN,
                                              .since = !is_frozen ? 0
                                                       : before   ? before
                                                                  : now,
                                              .pid = process->pid,
                                              .object = buffer_string(&cgroup)});
}

/* The one that was found before, or else the longest. */
static const struct backlog *find_own_backlog(const struct surveyed_process *process,
                                              const backlog_array *backlogs)
{
    ARRAY_FOR_EACH(backlog, backlogs) {
        if (process->backlog_since && backlog->inode == process->backlog.inode)
            return backlog;
    }
    const struct host_view *host = process->target->ops->host;
    CLEANUP_ARRAY struct id_array fds = {0};
    CLEANUP(buffer_deinit) struct buffer link = {0};
    const struct backlog *longest = NULL;
    if (backlogs->count)
        host->list_descriptors(process->target, &fds);
    ARRAY_FOR_EACH(fd, &fds) {
        uint64_t inode;
        if (!host->read_descriptor_name(process->target, *fd, &link) ||
            !socket_link_inode(buffer_string(&link), &inode))
            continue;
        ARRAY_FOR_EACH(backlog, backlogs) {
            if (backlog->inode == inode && (!longest || backlog->queued > longest->queued))
                longest = backlog;
        }
    }
    return longest;
}

static void write_backlog(const struct symptom_watch *watch, struct surveyed_process *process,
                          int64_t since, int64_t waited)
{
    const struct backlog *backlog = &process->backlog;
    CLEANUP(buffer_deinit) struct buffer name = {0};
    if (backlog->local.port)
        append_endpoint(&name, &backlog->local);
    else
        buffer_append_string(&name, backlog->path);
    write_symptom(watch, &process->unaccepted,
                  (struct symptom_record){.kind = SYMPTOM_BACKLOG,
                                          .since = since,
                                          .pid = process->pid,
                                          .object = buffer_string(&name),
                                          .count = backlog->queued,
                                          .limit = backlog->limit,
                                          .waited = waited});
}

/* A queue has not moved if all that were in it at first still are. */
static void survey_backlog(const struct symptom_watch *watch, struct surveyed_process *process,
                           struct network_backlogs *backlogs, int64_t now)
{
    const struct host_view *host = process->target->ops->host;
    uint64_t network = host->network_id(process->target);
    if (!backlogs->known || backlogs->network != network) {
        backlogs->known = true;
        backlogs->network = network;
        backlogs->list.count = 0;
        host->list_backlogs(process->target, &backlogs->list);
    }
    const struct backlog *own = find_own_backlog(process, &backlogs->list);
    struct backlog found = own ? *own : (struct backlog){0};
    CLEANUP_ARRAY age_array ages = {0};
    int64_t watched = clock_unix() - process->backlog_since, oldest = 0;
    if (found.local.port)
        host->list_queue_ages(process->target, &found, &ages);
    size_t still_there = 0;
    ARRAY_FOR_EACH(age, &ages) {
        still_there += *age + LONGEST_TICK >= watched;
        oldest = *age > oldest ? *age : oldest;
    }
    bool is_same = own && process->backlog_since && found.inode == process->backlog.inode &&
                   found.first_client == process->backlog.first_client &&
                   found.queued >= process->backlog.queued && still_there >= process->first_queued;
    if (!is_same && process->unaccepted.since)
        write_backlog(watch, process, 0, 0);
    process->backlog = found;
    if (!is_same) {
        process->backlog_since = own ? clock_unix() : 0;
        process->first_queued = ages.count;
    } else if (watched >= SYMPTOM_AFTER) {
        write_backlog(watch, process, process->backlog_since, oldest);
    }
    process->is_first_backlog = own && (is_same ? process->is_first_backlog : !process->surveyed);
    process->surveyed = now;
}

static void survey(struct symptom_watch *watch, int64_t now, bool last)
{
    struct network_backlogs backlogs = {0};
    bool is_dump = watch->settings->hang.dump, has_suspects = false;
    int64_t start = clock_unix();
    for (struct surveyed_process *process = watch->processes; process; process = process->hh.next) {
        bool is_suspect = process->backlog_since || process->frozen.since;
        if (is_dump && process->surveyed && !is_suspect && now - process->surveyed < SURVEY_EVERY)
            continue;
        survey_freezer(watch, process, now, last || is_dump);
        survey_backlog(watch, process, &backlogs, now);
        has_suspects |= process->backlog_since != 0;
    }
    ARRAY_DEINIT(&backlogs.list);
    int64_t rest = (clock_unix() - start) * REST_PER_SURVEY_COST;
    watch->next_survey = now + (is_dump && has_suspects ? SURVEY_OF_SUSPECTS_EVERY
                                : rest > SURVEY_EVERY   ? rest
                                                        : SURVEY_EVERY);
}

void symptom_watch_tick(struct symptom_watch *watch, int64_t now, bool last)
{
    for (struct watched_loop *thread = watch->loops; thread; thread = thread->hh.next) {
        int64_t away = loop_watch_away(&thread->loop, now);
        if ((last || !thread->away.since) && away >= SYMPTOM_AFTER)
            write_loop(watch, thread, thread->loop.since);
        thread->away.time = thread->away.since + away;
    }
    if (watch->processes && (last || now >= watch->next_survey))
        survey(watch, now, last);
}

const struct symptom_record *symptom_watch_find(const struct symptom_watch *watch, pid_t pid,
                                                pid_t tid)
{
    const struct surveyed_process *process;
    const struct watched_loop *thread;
    HASH_FIND_INT(watch->processes, &pid, process);
    HASH_FIND_INT(watch->loops, &tid, thread);
    return thread_symptom(process ? &process->frozen : NULL, thread ? &thread->away : NULL,
                          process ? &process->unaccepted : NULL, tid == pid);
}

bool symptom_watch_awaits_backlog(const struct symptom_watch *watch)
{
    for (const struct surveyed_process *process = watch->processes; process;
         process = process->hh.next) {
        if (!process->surveyed || (process->is_first_backlog && !process->unaccepted.since))
            return true;
    }
    return false;
}

bool symptom_watch_is_undecided(const struct symptom_watch *watch, int64_t now, int64_t look)
{
    bool undecided = false;
    for (const struct watched_loop *thread = watch->loops; thread; thread = thread->hh.next)
        undecided |= wait_may_get_stuck(loop_watch_away(&thread->loop, now), look);
    for (const struct surveyed_process *process = watch->processes; process;
         process = process->hh.next)
        undecided |= process->is_first_backlog || !process->surveyed;
    return undecided;
}
