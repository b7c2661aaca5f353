/* Goroutines as task records. */
#include "sampler/inspect/runtime/go/process.h"

#include "base/clock.h"
#include "sampler/inspect/runtime/go/sync_layout.h"
#include "sampler/inspect/wait/sockets.h"

#include <inttypes.h>
#include <sys/param.h>

enum { CASES_LISTED = 16, DESCRIPTORS_NAMED = 500 };

struct task_writer {
    struct go_process *go;
    pid_t *places; /* in the list that is sent, by goroutine; -1 for none */
    int64_t runtime_now;
    size_t descriptors_named;
    struct host_cache host_cache;
    struct task_record record;
    struct buffer state, type, object, members, detail;
    struct id_array holders;
    struct frame_array origin;
};

static void task_writer_deinit(struct task_writer *writer)
{
    free(writer->places);
    host_cache_deinit(&writer->host_cache);
    struct buffer *buffers[] = {&writer->state, &writer->type, &writer->object, &writer->members,
                                &writer->detail};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_deinit(buffers[i]);
    ARRAY_DEINIT(&writer->holders);
    ARRAY_DEINIT(&writer->origin);
}

static void describe_state(struct task_writer *writer, const struct goroutine *goroutine)
{
    static const char *const states[] = {
        [GO_RUNNABLE] = "runnable",       [GO_RUNNING] = "running",     [GO_SYSCALL] = "syscall",
        [GO_COPYING_STACK] = "copystack", [GO_PREEMPTED] = "preempted", [GO_WAITING] = "waiting"};
    uint32_t status = goroutine->position.status;
    if (status == GO_WAITING)
        go_wait_reason(&writer->go->layout, &writer->go->memory, goroutine->reason, &writer->state);
    if (!writer->state.length && status < COUNT_OF(states) && states[status])
        buffer_append_string(&writer->state, states[status]);
}

/* Appends "chan int". Returns whether it is a timer's. */
static bool name_channel_type(struct go_process *go, uint64_t channel, struct buffer *out)
{
    buffer_append_string(out, "chan ");
    size_t start = out->length;
    go_type_name(&go->code, &go->memory,
                 go_read_field(&go->memory, channel, go->layout.hchan.elemtype), out);
    out->length -= out->length == start;
    return strcmp(buffer_string(out) + MIN(start, out->length), "time.Time") == 0;
}

static void describe_channel(struct task_writer *writer, uint64_t channel)
{
    struct go_process *go = writer->go;
    writer->record.timed =
        name_channel_type(go, channel, &writer->type) && writer->record.access == ACCESS_READ;
    uint64_t capacity = go_read_field(&go->memory, channel, go->layout.hchan.dataqsiz);
    if (capacity && writer->record.access == ACCESS_WRITE)
        buffer_printf(&writer->detail, "its buffer of %" PRIu64 " is full", capacity);
}

static void describe_select(struct task_writer *writer, const struct goroutine *goroutine)
{
    struct go_process *go = writer->go;
    struct buffer *out = &writer->members;
    writer->record.address = 0;
    for (size_t i = 0; i < goroutine->objects.count && i < CASES_LISTED; i++) {
        uint64_t channel = goroutine->objects.items[i];
        /* Only the cases of one select can wait on both sides of a channel. */
        bool receives = go_read_field(&go->memory, channel, go->layout.hchan.recvq);
        bool sends = go_read_field(&go->memory, channel, go->layout.hchan.sendq);
        buffer_printf(out, "%s%s ", i ? "\n" : "",
                      sends == receives ? "use"
                      : sends           ? "send to"
                                        : "receive from");
        writer->record.timed |= name_channel_type(go, channel, out) && receives;
        buffer_printf(out, " 0x%" PRIx64, channel);
    }
    if (goroutine->objects.count > CASES_LISTED)
        buffer_printf(out, "\nand %zu more", goroutine->objects.count - CASES_LISTED);
}

static void name_descriptor(struct task_writer *writer, int32_t fd)
{
    const struct target *target = writer->go->host->target;
    const struct host_view *host = target->ops->host;
    CLEANUP(buffer_deinit) struct buffer link = {0};
    if (host && writer->descriptors_named++ < DESCRIPTORS_NAMED &&
        host->read_descriptor_name(target, fd, &link)) {
        CLEANUP(finding_deinit) struct finding socket = {0};
        const struct inquiry inquiry = {.target = target,
                                        .host = host,
                                        .host_cache = &writer->host_cache,
                                        .tid = target->pid,
                                        .finding = &socket};
        uint64_t inode;
        if (socket_link_inode(buffer_string(&link), &inode))
            describe_socket(&socket, &inquiry, fd, inode, false);
        buffer_printf(&writer->object, "%s ",
                      buffer_string(socket.object.length ? &socket.object : &link));
    }
    buffer_printf(&writer->object, "(fd %d)", fd);
}

