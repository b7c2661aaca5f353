#include "report/model/builder_parts.h"

#include "report/model/limits.h"

struct builder *builder_create(struct profile *profile, const struct builder_options *options)
{
    struct builder *builder = mem_zalloc(1, sizeof *builder);
    builder->profile = profile;
    builder->options = *options;
    builder->catalog.profile = profile;
    builder->binaries.catalog = &builder->catalog;
    builder->binaries.resolver = options->resolver;
    builder->binaries.reads_ahead = options->reads_ahead;
    builder->code.binaries = &builder->binaries;
    builder->code.native = options->native;
    builder->filter = (struct filter){.rules = options->filters, .profile = profile};
    profile->event = builder_string(builder, "wall");
    return builder;
}

void builder_destroy(struct builder *builder)
{
    if (builder->recording.open)
        tasks_end_recording(builder);
    ARRAY_DEINIT(&builder->processes);
    ARRAY_DEINIT(&builder->threads);
    interner_deinit(&builder->bucket_keys);
    ARRAY_DEINIT(&builder->bucket_slots);
    interner_deinit(&builder->note_topics);
    lock_states_deinit(&builder->locks);
    host_table_deinit(&builder->hosts);
    call_sites_deinit(&builder->call_sites);
    filter_deinit(&builder->filter);
    code_shared_deinit(&builder->code);
    binaries_deinit(&builder->binaries);
    catalog_release(&builder->catalog);
    free(builder);
}

static struct error *end_recording(struct builder *builder)
{
    struct recording_state *state = &builder->recording;
    if (!state->open)
        return NULL;
    hosts_identify(builder);
    TRY(samples_end_recording(builder));
    tasks_end_recording(builder);
    state->open = false;
    return NULL;
}

static void forget_threads(struct builder *builder)
{
    struct profile *profile = builder->profile;
    ARRAY_FOR_EACH(thread, &profile->threads)
        free(thread->wait);
    ARRAY_FOR_EACH(process, &profile->processes)
        ARRAY_DEINIT(&process->task_list.tasks);
    profile->threads.count = profile->processes.count = 0;
    builder->threads.count = builder->processes.count = 0;
    profile->buckets.count = 0;
    profile->data_names.count = 0;
    profile->locks.count = profile->lock_uses.count = 0;
    lock_states_deinit(&builder->locks);
    interner_deinit(&builder->bucket_keys);
    ARRAY_DEINIT(&builder->bucket_slots);
    interner_deinit(&profile->data_keys);
}

static struct error *begin_recording(struct builder *builder, struct header_record header)
{
    TRY(end_recording(builder));
    struct profile *profile = builder->profile;
    if (profile->recordings.count >= THREAD_LIMIT)
        return error_create("more than %d recordings", THREAD_LIMIT);
    if (builder->options.forgets_threads)
        forget_threads(builder);
    const char **strings[] = {&header.tool,     &header.host,  &header.kernel, &header.engine,
                              &header.unwinder, &header.event, &header.source};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = builder_string(builder, *strings[i]);
    ARRAY_PUSH(&profile->recordings, (struct profile_recording){.path = builder->path,
                                                                .header = header,
                                                                .host = PROFILE_NONE,
                                                                .from = INT64_MIN,
                                                                .to = INT64_MAX});
    profile->machine_wide |= header.machine_wide;
    builder->recording = (struct recording_state){
        .open = true,
        .pace.interval = header.interval,
        .first_process = profile->processes.count,
        .first_thread = profile->threads.count,
        .from = INT64_MIN,
        .to = INT64_MAX,
    };
    return NULL;
}

/* The last line of a file that was cut has swallowed the header of the one after it. */
static struct error *begin_without_header(struct builder *builder)
{
    struct header_record header = builder_recording(builder)->header;
    header.host = NULL;
    return begin_recording(builder, header);
}

void builder_preview_mapping(struct builder *builder, const struct mapping_record *mapping)
{
    binaries_offer_path(&builder->binaries, mapping);
}

struct error *builder_begin_input(struct builder *builder, const char *path)
{
    builder->path = builder_string(builder, path);
    return end_recording(builder);
}

static int64_t saturated_sum(int64_t time, int64_t length)
{
    int64_t sum;
    return __builtin_add_overflow(time, length, &sum) ? INT64_MAX : sum;
}

static int64_t bound_time(struct time_bound bound, int64_t origin, int64_t otherwise)
{
    if (!bound.given)
        return otherwise;
    return bound.absolute ? bound.time : saturated_sum(origin, bound.time);
}

/* As each time is seen, since a live view judges a recording that has not ended. */
static void widen_profile(struct profile *profile, const struct profile_recording *recording)
{
    int64_t begin = recording->begin > recording->from ? recording->begin : recording->from;
    int64_t end = recording->end < recording->to ? recording->end : recording->to;
    if (begin <= end) {
        profile->begin = profile->end && profile->begin < begin ? profile->begin : begin;
        profile->end = profile->end > end ? profile->end : end;
    }
}

