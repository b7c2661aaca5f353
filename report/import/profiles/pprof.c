/* A pprof profile, by its default measure. */
#include "base/number.h"
#include "base/text.h"
#include "report/import/profiles/named_stacks.h"
#include "report/import/selection.h"

#include "pprof.pb-c.h"

#include <inttypes.h>

enum { SIZE_LIMIT = 128 << 20, FRAME_TOTAL_LIMIT = 1 << 28 };

struct pprof_reader {
    struct named_stacks stacks;
    Pprof__Profile *message;
    /* An id's number here is the index of what has it. */
    struct interner mappings, locations, functions;
    size_t measure, cpu_measure; /* the second is the first unless there is wall time too */
    uint64_t unit, frame_total;
    bool is_wall;
};

static void pprof_reader_deinit(struct pprof_reader *reader)
{
    named_stacks_deinit(&reader->stacks);
    pprof__profile__free_unpacked(reader->message, NULL);
    interner_deinit(&reader->mappings);
    interner_deinit(&reader->locations);
    interner_deinit(&reader->functions);
}

static bool scan_varint(const uint8_t *bytes, size_t size, size_t *at, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; *at < size && shift < 64; shift += 7) {
        *value |= (uint64_t)(bytes[*at] & 0x7f) << shift;
        if (bytes[(*at)++] < 0x80)
            return true;
    }
    return false;
}

/* The format has no magic number, so its first fields must be those of a profile. */
static bool recognize(const struct import_source *source)
{
    enum {
        HEAD = 4096,
        FIELDS_TRIED = 16,
        FIELDS_LEAST = 3,
        LAST_FIELD = 15,
        VARINT = 0,
        BYTES = 2
    };
    const char *text;
    size_t size, at = 0, fields = 0;
    if (!source->lines)
        return false;
    DESTROY(error) struct error *error = lines_peek(source->lines, HEAD, &text, &size);
    if (error || !memchr(text, '\b', size)) /* the tag of any first number */
        return false;
    for (; at < size && fields < FIELDS_TRIED; fields++) {
        uint8_t tag = (uint8_t)text[at++];
        uint64_t value;
        if (tag >> 3 == 0 || tag >> 3 > LAST_FIELD ||
            ((tag & 7) != BYTES && ((tag & 7) != VARINT || tag >> 3 < 7)))
            return false;
        if (!scan_varint((const uint8_t *)text, size, &at, &value))
            break;
        if ((tag & 7) == BYTES)
            at += value < size ? value : size;
    }
    return fields >= FIELDS_LEAST;
}

/* "" for an index that is out of range. */
static const char *string_at(const struct pprof_reader *reader, int64_t index)
{
    return (uint64_t)index < reader->message->n_strings ? reader->message->strings[index] : "";
}

static struct error *add_id(struct interner *ids, uint64_t id, const char *what)
{
    bool added;
    intern(ids, &id, sizeof id, &added);
    return added ? NULL : error_create("two %ss have the id %" PRIu64, what, id);
}

static struct error *index_tables(struct pprof_reader *reader)
{
    const Pprof__Profile *message = reader->message;
    for (size_t i = 0; i < message->n_mappings; i++)
        TRY(add_id(&reader->mappings, message->mappings[i]->id, "mapping"));
    for (size_t i = 0; i < message->n_locations; i++)
        TRY(add_id(&reader->locations, message->locations[i]->id, "location"));
    for (size_t i = 0; i < message->n_functions; i++)
        TRY(add_id(&reader->functions, message->functions[i]->id, "function"));
    return NULL;
}

static uint32_t find_id(const struct interner *ids, uint64_t id)
{
    return intern_find(ids, &id, sizeof id);
}

static uint64_t common_divisor(uint64_t left, uint64_t right)
{
    while (right) {
        uint64_t rest = left % right;
        left = right;
        right = rest;
    }
    return left;
}

static const char *label_of(const struct pprof_reader *reader, const Pprof__Sample *sample,
                            const char *key)
{
    for (size_t i = 0; i < sample->n_labels; i++) {
        if (strcmp(string_at(reader, sample->labels[i]->key), key) == 0)
            return string_at(reader, sample->labels[i]->text);
    }
    return NULL;
}

