/* From a futex to the thread that holds it. */
#include "sampler/inspect/wait/inferred.h"

#include "base/text.h"
#include "format/maps.h"

#include <linux/futex.h>

bool call_may_be_lock(const struct wait_call *call)
{
    return call->shape == SHAPE_FUTEX &&
           futex_may_be_lock(call->arguments[1], (uint32_t)call->arguments[2]);
}

pid_t inner_tid_of(const struct target *process, pid_t tid)
{
    struct thread_status status;
    if (!target_read_status(process, tid, &status))
        return 0;
    return status.inner_tid ? status.inner_tid : tid;
}

static pid_t find_alias(const struct inquiry *inquiry, pid_t inner)
{
    ARRAY_FOR_EACH(alias, &inquiry->process->aliases) {
        if (alias->inner == inner && inner_tid_of(inquiry->target, alias->outer) == inner)
            return alias->outer;
    }
    return 0;
}

static void read_aliases(const struct inquiry *inquiry)
{
    struct process_cache *process = inquiry->process;
    CLEANUP_ARRAY struct id_array tids = {0};
    process->aliases.count = 0;
    process->aliases_time = clock_unix();
    target_list_threads(inquiry->target, &tids);
    ARRAY_FOR_EACH(tid, &tids)
        ARRAY_PUSH(&process->aliases,
                   (struct thread_alias){inner_tid_of(inquiry->target, *tid), *tid});
}

/* The live thread of the waiter's process that knows itself by this id: 0 when there is none, and
 * -1 when that cannot be told. */
static pid_t find_own_thread(const struct inquiry *inquiry, pid_t inner)
{
    pid_t tid = inner;
    if (inquiry_in_own_namespace(inquiry)) {
        tid = find_alias(inquiry, inner);
        if (!tid && inquiry->process->aliases_time < inquiry->host_cache->wanted) {
            read_aliases(inquiry);
            tid = find_alias(inquiry, inner);
        }
    }
    struct thread_stat stat;
    if (tid && target_read_stat(inquiry->target, tid, &stat))
        return thread_state_is_dead(stat.state) ? 0 : tid;
    /* A failure to read, as for want of descriptors, must not pass for the owner's end. */
    return target_read_stat(inquiry->target, inquiry->tid, &stat) ? 0 : -1;
}

struct shared_memory {
    struct mapping mapping; /* with no path */
    bool anonymous;
};

static bool find_shared_memory(const struct inquiry *inquiry, uint64_t address,
                               struct shared_memory *memory)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    if (!target_read_maps(inquiry->target, &maps))
        return false;
    struct mapping *mapping = &memory->mapping;
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, mapping);) {
        if (address >= mapping->start && address < mapping->end) {
            memory->anonymous = text_starts_with(mapping->path, "/dev/zero");
            mapping->path = NULL;
            return mapping->shared;
        }
    }
    return false;
}

/* Anonymous memory is handed on by fork alone, and exec drops it. So no process outside the pid
 * namespace has it if the waiter's line of forks starts with an exec inside. */
static bool stays_in_namespace(const struct inquiry *inquiry, const struct shared_memory *memory)
{
    enum { FORKS_FOLLOWED = 64 };
    struct thread_stat stat = {.parent = inquiry->target->pid};
    for (int i = 0; memory->anonymous && i < FORKS_FOLLOWED; i++) {
        if (!inquiry->host->read_stat_of(stat.parent, &stat))
            return false;
        if (!stat.forked_without_exec)
            return true;
    }
    return false;
}

static enum answer maps_the_same(const struct host_view *host, pid_t tid,
                                 const struct mapping *shared)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    if (!host->read_maps_of(tid, &maps))
        return ANSWER_UNKNOWN;
    struct mapping mapping;
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &mapping);) {
        if (mapping.shared && mapping.inode == shared->inode &&
            mapping.device_major == shared->device_major &&
            mapping.device_minor == shared->device_minor)
            return ANSWER_YES;
    }
    return ANSWER_NO;
}