void builder_see_time(struct builder *builder, int64_t time, int64_t duration)
{
    struct recording_state *state = &builder->recording;
    struct profile_recording *recording = builder_recording(builder);
    int64_t end = duration > 0 ? saturated_sum(time, duration) : time;
    if (!state->has_window) {
        state->has_window = true;
        state->from = bound_time(builder->options.filters->from, time, INT64_MIN);
        state->to = bound_time(builder->options.filters->to, time, INT64_MAX);
        recording->from = state->from;
        recording->to = state->to;
        recording->begin = time;
    }
    recording->begin = time < recording->begin ? time : recording->begin;
    recording->end = end > recording->end ? end : recording->end;
    widen_profile(builder->profile, recording);
}

static void add_note(struct builder *builder, const char *topic, uint64_t count, const char *text)
{
    struct profile *profile = builder->profile;
    topic = builder_string(builder, topic ? topic : "note");
    bool added;
    uint32_t id = intern(&builder->note_topics, &topic, sizeof topic, &added);
    if (added)
        ARRAY_PUSH(&profile->notes, (struct profile_note){.topic = topic});
    struct profile_note *note = &profile->notes.items[id];
    if (!note->text)
        note->text = builder_string(builder, text);
    if (__builtin_add_overflow(note->count, count, &note->count))
        note->count = UINT64_MAX;
}

static struct error *add_code_record(struct builder *builder, const struct record *record,
                                     pid_t pid, struct record_place *place)
{
    if (record->kind == RECORD_CODE_NAME && pid == 0)
        return code_space_name(NULL, &builder->code, &record->code_name);
    TRY(tasks_process(builder, pid, &place->process));
    struct code_space *space = &builder->processes.items[place->process].space;
    if (record->kind == RECORD_MAPPING)
        return code_space_map(space, &builder->code, &record->mapping,
                              builder->profile->processes.items[place->process].machine);
    if (record->kind == RECORD_UNMAP)
        return code_space_unmap(space, &record->unmap);
    return code_space_name(space, &builder->code, &record->code_name);
}

static struct error *add_wake(struct builder *builder, pid_t tid, struct record_place *place)
{
    place->thread = tasks_find_thread(builder, tid);
    if (place->thread == PROFILE_NONE)
        return NULL;
    place->process = builder->profile->threads.items[place->thread].process;
    return samples_interrupt(builder, place->thread, builder->recording.round_time);
}

/* Two that were written to one stream at once: a header, another header, and then two ends. */
static struct error *add_totals(struct builder *builder, const struct totals_record *totals)
{
    struct profile_recording *recording = builder_recording(builder);
    builder->is_muddled = recording->finished && builder->profile->recordings.count > 1 &&
                          recording[-1].path == recording->path && !recording[-1].finished;
    if (builder->is_muddled)
        return error_create("the lines of several recordings are mixed, and nothing says whose "
                            "each is: record with psample --collect -o -");
    if (totals->time)
        builder_see_time(builder, totals->time, 0);
    recording->finished = true;
    recording->totals = *totals;
    return NULL;
}

bool builder_is_muddled(const struct builder *builder)
{
    return builder->is_muddled;
}

static struct error *add_record(struct builder *builder, const struct record *record,
                                struct reader *lazy_reader, struct record_place *place,
                                bool *passes)
{
    switch (record->kind) {
    case RECORD_HEADER:
        if (record->header.time)
            builder_see_time(builder, record->header.time, 0);
        return NULL;
    case RECORD_SAMPLE:
        builder_see_time(builder, record->sample.time, 0);
        if (!builder_recording(builder)->first_sample)
            builder_recording(builder)->first_sample = record->sample.time;
        TRY(samples_add(builder, &record->sample, lazy_reader, place, passes));
        *passes &= builder->options.sample_records;
        return NULL;
    case RECORD_ROUND:
        builder_see_time(builder, record->round.time, 0);
        return samples_add_round(builder, &record->round);
    case RECORD_WAKE:
        return add_wake(builder, record->wake.tid, place);
    case RECORD_PROCESS:
        return tasks_add_process(builder, &record->process, place);
    case RECORD_THREAD:
        return tasks_add_thread(builder, &record->thread, place);
    case RECORD_EXIT:
        return tasks_add_exit(builder, &record->exit, place);
    case RECORD_MAPPING:
        return add_code_record(builder, record, record->mapping.pid, place);
    case RECORD_UNMAP:
        return add_code_record(builder, record, record->unmap.pid, place);
    case RECORD_CODE_NAME:
        return add_code_record(builder, record, record->code_name.pid, place);
    case RECORD_IMAGE:
        binaries_add_image(&builder->binaries, &record->image);
        return NULL;
    case RECORD_SYMBOL:
        return binaries_add_symbol(&builder->binaries, &record->symbol);
    case RECORD_SYMBOL_SOURCE:
        binaries_add_source(&builder->binaries, &record->symbol_source);
        return NULL;
    case RECORD_NOTE:
        add_note(builder, record->note.topic, record->note.count, record->note.text);
        return NULL;
    case RECORD_TOTALS:
        return add_totals(builder, &record->totals);
    case RECORD_ORIGIN:
    case RECORD_LAUNCH:
    case RECORD_CONNECTION:
    case RECORD_SHARED_MEMORY:
        return hosts_add(builder, record, place);
    case RECORD_CORE:
        builder_recording(builder)->is_core = true;
        builder_recording(builder)->core = record->core;
        return NULL;
    case RECORD_WAIT:
    case RECORD_DEADLOCK:
    case RECORD_SPIN:
    case RECORD_SYMPTOM:
    case RECORD_DATA_NAME:
        *passes = !builder->recording.past_window;
        return *passes ? waits_add(builder, record, place) : NULL;
    case RECORD_LOCK_WAIT:
    case RECORD_LOCK_HOLD:
        *passes = !builder->recording.past_window;
        return *passes ? lock_uses_add(builder, record, place) : NULL;
    case RECORD_RUNTIME:
    case RECORD_RUNTIME_FRAME:
    case RECORD_RUNTIME_THREAD:
        return runtimes_add(builder, record, place);
    case RECORD_TASK_LIST:
    case RECORD_TASK:
        *passes = !builder->recording.past_window;
        return *passes ? task_list_add(builder, record, place) : NULL;
    default:
        return traces_add(builder, record, place, passes);
    }
}