static void describe_poll(struct task_writer *writer, const struct goroutine *goroutine)
{
    struct go_process *go = writer->go;
    struct task_record *record = &writer->record;
    uint64_t poll = record->address;
    record->address = 0;
    record->kind = goroutine->trace->in_network ? WAIT_SOCKET : WAIT_FILE;
    record->access = goroutine->trace->access;
    if (!poll)
        return;
    bool writes = record->access == ACCESS_WRITE || record->access == ACCESS_CONNECT;
    record->timed = (int64_t)go_read_field(&go->memory, poll,
                                           writes ? go->layout.poll.wd : go->layout.poll.rd) > 0;
    name_descriptor(writer, (int32_t)go_read_field(&go->memory, poll, go->layout.poll.fd));
}

static void describe_wait(struct task_writer *writer, const struct goroutine *goroutine)
{
    static const struct {
        enum wait_kind kind;
        enum wait_access access;
        const char *type;
    } forms[GO_WAIT_SEMAPHORE + 1] = {
        [GO_WAIT_MUTEX] = {WAIT_MUTEX, ACCESS_NONE, "Mutex"},
        [GO_WAIT_ONCE] = {WAIT_ONCE, ACCESS_NONE, "Once"},
        [GO_WAIT_WRITERS] = {WAIT_RWLOCK, ACCESS_WRITE, "RWMutex"},
        [GO_WAIT_READERS] = {WAIT_RWLOCK, ACCESS_WRITE, "RWMutex"},
        [GO_WAIT_TO_READ] = {WAIT_RWLOCK, ACCESS_READ, "RWMutex"},
        [GO_WAIT_GROUP] = {WAIT_FUTURE, ACCESS_NONE, "WaitGroup"},
        [GO_WAIT_COND] = {WAIT_CONDVAR, ACCESS_NONE, "Cond"},
        [GO_WAIT_RECEIVE] = {WAIT_QUEUE, ACCESS_READ, "a nil channel"},
        [GO_WAIT_SEND] = {WAIT_QUEUE, ACCESS_WRITE, "a nil channel"},
        [GO_WAIT_SELECT] = {WAIT_SELECT, ACCESS_NONE, "select"},
        [GO_WAIT_FOREVER] = {WAIT_SELECT, ACCESS_NONE, "an empty select"},
        [GO_WAIT_SLEEP] = {WAIT_SLEEP, ACCESS_NONE, NULL},
        [GO_WAIT_SEMAPHORE] = {WAIT_SEMAPHORE, ACCESS_NONE, NULL},
    };
    struct task_record *record = &writer->record;
    enum go_wait wait = goroutine->wait;
    record->kind = forms[wait].kind;
    record->access = forms[wait].access;
    record->type = forms[wait].type;
    record->address = goroutine->objects.count ? goroutine->objects.items[0] : 0;
    record->timed = wait == GO_WAIT_SLEEP;
    record->parked = wait == GO_WAIT_FOREVER || goroutine->trace->waits_on_new_channel;
    if (goroutine->position.status == GO_SYSCALL)
        record->type = goroutine->trace->in_c ? "a call into C" : "a system call";
    else if (wait == GO_WAIT_SELECT)
        describe_select(writer, goroutine);
    else if (go_wait_is_on_channels(wait) && goroutine->position.waiting)
        describe_channel(writer, record->address);
    else if (wait == GO_WAIT_POLL)
        describe_poll(writer, goroutine);
    else if (wait == GO_WAIT_GROUP && record->address)
        buffer_printf(&writer->detail, "its counter is %" PRIu64,
                      go_read_number(&writer->go->memory, record->address + GROUP_COUNTER, 4));
    record->timed &= !goroutine->never_wakes;
}