/* The owner wrote its id as its own pid namespace has it, and that need not be the waiter's. So it
 * is looked for among all the processes that map the memory. */
static void search_sharers(const struct inquiry *inquiry, const struct shared_memory *memory,
                           pid_t inner, struct id_array *owners)
{
    struct finding *finding = inquiry->finding;
    CLEANUP_ARRAY struct id_array pids = {0};
    finding_note_unseen(finding, inquiry->host->list_processes(&pids));
    ARRAY_FOR_EACH(pid, &pids) {
        enum answer sharing = maps_the_same(inquiry->host, *pid, &memory->mapping);
        if (sharing == ANSWER_UNKNOWN)
            finding_note_unseen(finding, UNSEEN_UNREADABLE);
        if (sharing != ANSWER_YES)
            continue;
        DESTROY(target) struct target *process = inquiry->host->open_process(*pid);
        CLEANUP_ARRAY struct id_array tids = {0};
        if (!process || !target_list_threads(process, &tids))
            finding_note_unseen(finding, UNSEEN_UNREADABLE);
        ARRAY_FOR_EACH(tid, &tids) {
            if (inner_tid_of(process, *tid) == inner)
                ARRAY_PUSH(owners, *tid);
        }
    }
}

/* As find_own_thread, for a lock in shared memory. */
static pid_t find_sharing_thread(const struct inquiry *inquiry, const struct shared_memory *memory,
                                 pid_t inner)
{
    struct finding *finding = inquiry->finding;
    if (!inquiry_sees_host(inquiry))
        return find_own_thread(inquiry, inner);
    bool same_ids = !inquiry_in_own_namespace(inquiry);
    enum answer sharing =
        same_ids ? maps_the_same(inquiry->host, inner, &memory->mapping) : ANSWER_NO;
    if (sharing != ANSWER_NO) {
        if (sharing == ANSWER_UNKNOWN)
            finding_note_unseen(finding, UNSEEN_UNREADABLE);
        /* Two containers that share a file are likely to have the same ids. */
        if (inquiry->host->unlisted_processes() == UNSEEN_NAMESPACE &&
            !stays_in_namespace(inquiry, memory))
            finding_note_unseen(finding, UNSEEN_NAMESPACE);
        return inner;
    }
    CLEANUP_ARRAY struct id_array owners = {0};
    search_sharers(inquiry, memory, inner, &owners);
    if (owners.count == 1)
        return owners.items[0];
    return owners.count || finding->wait.unseen ? -1 : 0;
}

/* The thread that called fork goes on as the child's main thread, and may still release the locks
 * that it took under its old id. */
static bool may_be_held_across_fork(const struct inquiry *inquiry, pid_t owner)
{
    struct thread_stat stat;
    struct thread_status status;
    if (inquiry->tid == inquiry->target->pid ||
        !target_read_stat(inquiry->target, inquiry->target->pid, &stat))
        return false;
    if (!inquiry->host && stat.forked_without_exec)
        finding_note_unseen(inquiry->finding, UNSEEN_HOST);
    if (!inquiry->host)
        return stat.forked_without_exec;
    return inquiry->host->read_status_of(owner, &status) && status.pid == stat.parent;
}

const struct libc_code *inquiry_libc(const struct inquiry *inquiry)
{
    libc_find(&inquiry->process->libc, inquiry->target, inquiry->space);
    return &inquiry->process->libc;
}

struct futex_wait futex_wait_of(const struct target *target, const struct wait_call *call)
{
    return (struct futex_wait){
        .target = target,
        .address = call->subject,
        .sp = call->sp,
        .pc = call->pc,
        .expected = (uint32_t)call->arguments[2],
        .command = wait_call_futex_command(call),
        .private = call->arguments[1] & FUTEX_PRIVATE_FLAG,
        .timed = call->timed,
    };
}

