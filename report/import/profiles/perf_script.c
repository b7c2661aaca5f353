/* The text of `perf script`: a line for each sample, and with call chains one for each frame.
 *
 *     worker 106/116 [001] 2873.010421: 5000000 cpu-clock:ppp:
 *             1997 parse+0x77 (/usr/bin/shop)
 */
#include "base/number.h"
#include "base/text.h"
#include "report/import/profiles/named_stacks.h"
#include "report/import/selection.h"

#include <ctype.h>

enum { FRAME_LIMIT = 1 << 18 };

struct heading {
    char *command, *event, *rest; /* in the line; the event may be "" */
    pid_t pid, tid;
    int64_t time;
    uint64_t period; /* 0 when it is not shown */
};

struct perf_reader {
    struct named_stacks stacks;
    const char *name;
    const char *event; /* the first, which is the one that is read */
    int64_t interval;  /* of a clock */
    uint64_t others, lost;
    bool is_open, skips, has_chain;
    struct named_sample sample;
    ARRAY(struct runtime_frame_record) frames;
};

static void perf_reader_deinit(struct perf_reader *reader)
{
    named_stacks_deinit(&reader->stacks);
    ARRAY_DEINIT(&reader->frames);
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, " \t");
}

static bool scan_id(const char **cursor, pid_t *id)
{
    int64_t value;
    if (!scan_signed(cursor, &value) || value < -1 || value > INT32_MAX)
        return false;
    *id = value < 0 ? 0 : (pid_t)value;
    return true;
}

/* "106/116 [001] 2873.010421:". Returns what follows, or NULL. */
static char *scan_ids_and_time(char *text, struct heading *heading)
{
    const char *cursor = text;
    uint64_t cpu;
    heading->pid = 0;
    if (!scan_id(&cursor, &heading->tid))
        return NULL;
    if (*cursor == '/') {
        heading->pid = heading->tid;
        cursor++;
        if (!scan_id(&cursor, &heading->tid))
            return NULL;
    }
    if (!isblank((unsigned char)*cursor))
        return NULL;
    cursor += strspn(cursor, " \t");
    if (*cursor == '[') {
        cursor++;
        if (!scan_unsigned(&cursor, &cpu) || *cursor++ != ']')
            return NULL;
        cursor += strspn(cursor, " \t");
    }
    const char *start = cursor;
    if (!scan_seconds(&cursor, &heading->time) || *cursor != ':' ||
        !memchr(start, '.', (size_t)(cursor - start)))
        return NULL;
    return skip_blanks(text + (cursor - text) + 1);
}

/* "cpu-clock:ppp" is cpu-clock, and "sched:sched_switch" is itself. */
static void drop_modifiers(char *event)
{
    char *colon = strrchr(event, ':');
    if (colon && !colon[1 + strspn(colon + 1, "ukhpPGHISDWe")])
        *colon = '\0';
}

/* A command's name may hold spaces and digits. The text is changed only if the result is true. */
static bool parse_heading(char *text, struct heading *heading)
{
    enum { COMMAND_LONGEST = 64 };
    char *command = skip_blanks(text), *ids = command, *rest = NULL;
    while (*ids && ids - command < COMMAND_LONGEST && !(rest = scan_ids_and_time(ids, heading)))
        ids = skip_blanks(ids + strcspn(ids, " \t"));
    if (!rest)
        return false;
    const char *cursor = rest;
    heading->period = 0;
    if (scan_unsigned(&cursor, &heading->period) && (!*cursor || isblank((unsigned char)*cursor)))
        rest = skip_blanks(rest + (cursor - rest));
    else
        heading->period = 0;
    char *end = rest + strcspn(rest, " \t");
    bool has_event = end > rest && (end[-1] == ':' || text_starts_with(rest, "PERF_RECORD_"));
    heading->event = has_event ? rest : end + strlen(end);
    heading->rest = has_event ? skip_blanks(end) : rest;
    if (has_event)
        end[end[-1] == ':' ? -1 : 0] = '\0';
    drop_modifiers(heading->event);
    heading->command = ids == command ? end + strlen(end) : command;
    while (ids > command && isblank((unsigned char)ids[-1]))
        *--ids = '\0';
    return true;
}

static bool recognize(const struct import_source *source)
{
    const char *cursor = source->head;
    CLEANUP_FREE char *text = head_next_line(&cursor);
    struct heading heading;
    return text && parse_heading(text, &heading);
}

/* The " (" of a last word in brackets, which may hold brackets itself: " (/bin/a (deleted))". */
static char *find_module(char *text)
{
    size_t depth = 0;
    for (char *at = text + strlen(text); at-- > text && (depth || *at == ')');) {
        depth += *at == ')';
        if (*at == '(' && --depth == 0)
            return at > text && at[-1] == ' ' ? at - 1 : NULL;
    }
    return NULL;
}

/* "1997 parse+0x77 (/usr/bin/shop)" */
static bool add_frame(struct perf_reader *reader, char *text)
{
    text = skip_blanks(text);
    const char *cursor = text;
    uint64_t address;
    if (!scan_hex(&cursor, &address) || (*cursor && *cursor != ' '))
        return false;
    text += cursor - text;
    struct runtime_frame_record frame = {0};
    char *module = find_module(text);
    if (module) {
        module[0] = module[strlen(module) - 1] = '\0';
        frame.inlined = strcmp(module + 2, "inlined") == 0;
        frame.language = frame.inlined ? NULL : intern_string(&reader->stacks.strings, module + 2);
    }
    char *name = skip_blanks(text), *offset = strrchr(name, '+');
    if (offset && text_starts_with(offset, "+0x") && parse_hex(offset + 1, &address))
        *offset = '\0';
    frame.function = intern_string(&reader->stacks.strings, *name ? name : "[unknown]");
    ARRAY_PUSH(&reader->frames, frame);
    return true;
}

