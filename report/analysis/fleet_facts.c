/* The threads of many hosts as those of one system, so that one set of rules judges them all. */
#include "report/analysis/fleet.h"

/* What one process is, as the other end of a connection. */
struct peer {
    uint32_t first_thread, lock_waiter; /* in the hang; PROFILE_NONE for none */
    struct hang_list requests;          /* its connections that wait for an answer */
};

struct joiner {
    struct hang *hang;
    const struct profile *profile;
    struct thread_facts *facts;
    struct interner ids;
    struct peer *peers;          /* by process */
    struct interner descriptors; /* a process and a descriptor */
    ARRAY(uint32_t) connections; /* by descriptors */
    bool *is_read;               /* by connection: a thread waits on it */
};

static void joiner_deinit(struct joiner *joiner)
{
    for (size_t i = 0; i < joiner->profile->processes.count; i++)
        ARRAY_DEINIT(&joiner->peers[i].requests);
    interner_deinit(&joiner->ids);
    interner_deinit(&joiner->descriptors);
    ARRAY_DEINIT(&joiner->connections);
    free(joiner->peers);
    free(joiner->is_read);
}

/* A classic file has no pids, so its ids hold only within it. */
static pid_t unique_id(struct joiner *joiner, const struct profile_process *process, pid_t id)
{
    const uint32_t key[] = {joiner->profile->recordings.items[process->recording].host,
                            process->pid ? PROFILE_NONE : process->recording, (uint32_t)id};
    return (pid_t)intern(&joiner->ids, key, sizeof key, NULL) + 1;
}

static struct wait_record *copy_wait(struct joiner *joiner, struct thread_facts *facts)
{
    struct wait_record *wait = arena_copy(&joiner->hang->storage, facts->wait, sizeof *wait);
    facts->wait = wait;
    return wait;
}

static void make_ids_unique(struct joiner *joiner, uint32_t index)
{
    struct thread_facts *facts = &joiner->facts[index];
    const struct profile_process *process =
        profile_process_of(joiner->profile, joiner->hang->threads.items[index].thread);
    facts->pid = unique_id(joiner, process, facts->pid);
    facts->tid = unique_id(joiner, process, facts->tid);
    facts->parent = facts->parent ? unique_id(joiner, process, facts->parent) : 0;
    if (!facts->wait || !facts->wait->holders.count)
        return;
    struct id_list *holders = &copy_wait(joiner, facts)->holders;
    pid_t *ids = arena_alloc(&joiner->hang->storage, holders->count * sizeof *ids);
    for (size_t i = 0; i < holders->count; i++)
        ids[i] = unique_id(joiner, process, holders->ids[i]);
    holders->ids = ids;
}

static void index_connections(struct joiner *joiner)
{
    for (uint32_t i = 0; i < joiner->profile->connections.count; i++) {
        const struct profile_connection *end = &joiner->profile->connections.items[i];
        if (joiner->hang->fleet->other_ends[i] == PROFILE_NONE || end->record.unaccepted)
            continue;
        const uint32_t key[] = {end->process, (uint32_t)end->record.fd};
        bool added;
        intern(&joiner->descriptors, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&joiner->connections, i);
        if (end->record.spoke_last && !end->record.incoming)
            ARRAY_PUSH(&joiner->peers[end->process].requests, i);
    }
}

static uint32_t process_of(const struct joiner *joiner, uint32_t index)
{
    return joiner->profile->threads.items[joiner->hang->threads.items[index].thread].process;
}

static uint32_t awaited_connection(const struct joiner *joiner, uint32_t index)
{
    const struct wait_record *wait = joiner->facts[index].wait;
    if (!wait || !wait->has_fd || !wait->connected)
        return PROFILE_NONE;
    const uint32_t key[] = {process_of(joiner, index), (uint32_t)wait->fd};
    uint32_t id = intern_find(&joiner->descriptors, key, sizeof key);
    return id == INTERN_NONE ? PROFILE_NONE : joiner->connections.items[id];
}