static void identify(const struct inquiry *inquiry, struct futex_object *object)
{
    const struct libc_code *libc = inquiry_libc(inquiry);
    if (inquiry->tried) {
        lock_try_identify_in(inquiry->target, libc, inquiry->tried, object);
        return;
    }
    struct wait_call *call = inquiry->call;
    if (call->shape == SHAPE_FUTEX) {
        const struct futex_wait wait = futex_wait_of(inquiry->target, call);
        futex_identify(&wait, libc, object);
    } else {
        *object = (struct futex_object){WAIT_MUTEX, .inherits_priority = true, .refused = true};
    }
    if (!object->refused)
        return;
    /* A thread that has moved on leaves anything on its stack. */
    if (!inquiry->stack_is_current)
        *object = (struct futex_object){.kind = WAIT_FUTEX, .address = call->subject};
    else
        inquiry_find_refused_mutex(inquiry, object);
}

static void find_owner(const struct inquiry *inquiry, const struct futex_object *object)
{
    struct finding *finding = inquiry->finding;
    struct shared_memory memory;
    bool shared = object->shared && find_shared_memory(inquiry, object->address, &memory);
    finding->only_holders = true;
    pid_t tid = shared ? find_sharing_thread(inquiry, &memory, object->owner)
                       : find_own_thread(inquiry, object->owner);
    /* The owner may be in another process, whatever a core says of the mapping. */
    if (!tid && object->shared && !inquiry_sees_host(inquiry))
        return;
    struct thread_status status;
    if (tid > 0) {
        ARRAY_PUSH(&finding->holders, tid);
        if (shared && inquiry->host && inquiry->host->read_status_of(tid, &status) &&
            status.pid != inquiry->target->pid)
            finding->holder_process = status.pid;
    } else if (tid == 0 && object->kind != WAIT_JOIN && !object->robust &&
               !may_be_held_across_fork(inquiry, object->owner)) {
        /* It may have let go before it ended. */
        struct futex_object again;
        identify(inquiry, &again);
        if (again.owner == object->owner)
            finding->wait.gone_holder = object->owner;
    }
}

static void describe(const struct inquiry *inquiry, struct futex_object object)
{
    struct finding *finding = inquiry->finding;
    finding->wait.kind = object.kind;
    finding->wait.access = object.access;
    finding->wait.address = object.address;
    finding->may_change = wait_kind_is_lock(object.kind) || object.kind == WAIT_JOIN ||
                          (object.kind == WAIT_FUTEX && call_may_be_lock(inquiry->call));
    /* libstdc++ waits in the shared way on any memory. */
    struct shared_memory memory;
    if (object.kind == WAIT_FUTEX && object.shared)
        object.shared = find_shared_memory(inquiry, object.address, &memory);
    finding->wait.shared = object.shared && !object.robust;
    finding->wait.read_locked = object.read_locked;
    finding->wait.unread = object.unread;
    futex_append_type(&object, &finding->type);
    if (object.read_locked)
        buffer_printf(&finding->type, "%sread-locked", finding->type.length ? " " : "");
    if (object.owner)
        find_owner(inquiry, &object);
}

void inquire_futex(const struct inquiry *inquiry)
{
    struct futex_object object;
    identify(inquiry, &object);
    describe(inquiry, object);
}

void inquire_pause(const struct inquiry *inquiry)
{
    inquiry->finding->wait.kind = WAIT_SIGNAL;
    if (!inquiry_pauses_for_refused_mutex(inquiry))
        return;
    struct futex_object object;
    identify(inquiry, &object);
    /* In a static program the caller may be any code. */
    if (object.kind == WAIT_MUTEX && (object.address || !inquiry_libc(inquiry)->is_static))
        describe(inquiry, object);
}

bool inquire_tried_lock(const struct inquiry *inquiry)
{
    struct futex_object object;
    bool is_held =
        lock_try_identify_in(inquiry->target, inquiry_libc(inquiry), inquiry->tried, &object);
    if (is_held)
        describe(inquiry, object);
    if (is_held && !object.address)
        buffer_append_string(&inquiry->finding->detail,
                             "its address is only in a register, which a core would show");
    return is_held;
}
