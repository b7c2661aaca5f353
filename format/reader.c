#include "format/reader.h"

#include "base/message.h"
#include "base/number.h"
#include "base/text.h"
#include "format/fields.h"
#include "format/sample_text.h"
#include "format/stack_text.h"
#include "format/writer.h"

#include <inttypes.h>

#define JOINED_HEADER "#: header version="

enum { RECOGNITION_LIMIT = 64 << 10 };

struct reader {
    struct lines *lines;
    unsigned flags;
    bool seen_record, ended;
    struct record record;
    uint64_t record_line; /* of the record handed over last */
    struct arena arena;

    /* A T: line is a record of its own only if no thread record follows it. */
    bool has_bare_thread;
    pid_t waiting_tid;
    uint64_t waiting_line;
    struct record bare_thread;
    /* What a mapping record says of the next M: line. */
    bool has_mapping;
    struct record mapping;
    struct buffer mapping_text;
    /* Was parsed, but a bare thread had to go first. */
    bool has_postponed;

    struct bytes stack_text;
    struct buffer stack_scratch;
    struct frame_array frames;
    ARRAY(char *) warnings;
};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static bool is_classic_line(const char *text)
{
    return (text[0] == 'E' || text[0] == 'M' || text[0] == 'T') && text[1] == ':';
}

struct error *reader_recognises(struct lines *lines, bool *recognised)
{
    size_t start = 0, size = 0;
    for (size_t wanted = 1;; wanted = size + 1) {
        const char *text;
        TRY(lines_peek(lines, wanted, &text, &size));
        bool is_all = size < wanted || size > RECOGNITION_LIMIT;
        for (;;) {
            start += strspn(text + start, " \t\r\n");
            const char *line = text + start;
            size_t length = strcspn(line, "\r\n");
            bool is_binary = !line[length] && start + length < size;
            bool is_ours = is_classic_line(line) || text_starts_with(line, "#: ");
            if (!is_ours && !is_binary && !line[length] && !is_all)
                break;
            *recognised = is_ours || start == size;
            if (*recognised || is_binary || (*line != '#' && !line_is_shell_prompt(line)))
                return NULL;
            start += length;
        }
    }
}

struct reader *reader_create(struct lines *lines, unsigned flags)
{
    struct reader *reader = mem_zalloc(1, sizeof *reader);
    reader->lines = lines;
    reader->flags = flags;
    return reader;
}

void reader_destroy(struct reader *reader)
{
    ARRAY_FOR_EACH(warning, &reader->warnings)
        free(*warning);
    ARRAY_DEINIT(&reader->warnings);
    ARRAY_DEINIT(&reader->frames);
    buffer_deinit(&reader->stack_scratch);
    buffer_deinit(&reader->mapping_text);
    arena_deinit(&reader->arena);
    free(reader);
}

static struct error *locate(const struct reader *reader, struct error *error)
{
    return error ? error_context(error, "%s:%" PRIu64, lines_name(reader->lines),
                                 lines_number(reader->lines))
                 : NULL;
}

static struct error *parse_stack(struct reader *reader, struct call_stack *stack)
{
    return stack_parse((const char *)reader->stack_text.data, ' ', &reader->frames, stack);
}

static struct error *parse_sample(struct reader *reader, const char *text, size_t length)
{
    struct sample_record *sample = &reader->record.sample;
    reader->record.kind = RECORD_SAMPLE;
    TRY(sample_parse(text, length, reader->flags & READER_SKIP_REGISTERS, sample,
                     &reader->stack_scratch, &reader->stack_text));
    return reader->flags & READER_LAZY_STACKS ? NULL : parse_stack(reader, &sample->stack);
}

static struct error *parse_thread(struct reader *reader, const char *text)
{
    int64_t tid;
    if (!parse_integer(text, 0, INT32_MAX, &tid))
        return error_create("\"%.60s\" is not a thread id", text);
    reader->record = (struct record){.kind = RECORD_THREAD, .thread = {.tid = (pid_t)tid}};
    return NULL;
}