static void survey_thread(struct joiner *joiner, uint32_t index)
{
    const struct thread_facts *facts = &joiner->facts[index];
    struct peer *peer = &joiner->peers[process_of(joiner, index)];
    uint32_t connection = awaited_connection(joiner, index);
    if (connection != PROFILE_NONE)
        joiner->is_read[connection] = true;
    if (peer->first_thread == PROFILE_NONE)
        peer->first_thread = index;
    if (facts->wait && facts->stuck && !facts->internal && wait_kind_is_lock(facts->wait->kind) &&
        facts->wait->kind != WAIT_RUNTIME &&
        (peer->lock_waiter == PROFILE_NONE ||
         !joiner->facts[peer->lock_waiter].wait->holders.count))
        peer->lock_waiter = index;
}

/* If the other end has spoken last too, it had answered by the time of its own dump, or else it is
 * of another connection with the same addresses. */
static const struct peer *find_peer(const struct joiner *joiner, uint32_t connection)
{
    const struct profile_connection *ends = joiner->profile->connections.items;
    const struct profile_connection *other = &ends[joiner->hang->fleet->other_ends[connection]];
    const struct peer *peer = &joiner->peers[other->process];
    return peer->first_thread == PROFILE_NONE ||
                   (ends[connection].record.spoke_last && other->record.spoke_last)
               ? NULL
               : peer;
}

/* Nothing records which thread owes an answer. If none is reading the request, one that is stuck on
 * a lock is taken for it, and otherwise the process as a whole. */
static void join_wait(struct joiner *joiner, uint32_t index)
{
    struct thread_facts *facts = &joiner->facts[index];
    if (!facts->wait || facts->wait->holders.count || facts->internal)
        return;
    uint32_t one = awaited_connection(joiner, index);
    struct hang_list connections = {&one, one != PROFILE_NONE, 0};
    if (facts->wait->unanswered && facts->wait->peers)
        connections = joiner->peers[process_of(joiner, index)].requests;
    else if (one != PROFILE_NONE && facts->wait->access == ACCESS_READ &&
             joiner->profile->connections.items[one].record.incoming)
        return; /* a server waits for its client's next request */

    CLEANUP_ARRAY ARRAY(pid_t) processes = {0};
    uint32_t lock_waiter = PROFILE_NONE;
    ARRAY_FOR_EACH(connection, &connections) {
        const struct peer *peer = find_peer(joiner, *connection);
        if (!peer)
            continue;
        ARRAY_PUSH(&processes, joiner->facts[peer->first_thread].pid);
        if (lock_waiter == PROFILE_NONE &&
            !joiner->is_read[joiner->hang->fleet->other_ends[*connection]])
            lock_waiter = peer->lock_waiter;
    }
    if (!processes.count)
        return;
    struct wait_record *wait = copy_wait(joiner, facts);
    wait->holders_inferred = true;
    wait->holders_are_processes = lock_waiter == PROFILE_NONE;
    wait->holders = wait->holders_are_processes
                        ? (struct id_list){arena_copy(&joiner->hang->storage, processes.items,
                                                      processes.count * sizeof(pid_t)),
                                           processes.count}
                        : (struct id_list){&joiner->facts[lock_waiter].tid, 1};
}

void fleet_join_facts(struct hang *hang, const struct profile *profile, struct wait_chains *chains)
{
    CLEANUP(joiner_deinit)
    struct joiner joiner = {
        .hang = hang,
        .profile = profile,
        .facts = chains->facts.items,
        .peers = mem_zalloc(profile->processes.count + 1, sizeof *joiner.peers),
        .is_read = mem_zalloc(profile->connections.count + 1, sizeof *joiner.is_read),
    };
    for (size_t i = 0; i < profile->processes.count; i++)
        joiner.peers[i].first_thread = joiner.peers[i].lock_waiter = PROFILE_NONE;
    index_connections(&joiner);
    for (uint32_t i = 0; i < chains->facts.count; i++) {
        make_ids_unique(&joiner, i);
        survey_thread(&joiner, i);
    }
    for (uint32_t i = 0; i < chains->facts.count; i++)
        join_wait(&joiner, i);
}