/* The one that the profile names, or else its last, as pprof itself chooses. */
static struct error *choose_measure(struct pprof_reader *reader)
{
    const Pprof__Profile *message = reader->message;
    if (!message->n_measures)
        return error_create("a pprof profile with no type of sample");
    reader->measure = message->n_measures - 1;
    for (size_t i = 0; message->default_measure && i < message->n_measures; i++) {
        if (message->measures[i]->name == message->default_measure)
            reader->measure = i;
    }
    reader->cpu_measure = reader->measure;
    reader->is_wall = message->n_samples && label_of(reader, message->samples[0], "state");
    for (size_t i = 0; reader->is_wall && i < message->n_measures; i++) {
        if (strcmp(string_at(reader, message->measures[i]->name), "cpu") == 0)
            reader->cpu_measure = i;
    }
    for (size_t i = 0; i < message->n_samples; i++) {
        const Pprof__Sample *sample = message->samples[i];
        if (sample->n_values != message->n_measures)
            return error_create("sample %zu has %zu values, and should have %zu", i + 1,
                                sample->n_values, message->n_measures);
        if (sample->values[reader->measure] < 0)
            return error_create("sample %zu is negative, as in a comparison: give one profile, and "
                                "the other with --diff",
                                i + 1);
        reader->unit = common_divisor((uint64_t)sample->values[reader->measure], reader->unit);
    }
    bool has_period = message->period > 0 && message->period_measure &&
                      message->period_measure->unit == message->measures[reader->measure]->unit;
    if (has_period && reader->unit % (uint64_t)message->period == 0)
        reader->unit = (uint64_t)message->period;
    reader->unit += !reader->unit;
    return NULL;
}

/* 0 for a unit that is not of time. */
static int64_t nanoseconds_in(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    int64_t length = 1;
    for (size_t i = 0; i < COUNT_OF(units); i++, length *= 1000) {
        if (strcmp(unit, units[i]) == 0)
            return length;
    }
    return 0;
}

static struct error *begin_input(struct pprof_reader *reader, const char *path)
{
    const Pprof__Measure *measure = reader->message->measures[reader->measure];
    const char *name = string_at(reader, measure->name), *unit = string_at(reader, measure->unit);
    struct header_record header = {.tool = "another tool, as pprof",
                                   .event = name,
                                   .source = path,
                                   .time_base = TIME_ORDER_ONLY};
    if (__builtin_mul_overflow(nanoseconds_in(unit), reader->unit, &header.interval))
        return error_create("the samples stand for more than 2^63 nanoseconds");
    bool is_plain = !*name || strcmp(name, "samples") == 0;
    if (is_plain)
        reader->unit = header.interval ? reader->unit : 1;
    else if (!header.interval)
        header.period = reader->unit;
    CLEANUP_FREE char *in_bytes =
        strcmp(unit, "bytes") == 0 ? mem_format("bytes of %s", name) : NULL;
    reader->is_wall &= is_plain || strcmp(name, "wall") == 0;
    if (reader->is_wall)
        header.event = "wall";
    else if (is_plain)
        header.event = "an unknown event";
    else if (strcmp(name, "cpu") == 0)
        header.event = "cpu-clock";
    else if (strcmp(name, "wall") == 0) /* with no states, unlike psample's */
        header.event = "wall time";
    else if (in_bytes)
        header.event = in_bytes;
    return named_stacks_begin(&reader->stacks, header);
}