static struct error *parse_mapping(struct reader *reader, char *text)
{
    struct record *record = &reader->record;
    *record = reader->has_mapping ? reader->mapping
                                  : (struct record){.kind = RECORD_MAPPING, .mapping = {0}};
    const char *exact_path = record->mapping.mapping.path, *cause;
    if (!mapping_parse(text, &record->mapping.mapping, &cause))
        return error_create("bad mapping: %s", cause);
    if (exact_path)
        record->mapping.mapping.path = exact_path;
    return NULL;
}

static struct error *check_build_id(struct bytes build_id)
{
    if (build_id.size > BUILD_ID_LIMIT)
        return error_create("the build-id is longer than the limit of %d bytes", BUILD_ID_LIMIT);
    return NULL;
}

static struct error *check_record(const struct record *record)
{
    if (record->kind == RECORD_HEADER && record->header.version > FORMAT_VERSION)
        return error_create("the recording has format version %" PRIu32
                            ", and this program reads up to version %d: use a newer psample",
                            record->header.version, FORMAT_VERSION);
    return record->kind == RECORD_IMAGE ? check_build_id(record->image.build_id) : NULL;
}

static struct error *keep_mapping_comment(struct reader *reader, const char *text)
{
    reader->mapping_text.length = 0;
    buffer_append_string(&reader->mapping_text, text);
    TRY(fields_parse(RECORD_MAPPING, buffer_string(&reader->mapping_text), &reader->arena,
                     &reader->mapping));
    reader->has_mapping = true;
    return check_build_id(reader->mapping.mapping.build_id);
}

/* What a line gave. */
enum outcome { GAVE_NOTHING, GAVE_RECORD, GAVE_BARE_THREAD };

static struct error *parse_comment(struct reader *reader, char *text, enum outcome *outcome)
{
    char *fields = strchrnul(text, ' ');
    if (*fields)
        *fields++ = '\0';
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        const char *name = schema_of(kind)->name;
        if (!name || *name != *text || strcmp(name, text) != 0)
            continue;
        if (kind == RECORD_MAPPING)
            return keep_mapping_comment(reader, fields);
        *outcome = GAVE_RECORD;
        arena_deinit(&reader->arena);
        TRY(fields_parse(kind, fields, &reader->arena, &reader->record));
        return check_record(&reader->record);
    }
    return NULL;
}

static struct error *refuse_line(const struct reader *reader, const char *text)
{
    if (line_is_shell_prompt(text))
        return error_create("\"%.60s\" looks like a pasted shell prompt: remove the line", text);
    if (text_starts_with(text, "psample: "))
        return error_create("a message from psample is mixed into the recording: remove the line, "
                            "and keep stderr apart from stdout");
    return error_create("%s: \"%.60s\" does not start with E:, M:, T: or #",
                        reader->seen_record ? "unknown kind of line" : "not a recording", text);
}

static struct error *parse_line(struct reader *reader, char *text, char *end, enum outcome *outcome)
{
    bool is_comment = text[0] == '#' && text[1] == ':';
    if (!is_comment && !is_classic_line(text)) {
        bool ignored =
            !*text || *text == '#' || (!reader->seen_record && line_is_shell_prompt(text));
        return ignored ? NULL : refuse_line(reader, text);
    }
    /* A file that was cut in a line, and then the next that was joined to it. */
    char *header = strstr(text + 1, JOINED_HEADER);
    if (header && *text != 'M') {
        ARRAY_PUSH(&reader->warnings,
                   mem_format("%s:%" PRIu64 ": the line is cut short and was left out",
                              lines_name(reader->lines), lines_number(reader->lines)));
        return parse_line(reader, header, end, outcome);
    }
    char kind = *text;
    for (text += 2; *text == ' ';)
        text++;
    *outcome = is_comment ? GAVE_NOTHING : kind == 'T' ? GAVE_BARE_THREAD : GAVE_RECORD;
    if (kind == 'E')
        return parse_sample(reader, text, (size_t)(end - text));
    while (end > text && is_blank(end[-1]))
        *--end = '\0';
    return is_comment    ? parse_comment(reader, text, outcome)
           : kind == 'M' ? parse_mapping(reader, text)
                         : parse_thread(reader, text);
}

/* A cut line is left out, since half an address or a number would still parse. */
static bool is_usable_when_cut(const struct reader *reader, const char *text)
{
    if (!*text || (text_starts_with(text, "#: totals ") && text_ends_with(text, TOTALS_ENDING)))
        return true;
    if (text[0] == '#')
        return text[1] && text[1] != ':';
    /* Let what was never a recording be refused as such. */
    return !reader->seen_record && text[1] && !is_classic_line(text);
}

