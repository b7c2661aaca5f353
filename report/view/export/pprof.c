/* pprof's format: the messages of pprof.proto, gzipped. */
#include "base/text.h"
#include "pprof.pb-c.h"
#include "report/view/view.h"

#define ZLIB_CONST
#include <zlib.h>

enum { MEASURE_LIMIT = 3, LABEL_LIMIT = 8 };

struct pprof_writer {
    const struct profile *profile;
    Pprof__Profile message;
    struct arena arena; /* holds all that the message points to */
    struct interner strings, function_keys, label_keys;
    ARRAY(const Pprof__Sample *) labelled; /* by label_keys: a sample whose labels others share */
    uint64_t **stack_locations;            /* by stack; NULL until needed */
    struct buffer text;
    uint64_t *mapping_ids, *location_ids; /* by module and by location; 0 until needed */
};

/* NOLINTNEXTLINE(bugprone-sizeof-expression): the lists do hold pointers */
#define NEW_LIST(exporter, type, count) \
    arena_alloc(&(exporter)->arena, ((count) + 1) * sizeof(type))

/* Copies a message into the arena and appends it to a repeated field, which has room. */
#define APPEND(exporter, owner, field, item) \
    ((owner).field[(owner).n_##field++] = arena_copy(&(exporter)->arena, &(item), sizeof(item)))

/* Readers print these strings as they are, and protobuf demands UTF-8. */
static int64_t add_string(struct pprof_writer *exporter, const char *text)
{
    exporter->text.length = 0;
    text_append_printable(&exporter->text, text ?: "");
    return intern(&exporter->strings, buffer_string(&exporter->text), exporter->text.length, NULL);
}

static uint64_t add_mapping(struct pprof_writer *exporter, uint32_t index)
{
    const struct profile_module *module = &exporter->profile->modules.items[index];
    if (exporter->mapping_ids[index] || module->kind == MODULE_MARKER)
        return exporter->mapping_ids[index];
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = exporter->message.n_mappings + 1;
    mapping.path = add_string(exporter, module->path);
    mapping.build_id = add_string(exporter, module->build_id);
    /* Otherwise a reader looks for the binary and replaces the names. */
    mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined_frames =
        true;
    APPEND(exporter, exporter->message, mappings, mapping);
    return exporter->mapping_ids[index] = mapping.id;
}

/* pprof's lines have no file of their own, so a function has an entry for each of its files. */
static uint64_t add_function(struct pprof_writer *exporter, const struct profile_frame *frame)
{
    const struct profile_function *known = profile_function_of(exporter->profile, frame);
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = add_string(exporter, known->name);
    function.file = add_string(exporter, frame->file ?: known->file);
    int64_t key[] = {function.name, function.file};
    bool added;
    function.id = intern(&exporter->function_keys, key, sizeof key, &added) + 1;
    if (added)
        APPEND(exporter, exporter->message, functions, function);
    return function.id;
}

static uint64_t add_location(struct pprof_writer *exporter, uint32_t index)
{
    if (exporter->location_ids[index])
        return exporter->location_ids[index];
    const struct profile_location *known = &exporter->profile->locations.items[index];
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = exporter->message.n_locations + 1;
    location.mapping_id = add_mapping(exporter, known->module);
    if (location.mapping_id) {
        Pprof__Mapping *mapping = exporter->message.mappings[location.mapping_id - 1];
        location.address = known->address;
        if (known->address >= mapping->end && known->address < UINT64_MAX)
            mapping->end = known->address + 1;
    }
    location.lines = NEW_LIST(exporter, Pprof__Line *, known->frame_count);
    for (uint32_t i = 0; i < known->frame_count; i++) {
        const struct profile_frame *frame =
            &exporter->profile->frames.items[known->first_frame + i];
        Pprof__Line line = PPROF__LINE__INIT;
        line.function_id = add_function(exporter, frame);
        line.number = frame->line;
        APPEND(exporter, location, lines, line);
    }
    APPEND(exporter, exporter->message, locations, location);
    return exporter->location_ids[index] = location.id;
}

static void add_label(struct pprof_writer *exporter, Pprof__Sample *sample, const char *key,
                      const char *text)
{
    if (!text || !*text)
        return;
    Pprof__Label label = PPROF__LABEL__INIT;
    label.key = add_string(exporter, key);
    label.text = add_string(exporter, text);
    APPEND(exporter, *sample, labels, label);
}

static void add_labels(struct pprof_writer *exporter, Pprof__Sample *sample,
                       const struct profile_activity *activity)
{
    uintptr_t key[] = {activity->thread, (uintptr_t)activity->syscall,
                       activity_is_running(activity)};
    uint32_t known = intern(&exporter->label_keys, key, sizeof key, NULL);
    if (known < exporter->labelled.count) {
        sample->labels = exporter->labelled.items[known]->labels;
        sample->n_labels = exporter->labelled.items[known]->n_labels;
        return;
    }
    ARRAY_PUSH(&exporter->labelled, sample);
    const struct profile_thread *thread = &exporter->profile->threads.items[activity->thread];
    const struct profile_process *process = profile_process_of(exporter->profile, activity->thread);
    /* As text, since pprof takes a label that is a number for a quantity. */
    CLEANUP_FREE char *tid = mem_format("%d", thread->tid);
    CLEANUP_FREE char *pid = mem_format("%d", process->pid);
    const char *host = profile_host_label(exporter->profile, process);
    CLEANUP_FREE char *rank =
        host && process->launch.launcher ? mem_format("%u", process->launch.rank) : NULL;
    sample->labels = NEW_LIST(exporter, Pprof__Label *, LABEL_LIMIT);
    add_label(exporter, sample, "thread", thread->name);
    add_label(exporter, sample, "tid", thread->tid ? tid : NULL);
    add_label(exporter, sample, "process", process->name);
    add_label(exporter, sample, "pid", process->pid ? pid : NULL);
    add_label(exporter, sample, "host", host);
    add_label(exporter, sample, "rank", rank);
    add_label(exporter, sample, "state", activity_is_running(activity) ? "running" : "blocked");
    add_label(exporter, sample, "syscall", activity->syscall);
}

static uint64_t *add_stack(struct pprof_writer *exporter, uint32_t index)
{
    const struct profile_stack *stack = &exporter->profile->stacks.items[index];
    if (exporter->stack_locations[index])
        return exporter->stack_locations[index];
    uint64_t *ids = NEW_LIST(exporter, uint64_t, stack->entry_count);
    for (uint32_t i = 0; i < stack->entry_count; i++)
        ids[i] = add_location(exporter, stack->entries[i].location);
    return exporter->stack_locations[index] = ids;
}

static void add_sample(struct pprof_writer *exporter, const struct profile_bucket *bucket)
{
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.location_ids = add_stack(exporter, bucket->activity.stack);
    sample.n_location_ids = exporter->profile->stacks.items[bucket->activity.stack].entry_count;
    int64_t values[MEASURE_LIMIT] = {(int64_t)bucket->count, (int64_t)bucket->amount,
                                     (int64_t)bucket->on_cpu_amount};
    sample.values = arena_copy(&exporter->arena, values, sizeof values);
    sample.n_values = exporter->message.n_measures;
    add_labels(exporter, APPEND(exporter, exporter->message, samples, sample), &bucket->activity);
}

static Pprof__Measure *add_measure(struct pprof_writer *exporter, const char *name,
                                   const char *unit)
{
    Pprof__Measure measure = PPROF__MEASURE__INIT;
    measure.name = add_string(exporter, name);
    measure.unit = add_string(exporter, unit);
    return APPEND(exporter, exporter->message, measures, measure);
}

/* In the order of add_sample's values: the count, the amount, and the amount while running. */
static void add_measures(struct pprof_writer *exporter)
{
    const struct profile *profile = exporter->profile;
    Pprof__Profile *message = &exporter->message;
    message->measures = NEW_LIST(exporter, Pprof__Measure *, MEASURE_LIMIT);
    message->period_measure = add_measure(exporter, "samples", "count");
    if (profile->unit == UNIT_EVENTS) {
        message->period_measure = add_measure(exporter, profile->event, "count");
    } else if (profile->unit == UNIT_NANOSECONDS) {
        bool wall = profile_is_wall_clock(profile);
        message->period_measure = add_measure(exporter, wall ? "wall" : "cpu", "nanoseconds");
        if (wall)
            add_measure(exporter, "cpu", "nanoseconds");
    }
    message->default_measure = message->period_measure->name;
    message->period = (int64_t)(profile->amount / profile->count);
}

/* Readers take the first mapping for the program. */
static void add_main_mapping(struct pprof_writer *exporter)
{
    const struct profile *profile = exporter->profile;
    const char *executable =
        profile_process_of(profile, profile->buckets.items[0].activity.thread)->executable;
    for (uint32_t i = 0; executable && i < profile->modules.count; i++)
        if (profile->modules.items[i].kind == MODULE_FILE &&
            strcmp(profile->modules.items[i].path, executable) == 0)
            add_mapping(exporter, i);
}

static void build_message(struct pprof_writer *exporter)
{
    const struct profile *profile = exporter->profile;
    Pprof__Profile *message = &exporter->message;
    add_string(exporter, "");
    add_measures(exporter);
    message->start_nanoseconds = profile->begin;
    message->duration_nanoseconds = profile->end - profile->begin;
    message->samples = NEW_LIST(exporter, Pprof__Sample *, profile->buckets.count);
    message->mappings = NEW_LIST(exporter, Pprof__Mapping *, profile->modules.count);
    message->locations = NEW_LIST(exporter, Pprof__Location *, profile->locations.count);
    message->functions = NEW_LIST(exporter, Pprof__Function *, profile->frames.count);
    message->comments = NEW_LIST(exporter, int64_t, profile->notes.count);
    add_main_mapping(exporter);
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        add_sample(exporter, bucket);
    ARRAY_FOR_EACH(note, &profile->notes)
        message->comments[message->n_comments++] = add_string(exporter, note->text);
    message->strings = NEW_LIST(exporter, char *, exporter->strings.entries.count);
    ARRAY_FOR_EACH(string, &exporter->strings.entries)
        message->strings[message->n_strings++] = (char *)string->bytes;
}

static struct error *write_gzipped(FILE *out, const uint8_t *bytes, size_t size)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8, LEVEL = Z_BEST_SPEED };
    if (size > INT32_MAX)
        return error_create("the profile is over the 2 GiB that pprof's format can hold: narrow it "
                            "with --from and --to, --pid or --state");
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)size};
    if (deflateInit2(&stream, LEVEL, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        mem_exhausted();
    for (int status = Z_OK; status == Z_OK;) {
        uint8_t block[1 << 16];
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = deflate(&stream, Z_FINISH);
        fwrite(block, 1, sizeof block - stream.avail_out, out);
    }
    deflateEnd(&stream);
    return NULL;
}

static struct error *render_pprof(struct view_context *context)
{
    const struct profile *profile = context->profile;
    CLEANUP_FREE uint64_t *mapping_ids = mem_zalloc(profile->modules.count, sizeof *mapping_ids);
    CLEANUP_FREE uint64_t *location_ids =
        mem_zalloc(profile->locations.count, sizeof *location_ids);
    CLEANUP_FREE uint64_t **stack_locations =
        mem_zalloc(profile->stacks.count, sizeof *stack_locations);
    struct pprof_writer exporter = {.profile = profile,
                                    .stack_locations = stack_locations,
                                    .message = PPROF__PROFILE__INIT,
                                    .mapping_ids = mapping_ids,
                                    .location_ids = location_ids};
    build_message(&exporter);
    CLEANUP_FREE uint8_t *packed = mem_alloc(pprof__profile__get_packed_size(&exporter.message));
    size_t size = pprof__profile__pack(&exporter.message, packed);
    arena_deinit(&exporter.arena);
    interner_deinit(&exporter.strings);
    interner_deinit(&exporter.function_keys);
    interner_deinit(&exporter.label_keys);
    ARRAY_DEINIT(&exporter.labelled);
    buffer_deinit(&exporter.text);
    return write_gzipped(context->out, packed, size);
}

const struct view pprof_view = {
    .name = "pprof",
    .help = "for go tool pprof, Pyroscope and Parca",
    .suffixes = {".pb.gz", ".pprof"},
    .flags = VIEW_NEEDS_SAMPLES | VIEW_BINARY,
    .render = render_pprof,
};