/* "  shop.c:33", "  shop.c:33 (inlined)" or "  libc.so.6[88914]", from -F +srcline. */
static bool add_source_line(struct perf_reader *reader, char *text)
{
    if (!reader->frames.count || !isblank((unsigned char)*text))
        return false;
    struct runtime_frame_record *frame = &reader->frames.items[reader->frames.count - 1];
    if (text_ends_with(text, " (inlined)")) {
        text[strlen(text) - strlen(" (inlined)")] = '\0';
        frame->inlined = true;
    }
    char *colon = strrchr(text, ':');
    int64_t line;
    if (!colon || !parse_integer(colon + 1, 0, UINT32_MAX, &line))
        return text_ends_with(text, "]") || text_ends_with(text, ":?");
    *colon = '\0';
    frame->file = line ? intern_string(&reader->stacks.strings, skip_blanks(text)) : NULL;
    frame->line = (uint32_t)line;
    return true;
}

static struct error *end_sample(struct perf_reader *reader)
{
    const char *module = "[unknown]";
    for (size_t i = reader->frames.count; i-- > 0;) {
        struct runtime_frame_record *frame = &reader->frames.items[i];
        if (!frame->language || !*frame->language)
            frame->language = frame->inlined ? module : "[unknown]";
        module = frame->language;
    }
    for (size_t i = 0; reader->is_open && i < reader->frames.count; i++)
        TRY(named_stacks_push(&reader->stacks, reader->frames.items[i]));
    if (reader->is_open)
        TRY(named_stacks_sample(&reader->stacks, &reader->sample));
    reader->frames.count = 0;
    reader->is_open = reader->has_chain = false;
    return NULL;
}

/* A clock's period is fixed. That of another event varies, so each sample weighs its own. */
static struct error *begin_input(struct perf_reader *reader, const struct heading *first)
{
    reader->event = intern_string(&reader->stacks.strings, first->event);
    bool is_clock = text_ends_with(first->event, "-clock") && first->period <= INT32_MAX;
    reader->interval = is_clock ? (int64_t)first->period : 0;
    return named_stacks_begin(&reader->stacks,
                              (struct header_record){
                                  .tool = "perf",
                                  .time = first->time,
                                  .event = *first->event ? first->event : "an unknown event",
                                  .interval = reader->interval,
                                  .period = !is_clock && first->period,
                                  .source = reader->name,
                                  .time_base = TIME_RELATIVE,
                              });
}

static struct error *begin_sample(struct perf_reader *reader, const struct heading *heading)
{
    TRY(end_sample(reader));
    reader->skips = true;
    reader->lost += text_starts_with(heading->event, "PERF_RECORD_LOST");
    if (text_starts_with(heading->event, "PERF_RECORD_"))
        return NULL;
    if (!reader->event)
        TRY(begin_input(reader, heading));
    if (strcmp(heading->event, reader->event) != 0) {
        reader->others++;
        return NULL;
    }
    uint64_t count =
        reader->interval ? heading->period / (uint64_t)reader->interval : heading->period;
    reader->sample = (struct named_sample){
        .time = heading->time,
        .pid = heading->pid,
        .tid = heading->tid,
        .thread_name = intern_string(&reader->stacks.strings, heading->command),
        .count = count ? count : 1,
    };
    reader->is_open = true;
    reader->skips = false;
    add_frame(reader, heading->rest);
    return NULL;
}

static struct error *add_line(struct perf_reader *reader, char *text)
{
    struct heading heading;
    if (parse_heading(text, &heading))
        return begin_sample(reader, &heading);
    if (reader->skips || text_starts_with(text, "PERF_RECORD_"))
        return NULL;
    if (reader->frames.count == FRAME_LIMIT)
        return error_create("a stack of more than %d frames", FRAME_LIMIT);
    size_t before = reader->frames.count;
    if (add_frame(reader, text)) {
        /* What came after the event was no frame, but the address of a fault or the like. */
        if (!reader->has_chain && before) {
            reader->frames.items[0] = reader->frames.items[before];
            reader->frames.count = 1;
        }
        reader->has_chain = true;
        return NULL;
    }
    return add_source_line(reader, text)
               ? NULL
               : error_create("neither a sample nor a frame of perf script: \"%.40s\"", text);
}

static struct error *run(struct import_source *source, const struct record_sink *sink)
{
    if (!import_takes_trace(source))
        return NULL;
    struct lines *lines = source->lines;
    CLEANUP(perf_reader_deinit)
    struct perf_reader reader = {.stacks.sink = sink, .name = lines_name(lines)};
    for (;;) {
        struct line line;
        TRY(lines_next_content(lines, &line));
        if (!line.text || (line.cut && lines_stream_was_cut(lines)))
            break;
        TRY(lines_locate(lines, add_line(&reader, line.text)));
    }
    TRY(lines_locate(lines, end_sample(&reader)));
    if (!reader.event)
        return error_create("%s: perf script printed no samples", reader.name);
    if (reader.others)
        TRY(named_stacks_note(&reader.stacks, "other-events", reader.others,
                              "%s: only the samples of %s are read; perf script --per-event-dump "
                              "parts them from the others",
                              reader.name, reader.event));
    if (reader.lost)
        TRY(named_stacks_note(&reader.stacks, "lost-samples", reader.lost,
                              "%s: perf lost some samples", reader.name));
    return lines_stream_was_cut(lines)
               ? named_stacks_note(&reader.stacks, "cut", 1, "%s: the compressed data stops short",
                                   reader.name)
               : NULL;
}

const struct importer perf_script_importer = {"the text of perf script", recognize, run, true};