/* The prompt that came after a pasted file. */
static bool is_closing_prompt(const char *text)
{
    return *text != '#' && !is_classic_line(text) && line_is_shell_prompt(text);
}

static void finish(struct reader *reader, bool last_line_is_cut)
{
    const char *name = lines_name(reader->lines);
    reader->ended = true;
    if (last_line_is_cut)
        ARRAY_PUSH(&reader->warnings,
                   mem_format("%s:%" PRIu64 ": the last line is cut short and was left out", name,
                              lines_number(reader->lines)));
    else if (lines_stream_was_cut(reader->lines))
        ARRAY_PUSH(
            &reader->warnings,
            mem_format("%s: the compressed data is cut short; it was read up to the cut", name));
}

/* GAVE_NOTHING only at the end. */
static struct error *read_record(struct reader *reader, enum outcome *outcome)
{
    for (*outcome = GAVE_NOTHING; !reader->ended && *outcome == GAVE_NOTHING;) {
        struct line line;
        TRY(lines_next(reader->lines, &line));
        char *text = line.text;
        while (text && is_blank(*text))
            text++;
        if (!text || (line.cut && !is_usable_when_cut(reader, text)))
            finish(reader, text && !is_closing_prompt(text));
        else
            TRY(locate(reader, parse_line(reader, text, line.text + line.length, outcome)));
    }
    reader->seen_record |= *outcome != GAVE_NOTHING;
    reader->has_mapping = false;
    return NULL;
}

struct error *reader_next(struct reader *reader, const struct record **record)
{
    *record = NULL;
    for (;;) {
        enum outcome outcome = GAVE_RECORD;
        if (!reader->has_postponed)
            TRY(read_record(reader, &outcome));
        reader->has_postponed = false;
        pid_t waiting = reader->waiting_tid;
        bool is_described = outcome == GAVE_RECORD && reader->record.kind == RECORD_THREAD &&
                            reader->record.thread.tid == waiting;
        bool is_due = reader->has_bare_thread && !is_described;
        reader->has_bare_thread = outcome == GAVE_BARE_THREAD;
        reader->record_line = is_due ? reader->waiting_line : lines_number(reader->lines);
        if (reader->has_bare_thread) {
            reader->waiting_tid = reader->record.thread.tid;
            reader->waiting_line = lines_number(reader->lines);
        }
        if (is_due) {
            reader->has_postponed = outcome == GAVE_RECORD;
            reader->bare_thread = (struct record){.kind = RECORD_THREAD, .thread.tid = waiting};
            *record = &reader->bare_thread;
            return NULL;
        }
        if (outcome != GAVE_BARE_THREAD) {
            *record = outcome == GAVE_RECORD ? &reader->record : NULL;
            return NULL;
        }
    }
}

struct error *reader_locate(const struct reader *reader, struct error *error)
{
    if (!error)
        return NULL;
    CLEANUP_FREE char *place =
        mem_format("%s:%" PRIu64, lines_name(reader->lines), reader->record_line);
    return text_starts_with(error->message, place) ? error : error_context(error, "%s", place);
}

struct bytes reader_stack_text(const struct reader *reader)
{
    return reader->stack_text;
}

struct error *reader_expand_stack(struct reader *reader, struct call_stack *stack)
{
    return locate(reader, parse_stack(reader, stack));
}

const char *reader_warning(const struct reader *reader, size_t index)
{
    return index < reader->warnings.count ? reader->warnings.items[index] : NULL;
}

struct error *recording_read(const char *path, struct record_sink sink)
{
    DESTROY(lines) struct lines *lines = NULL;
    TRY(lines_open(path, &lines));
    DESTROY(reader) struct reader *reader = reader_create(lines, 0);
    for (;;) {
        const struct record *record;
        TRY(reader_next(reader, &record));
        if (!record)
            break;
        TRY(reader_locate(reader, sink.accept(sink.context, record)));
    }
    ARRAY_FOR_EACH(warning, &reader->warnings)
        message_warning("%s", *warning);
    return NULL;
}