static struct error *push_location(struct pprof_reader *reader, uint64_t id)
{
    const Pprof__Profile *message = reader->message;
    uint32_t index = find_id(&reader->locations, id);
    if (index == INTERN_NONE)
        return error_create("there is no location %" PRIu64, id);
    const Pprof__Location *location = message->locations[index];
    index = find_id(&reader->mappings, location->mapping_id);
    const Pprof__Mapping *mapping = index == INTERN_NONE ? NULL : message->mappings[index];
    const char *module = mapping ? string_at(reader, mapping->path) : "";
    struct runtime_frame_record frame = {.language = *module ? module : "[unknown]"};
    if ((reader->frame_total += location->n_lines + 1) > FRAME_TOTAL_LIMIT)
        return error_create("more than %d frames in all", FRAME_TOTAL_LIMIT);
    for (size_t i = 0; i < location->n_lines; i++) {
        const Pprof__Line *line = location->lines[i];
        index = find_id(&reader->functions, line->function_id);
        if (index == INTERN_NONE)
            return error_create("there is no function %" PRIu64, line->function_id);
        const char *name = string_at(reader, message->functions[index]->name);
        const char *file = string_at(reader, message->functions[index]->file);
        frame.function = *name ? name : "[unknown]";
        frame.file = *file ? file : NULL;
        frame.line = (uint64_t)line->number <= UINT32_MAX ? (uint32_t)line->number : 0;
        frame.inlined = i + 1 < location->n_lines;
        TRY(named_stacks_push(&reader->stacks, frame));
    }
    if (location->n_lines)
        return NULL;
    CLEANUP_FREE char *name = *module
                                  ? mem_format("%s+0x%" PRIx64, text_base_name(module),
                                               location->address - mapping->start + mapping->offset)
                                  : mem_format("0x%" PRIx64, location->address);
    frame.function = name;
    return named_stacks_push(&reader->stacks, frame);
}

static pid_t id_label(const struct pprof_reader *reader, const Pprof__Sample *sample,
                      const char *key)
{
    const char *text = label_of(reader, sample, key);
    int64_t id;
    return text && parse_integer(text, 0, INT32_MAX, &id) ? (pid_t)id : 0;
}

static struct error *add_sample(struct pprof_reader *reader, const Pprof__Sample *sample)
{
    for (size_t i = 0; i < sample->n_location_ids; i++)
        TRY(push_location(reader, sample->location_ids[i]));
    const char *state = reader->is_wall ? label_of(reader, sample, "state") : NULL;
    struct named_sample named = {
        .pid = id_label(reader, sample, "pid"),
        .tid = id_label(reader, sample, "tid"),
        .thread_name = label_of(reader, sample, "thread"),
        .syscall = label_of(reader, sample, "syscall"),
        .is_blocked = state && strcmp(state, "blocked") == 0,
        .count = (uint64_t)sample->values[reader->measure] / reader->unit,
    };
    uint64_t on_cpu = (uint64_t)sample->values[reader->cpu_measure] / reader->unit;
    named.waiting = !named.is_blocked && on_cpu < named.count ? named.count - on_cpu : 0;
    return named_stacks_sample(&reader->stacks, &named);
}

static struct error *read_message(struct pprof_reader *reader, const char *path)
{
    TRY(index_tables(reader));
    TRY(choose_measure(reader));
    TRY(begin_input(reader, path));
    for (size_t i = 0; i < reader->message->n_samples; i++)
        TRY(error_context(add_sample(reader, reader->message->samples[i]), "sample %zu", i + 1));
    return NULL;
}

static struct error *run(struct import_source *source, const struct record_sink *sink)
{
    if (!import_takes_trace(source))
        return NULL;
    const char *path = lines_name(source->lines), *bytes;
    size_t size;
    TRY(lines_peek(source->lines, SIZE_LIMIT + 1, &bytes, &size));
    if (size > SIZE_LIMIT)
        return error_create("%s: a pprof profile of more than %d MiB", path, SIZE_LIMIT >> 20);
    CLEANUP(pprof_reader_deinit)
    struct pprof_reader reader = {
        .stacks.sink = sink, .message = pprof__profile__unpack(NULL, size, (const uint8_t *)bytes)};
    if (!reader.message || !reader.message->n_strings || lines_stream_was_cut(source->lines))
        return error_create("%s: a pprof profile that is damaged or cut short", path);
    return error_context(read_message(&reader, path), "%s", path);
}

const struct importer pprof_importer = {"a pprof profile", recognize, run, true};
