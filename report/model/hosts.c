/* Where each recording was made, and which recordings tell of one process. */
#include "report/model/builder_parts.h"

#include "base/text.h"
#include "report/model/limits.h"

static uint32_t add_host(struct builder *builder, const char *name, uint64_t boot)
{
    struct host_table *table = &builder->hosts;
    uint32_t id = intern(&table->names, name, strlen(name), NULL);
    ARRAY_EXTEND_TO(&table->name_uses, (size_t)id + 1);
    uint32_t uses = ++table->name_uses.items[id];
    CLEANUP_FREE char *label = uses == 1 ? mem_strdup(name) : mem_format("%s#%u", name, uses);
    ARRAY_PUSH(
        &builder->profile->hosts,
        (struct profile_host){builder_string(builder, name), builder_string(builder, label), boot});
    return (uint32_t)builder->profile->hosts.count - 1;
}

void hosts_identify(struct builder *builder)
{
    struct profile_recording *recording = builder_recording(builder);
    const struct header_record *header = &recording->header;
    if (recording->host != PROFILE_NONE)
        return;
    /* A core does not say where it is from, so each stands alone. */
    bool is_core =
        header->engine && header->source && strcmp(header->engine, ENGINE_NAME_CORE) == 0;
    const uint64_t key[] = {
        (uintptr_t)header->host, recording->origin.boot, recording->origin.pid_namespace,
        is_core ? (uintptr_t)header->source : 0, is_core ? (uint64_t)header->time : 0};
    bool added;
    recording->host = intern(&builder->hosts.keys, key, sizeof key, &added);
    if (added)
        add_host(builder,
                 header->host && *header->host ? header->host
                 : is_core                     ? text_base_name(header->source)
                                               : "[unknown]",
                 recording->origin.boot);
}

void host_table_deinit(struct host_table *table)
{
    interner_deinit(&table->keys);
    interner_deinit(&table->names);
    ARRAY_DEINIT(&table->name_uses);
}

static struct error *add_connection(struct builder *builder, struct connection_record record,
                                    struct record_place *place)
{
    TRY(tasks_process(builder, record.pid, &place->process));
    if (!builder->options.connections)
        return NULL;
    if (builder->profile->connections.count >= CONNECTION_LIMIT)
        return error_create("more than %d connections", CONNECTION_LIMIT);
    record.local = builder_string(builder, record.local);
    record.remote = builder_string(builder, record.remote);
    ARRAY_PUSH(&builder->profile->connections, (struct profile_connection){record, place->process});
    return NULL;
}

struct error *hosts_add(struct builder *builder, const struct record *record,
                        struct record_place *place)
{
    struct profile *profile = builder->profile;
    if (record->kind == RECORD_ORIGIN) {
        struct origin_record *origin = &builder_recording(builder)->origin;
        *origin = record->origin;
        origin->left_out = builder_string(builder, origin->left_out);
        origin->name = builder_string(builder, origin->name);
        profile->is_collection |= origin->collected;
        hosts_identify(builder);
    } else if (record->kind == RECORD_LAUNCH) {
        TRY(tasks_process(builder, record->launch.pid, &place->process));
        struct launch_record *launch = &profile->processes.items[place->process].launch;
        *launch = record->launch;
        const char **strings[] = {&launch->launcher, &launch->job, &launch->pod, &launch->unit};
        for (size_t i = 0; i < COUNT_OF(strings); i++)
            *strings[i] = builder_string(builder, *strings[i]);
    } else if (builder->recording.past_window) {
        /* The rest are of the recording's end. */
    } else if (record->kind == RECORD_SHARED_MEMORY) {
        TRY(tasks_process(builder, record->shared_memory.pid, &place->process));
        profile->processes.items[place->process].shared_memory = record->shared_memory;
    } else {
        return add_connection(builder, record->connection, place);
    }
    return NULL;
}

/* For each key, the process whose recording tells best of it. */
struct witnesses {
    struct interner keys;
    ARRAY(uint32_t) best;
};

static void witnesses_deinit(struct witnesses *witnesses)
{
    interner_deinit(&witnesses->keys);
    ARRAY_DEINIT(&witnesses->best);
}