static bool is_in_range(int64_t time, int64_t duration)
{
    return time >= 0 && duration <= INT64_MAX - time;
}

/* So that any two times can be subtracted, and a duration added to its start. */
static bool has_valid_times(const struct record *record)
{
    switch (record->kind) {
    case RECORD_HEADER:
        return record->header.time >= 0;
    case RECORD_PROCESS:
        return record->process.time >= 0;
    case RECORD_THREAD:
        return record->thread.time >= 0;
    case RECORD_EXIT:
        return record->exit.time >= 0;
    case RECORD_ROUND:
        return record->round.time >= 0;
    case RECORD_SAMPLE:
        return record->sample.time >= 0;
    case RECORD_TOTALS:
        return record->totals.time >= 0;
    case RECORD_SIGNAL:
        return record->signal.time >= 0;
    case RECORD_SPAWN:
        return record->spawn.time >= 0;
    case RECORD_EXEC:
        return record->exec.time >= 0;
    case RECORD_WAIT:
        return record->wait.time >= 0 && record->wait.since >= 0;
    case RECORD_SPIN:
        return record->spin.time >= 0 && record->spin.since >= 0;
    case RECORD_SYMPTOM:
        return record->symptom.time >= 0 && record->symptom.since >= 0;
    case RECORD_SYSCALL:
        return is_in_range(record->syscall.time, record->syscall.duration);
    case RECORD_CALL:
        return is_in_range(record->call.time, record->call.duration);
    default:
        return true;
    }
}

struct error *builder_add(struct builder *builder, const struct record *record,
                          struct reader *lazy_reader)
{
    if (!has_valid_times(record))
        return error_create("a time before 1970 or after 2262");
    if (record->kind == RECORD_HEADER)
        TRY(begin_recording(builder, record->header));
    else if (!builder->recording.open)
        TRY(begin_recording(builder, (struct header_record){0}));
    else if (record->kind == RECORD_ORIGIN && builder_recording(builder)->host != PROFILE_NONE)
        TRY(begin_without_header(builder));
    if (record->kind != RECORD_HEADER && record->kind != RECORD_ORIGIN)
        hosts_identify(builder);
    struct record_place place = {(uint32_t)builder->profile->recordings.count - 1, PROFILE_NONE,
                                 PROFILE_NONE, PROFILE_NONE};
    bool passes = true;
    TRY(add_record(builder, record, lazy_reader, &place, &passes));
    if (!passes || !builder->options.record)
        return NULL;
    return builder->options.record(builder->options.context, record, &place);
}

/* Those of samples outside the window that were not held into it. */
static void drop_empty_buckets(struct profile *profile)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        if (bucket->count)
            profile->buckets.items[kept++] = *bucket;
    }
    profile->buckets.count = kept;
}

struct error *builder_finish(struct builder *builder)
{
    struct profile *profile = builder->profile;
    TRY(end_recording(builder));
    drop_empty_buckets(profile);
    hosts_finish(profile);
    binaries_finish(&builder->binaries);
    if (builder->units_differ)
        add_note(builder, "mixed-rates", 0,
                 "The recordings were made at different rates, so the faster ones weigh more.");
    if (profile->unit == UNIT_SAMPLES) {
        profile->amount = profile->count;
        ARRAY_FOR_EACH(bucket, &profile->buckets) {
            bucket->amount = bucket->count;
            bucket->on_cpu_amount = bucket->on_cpu;
        }
    }
    return NULL;
}