static void describe_verdict(struct task_writer *writer, const struct goroutine *goroutine)
{
    struct task_record *record = &writer->record;
    ARRAY_FOR_EACH(holder, &goroutine->holders) {
        if (writer->places[*holder] >= 0 && goroutine->is_confirmed)
            ARRAY_PUSH(&writer->holders, writer->places[*holder]);
    }
    record->holders = (struct id_list){writer->holders.items, writer->holders.count};
    record->holders_inferred = writer->holders.count;
    record->needs_all_holders = goroutine->wait == GO_WAIT_GROUP && writer->holders.count;
    record->stuck = goroutine->is_stuck && goroutine->is_confirmed;
    /* A parked main may have left the work to timers or to C, which no task shows. */
    record->never_wakes = goroutine->never_wakes &&
                          (!record->is_main || !record->parked || writer->go->is_all_asleep);
    record->moving = !goroutine->is_confirmed ||
                     (go_wait_is_lock(goroutine->wait) && !record->stuck && !record->never_wakes);
    record->waited =
        writer->go->host->target->is_one_instant ? 0 : writer->go->last_look - goroutine->since;
    if (goroutine->runtime_since > 0 && goroutine->runtime_since < writer->runtime_now)
        record->waited = MAX(record->waited, writer->runtime_now - goroutine->runtime_since);
}

static const char *text_of(struct buffer *buffer)
{
    return buffer->length ? buffer_string(buffer) : NULL;
}

static void send_task(struct task_writer *writer, const struct goroutine *goroutine)
{
    struct go_process *go = writer->go;
    const struct runtime_host *host = go->host;
    const struct go_thread *thread = goroutine_thread(go, goroutine);
    struct task_record *record = &writer->record;
    uint32_t status = goroutine->position.status;
    writer->state.length = writer->type.length = writer->object.length = 0;
    writer->members.length = writer->detail.length = 0;
    writer->holders.count = writer->origin.count = 0;
    *record = (struct task_record){.pid = host->target->pid,
                                   .id = goroutine->position.id,
                                   .tid = thread ? thread->tid : 0,
                                   .is_main = goroutine_is_main(go, goroutine),
                                   .internal = goroutine_is_internal(go, goroutine),
                                   .holds_lock = goroutine->holds_lock,
                                   .stack = goroutine->trace->stack,
                                   .waits = status == GO_WAITING || status == GO_SYSCALL};
    const struct go_site *creator = go_site_at(&go->code, goroutine->creation_pc, true);
    if (creator && !record->is_main)
        go_site_append(creator, &writer->origin);
    record->origin = (struct call_stack){writer->origin.items, writer->origin.count, STACK_WHOLE};
    describe_state(writer, goroutine);
    if (record->waits) {
        describe_wait(writer, goroutine);
        describe_verdict(writer, goroutine);
    }
    record->state = text_of(&writer->state);
    record->type = text_of(&writer->type) ?: record->type;
    record->object = text_of(&writer->object);
    record->members = text_of(&writer->members);
    record->detail = text_of(&writer->detail);
    if (go_code_has_address(&go->code, record->address))
        space_announce_address(host->space, record->address);
    runtime_announce_stack(host, &record->stack);
    runtime_announce_stack(host, &record->origin);
    host->sink.accept(host->sink.context, &(struct record){RECORD_TASK, .task = *record});
}

/* The runtime's clock is ours, unless this is a core or it has a time namespace. Then the latest
 * time that it has noted is all that is known to have passed. */
static int64_t read_runtime_clock(const struct go_process *go)
{
    const struct target *target = go->host->target;
    int64_t now = clock_monotonic(), earliest = INT64_MAX, latest = 0;
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        if (goroutine_is_alive(goroutine) && goroutine->runtime_since > 0) {
            earliest = MIN(earliest, goroutine->runtime_since);
            latest = MAX(latest, goroutine->runtime_since);
        }
    }
    struct thread_stat stat;
    if (target->is_one_instant || latest > now || !target_read_stat(target, target->pid, &stat))
        return latest;
    return earliest / (NS_PER_SECOND / sysconf(_SC_CLK_TCK)) >= (int64_t)stat.start_ticks ? now
                                                                                          : latest;
}

void go_send_tasks(struct go_process *go, const char *problem)
{
    const struct runtime_host *host = go->host;
    CLEANUP_FREE char *unread =
        go->unread ? mem_format("up to %zu more goroutines, which could not be read in time, and "
                                "which goroutines can never wake",
                                go->unread)
                   : NULL;
    const struct task_list_record list = {go->last_look, host->target->pid, "go",
                                          unread ? unread : problem};
    host->sink.accept(host->sink.context, &(struct record){RECORD_TASK_LIST, .task_list = list});
    CLEANUP(task_writer_deinit)
    struct task_writer writer = {.go = go,
                                 .places = mem_zalloc(go->goroutines.count + 1, sizeof(pid_t)),
                                 .runtime_now = read_runtime_clock(go)};
    pid_t count = 0;
    for (size_t i = 0; i < go->goroutines.count; i++)
        writer.places[i] = goroutine_is_alive(&go->goroutines.items[i]) ? count++ : -1;
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        if (goroutine_is_alive(goroutine))
            send_task(&writer, goroutine);
    }
}