/* One that was a target was looked at for longer. One host has one clock. */
static bool tells_better(const struct profile *profile, uint32_t index, uint32_t other_index,
                         bool by_time_alone)
{
    const struct profile_process *one = &profile->processes.items[index];
    const struct profile_process *other = &profile->processes.items[other_index];
    if (!by_time_alone && one->related != other->related)
        return other->related;
    return profile->recordings.items[one->recording].end >=
           profile->recordings.items[other->recording].end;
}

static uint32_t witnesses_add(struct witnesses *witnesses, const struct profile *profile,
                              const uint64_t key[static 3], uint32_t process, bool by_time_alone)
{
    bool added;
    uint32_t id = intern(&witnesses->keys, key, 3 * sizeof *key, &added);
    if (added)
        ARRAY_PUSH(&witnesses->best, process);
    else if (tells_better(profile, process, witnesses->best.items[id], by_time_alone))
        witnesses->best.items[id] = process;
    return id;
}

/* With `by_run`, all but the last file of a run are outdated; otherwise all but one recording of a
 * process. `ids` is by process, and 0 for one with nothing to tell. */
static void mark_outdated(struct profile *profile, const uint64_t *ids, bool by_run)
{
    CLEANUP(witnesses_deinit) struct witnesses witnesses = {0};
    CLEANUP_FREE uint32_t *keys = mem_zalloc(profile->processes.count + 1, sizeof *keys);
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        const struct profile_process *process = &profile->processes.items[i];
        const struct profile_recording *recording = &profile->recordings.items[process->recording];
        const uint64_t key[] = {recording->host, (uintptr_t)recording->header.source,
                                by_run ? recording->origin.run : ids[i]};
        bool tells = ids[i] && key[2] && !process->outdated;
        keys[i] = tells ? witnesses_add(&witnesses, profile, key, i, by_run) : PROFILE_NONE;
    }
    for (uint32_t i = 0; i < profile->processes.count; i++) {
        struct profile_process *process = &profile->processes.items[i];
        process->outdated |=
            keys[i] != PROFILE_NONE &&
            profile->processes.items[witnesses.best.items[keys[i]]].recording != process->recording;
    }
}

static void find_run_begins(struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner runs = {0};
    CLEANUP_FREE int64_t *begins = mem_zalloc(profile->recordings.count + 1, sizeof *begins);
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_FOR_EACH(recording, &profile->recordings) {
            const uint64_t key[] = {recording->host, recording->origin.run ?: (uintptr_t)recording};
            bool added;
            int64_t *begin = &begins[intern(&runs, key, sizeof key, &added)];
            int64_t own = recording->begin > recording->from ? recording->begin : recording->from;
            *begin = added || own < *begin ? own : *begin;
            recording->run_begin = *begin;
        }
    }
}

/* A job that was started again has new pids, and the old ones are gone. */
static void mark_replaced(struct profile *profile)
{
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_FREE int64_t *latest = mem_zalloc(profile->recordings.count, sizeof *latest);
    for (int pass = 0; pass < 2; pass++) {
        ARRAY_FOR_EACH(recording, &profile->recordings) {
            const uint64_t key[] = {recording->host, (uintptr_t)recording->origin.name};
            int64_t *end = &latest[intern(&keys, key, sizeof key, NULL)];
            if (recording->finished && recording->end <= recording->to && recording->end > *end)
                *end = recording->end;
            recording->replaced = recording->origin.name && recording->end < *end;
        }
    }
    ARRAY_FOR_EACH(process, &profile->processes)
        process->outdated = profile->recordings.items[process->recording].replaced;
    ARRAY_FOR_EACH(recording, &profile->recordings)
        recording->origin.left_out = recording->replaced ? NULL : recording->origin.left_out;
}

void hosts_finish(struct profile *profile)
{
    find_run_begins(profile);
    if (profile->recordings.count < 2)
        return;
    /* A classic file has no pids, so a process is known by its lowest thread id. */
    CLEANUP_FREE uint64_t *ids = mem_zalloc(profile->processes.count + 1, sizeof *ids);
    ARRAY_FOR_EACH(thread, &profile->threads) {
        uint64_t id =
            (uint32_t)(profile->processes.items[thread->process].pid ?: thread->tid) + 1ULL;
        uint64_t *lowest = &ids[thread->process];
        if ((thread->last.activity.stack != PROFILE_NONE || thread->exited) &&
            (!*lowest || id < *lowest))
            *lowest = id;
    }
    mark_replaced(profile);
    mark_outdated(profile, ids, true);
    mark_outdated(profile, ids, false);
}
