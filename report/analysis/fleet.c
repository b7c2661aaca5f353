#include "report/analysis/fleet.h"

#include "report/common/settings.h"

/* A machine's own address, or a container's on a private bridge, is the same on every machine. */
enum reach { REACH_NETWORK, REACH_MACHINE, REACH_ANYWHERE, REACH_COUNT };

struct end_key {
    uint64_t local, remote, reach, boot, network;
};

/* Several descriptors, of several processes, may be one socket. */
struct end_count {
    uint32_t connection;
    bool is_ambiguous;
};

static struct end_key key_of(const struct profile *profile, const struct profile_connection *end,
                             enum reach reach, bool reversed)
{
    const struct connection_record *record = &end->record;
    const struct profile_process *process = &profile->processes.items[end->process];
    const struct profile_host *host = profile_host_of(profile, process);
    return (struct end_key){
        .local = (uintptr_t)(reversed ? record->remote : record->local),
        .remote = (uintptr_t)(reversed ? record->local : record->remote),
        .reach = reach,
        .boot = reach == REACH_ANYWHERE ? 0 : host->boot ?: (uintptr_t)host,
        .network = reach == REACH_NETWORK ? record->network ?: (uintptr_t)host : 0,
    };
}

static bool is_one_socket(const struct profile *profile, const struct profile_connection *one,
                          const struct profile_connection *other)
{
    return one->record.network == other->record.network &&
           profile_host_of(profile, &profile->processes.items[one->process]) ==
               profile_host_of(profile, &profile->processes.items[other->process]);
}

struct end_table {
    struct interner keys;
    ARRAY(struct end_count) counts;
};

static void end_table_deinit(struct end_table *table)
{
    interner_deinit(&table->keys);
    ARRAY_DEINIT(&table->counts);
}

static const struct end_count *find_end(const struct end_table *table, struct end_key key)
{
    uint32_t id = intern_find(&table->keys, &key, sizeof key);
    return id == INTERN_NONE ? NULL : &table->counts.items[id];
}

static bool is_open_to(const struct profile *profile, const struct fleet *fleet, uint32_t index,
                       enum reach reach)
{
    const struct profile_connection *end = &profile->connections.items[index];
    return !profile->processes.items[end->process].outdated &&
           fleet->other_ends[index] == PROFILE_NONE &&
           (reach == REACH_NETWORK || !end->record.within_network);
}

/* Two ends are joined if, within the reach, each is the only one with its pair of addresses. */
static void join_ends(struct fleet *fleet, const struct profile *profile, enum reach reach)
{
    const struct profile_connection *ends = profile->connections.items;
    CLEANUP(end_table_deinit) struct end_table table = {0};
    for (uint32_t i = 0; i < profile->connections.count; i++) {
        if (!is_open_to(profile, fleet, i, reach))
            continue;
        const struct end_key key = key_of(profile, &ends[i], reach, false);
        bool added;
        uint32_t id = intern(&table.keys, &key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&table.counts, (struct end_count){.connection = i});
        struct end_count *count = &table.counts.items[id];
        count->is_ambiguous |= !is_one_socket(profile, &ends[count->connection], &ends[i]);
    }
    for (uint32_t i = 0; i < profile->connections.count; i++) {
        if (!is_open_to(profile, fleet, i, reach))
            continue;
        const struct end_count *own = find_end(&table, key_of(profile, &ends[i], reach, false));
        const struct end_count *other = find_end(&table, key_of(profile, &ends[i], reach, true));
        if (own && other && own != other && !own->is_ambiguous && !other->is_ambiguous)
            fleet->other_ends[i] = other->connection;
    }
}

/* Either side may have the domain where the other has none. */
static void find_missing_hosts(struct fleet *fleet, const struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner whole = {0};
    CLEANUP(interner_deinit) struct interner shortened = {0};
    ARRAY_FOR_EACH(host, &profile->hosts) {
        intern_string(&whole, host->name);
        intern(&shortened, host->name, strcspn(host->name, "."), NULL);
    }
    ARRAY_FOR_EACH(process, &profile->processes)
        intern_string(&whole, process->launch.pod);
    ARRAY_FOR_EACH(entry, &profile->expected->hosts.entries) {
        const char *name = entry->bytes;
        if (intern_find(&whole, name, entry->size) == INTERN_NONE &&
            intern_find(&shortened, name, entry->size) == INTERN_NONE &&
            intern_find(&whole, name, strcspn(name, ".")) == INTERN_NONE)
            ARRAY_PUSH(&fleet->missing_hosts, name);
    }
}

static size_t count_outdated(const struct profile *profile, const struct fleet_look *looks)
{
    CLEANUP(interner_deinit) struct interner runs = {0};
    size_t judged = 0;
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_FOR_EACH(process, &profile->processes) {
            const struct profile_recording *recording =
                &profile->recordings.items[process->recording];
            const uint64_t key[] = {recording->host, recording->origin.run ?: (uintptr_t)recording};
            if (pass ? process->outdated : looks[process->recording].is_judged)
                intern(&runs, key, sizeof key, NULL);
        }
        judged = pass ? judged : runs.entries.count;
    }
    return runs.entries.count - judged;
}

struct fleet *fleet_create(const struct profile *profile, struct fleet_look *looks)
{
    struct fleet *fleet = mem_zalloc(1, sizeof *fleet);
    fleet->looks = looks;
    fleet->calls = mem_zalloc(profile->threads.count + 1, sizeof *fleet->calls);
    fleet->is_helper = mem_zalloc(profile->threads.count + 1, sizeof *fleet->is_helper);
    fleet->other_ends = mem_zalloc(profile->connections.count + 1, sizeof *fleet->other_ends);
    for (size_t i = 0; i < profile->connections.count; i++)
        fleet->other_ends[i] = PROFILE_NONE;
    for (enum reach reach = 0; reach < REACH_COUNT; reach++)
        join_ends(fleet, profile, reach);
    if (profile->expected)
        find_missing_hosts(fleet, profile);
    fleet->outdated = count_outdated(profile, looks);
    fleet->lacks_recordings = fleet->missing_hosts.count || profile->unread.count;
    for (size_t i = 0; i < profile->recordings.count; i++)
        fleet->lacks_recordings |= looks[i].is_cut || profile->recordings.items[i].origin.left_out;
    return fleet;
}

void fleet_destroy(struct fleet *fleet)
{
    if (!fleet)
        return;
    ARRAY_FOR_EACH(job, &fleet->jobs) {
        ARRAY_DEINIT(&job->ranks);
        ARRAY_DEINIT(&job->missing);
    }
    ARRAY_DEINIT(&fleet->jobs);
    ARRAY_DEINIT(&fleet->missing_hosts);
    free(fleet->looks);
    free(fleet->other_ends);
    free(fleet->calls);
    free(fleet->is_helper);
    free(fleet);
}

static int compare_to_thread(const void *index, const void *thread)
{
    return COMPARE(*(const uint32_t *)index, ((const struct hang_thread *)thread)->thread);
}

const struct hang_thread *hang_find_thread(const struct hang *hang, uint32_t profile_thread)
{
    return hang->threads.count ? bsearch(&profile_thread, hang->threads.items, hang->threads.count,
                                         sizeof *hang->threads.items, compare_to_thread)
                               : NULL;
}
