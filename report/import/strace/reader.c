#include "report/import/strace/reader.h"

#include "base/clock.h"
#include "base/text.h"

#include <inttypes.h>

enum { EXAMPLE_COUNT = 3, EXAMPLE_LENGTH = 60 };

#define HOUR (3600 * NS_PER_SECOND)
#define DAY (24 * HOUR)
/* In the year 2096. The sum of a time and a duration below it cannot overflow. */
#define TIME_LIMIT (4000000000 * NS_PER_SECOND)

void strace_reader_deinit(struct strace_reader *reader)
{
    buffer_deinit(&reader->text);
    buffer_deinit(&reader->joined);
    buffer_deinit(&reader->tail);
    buffer_deinit(&reader->frames);
    buffer_deinit(&reader->scratch);
}

/* Makes reader->next the line that has not been used yet. */
static struct error *peek(struct strace_reader *reader)
{
    if (reader->has_next)
        return NULL;
    TRY(lines_next(reader->lines, &reader->next));
    reader->has_next = true;
    struct line *next = &reader->next;
    reader->next_size = next->length + 1;
    if (next->text)
        next->length = strace_clean_text(next->text, next->length);
    return NULL;
}

static const char *take(struct strace_reader *reader, struct buffer *copy)
{
    reader->has_next = false;
    copy->length = 0;
    buffer_append(copy, reader->next.text, reader->next.length);
    return buffer_string(copy);
}

static void count_skipped_line(struct strace_reader *reader, const char *text, uint64_t number)
{
    struct strace_skipped_lines *skipped_lines = reader->skipped_lines;
    if (!*text || strace_is_commentary(text) || line_is_shell_prompt(text) ||
        skipped_lines->count++ >= EXAMPLE_COUNT)
        return;
    buffer_printf(&skipped_lines->examples, "%s%s:%" PRIu64 ": \"%.*s%s\"",
                  skipped_lines->count > 1 ? ", " : "", lines_name(reader->lines), number,
                  EXAMPLE_LENGTH, text,
                  strnlen(text, EXAMPLE_LENGTH + 1) > EXAMPLE_LENGTH ? "..." : "");
}

/* "f(x) = 5" is the program's; the rest of a call closes a bracket that it did not open. */
static bool closes_own_bracket(struct text_span arguments)
{
    const char *open = memrchr(arguments.start, '(', arguments.length);
    return open && !memchr(arguments.start, '"', arguments.length) &&
           !memchr(open, ')', (size_t)(arguments.start + arguments.length - open));
}

/* How an open call was interrupted. */
struct interruption {
    bool by_echo;
    uint64_t size, unseen; /* of the echo */
};

static bool is_rest_of_call(const struct interruption *by, size_t size, struct strace_line *rest)
{
    if (!strace_parse_ending(rest))
        return false;
    if (rest->ending == STRACE_SUSPENDED || !rest->arguments.length)
        return true;
    if (by->by_echo && by->size)
        return by->unseen <= rest->arguments.length ||
               ((uint64_t)rest->value == by->size && by->unseen < 2 * size);
    return !closes_own_bracket(rest->arguments);
}

static bool next_starts_line(const struct strace_reader *reader, bool starts_with_output)
{
    struct strace_line line;
    const char *text = reader->next.text;
    if (!strace_locate_line(&reader->style, text, text + reader->next.length, &line))
        return false;
    return strace_has_prefix(&line) || line.kind != STRACE_CALL ||
           (!starts_with_output && line.name.start == text && strace_parse_ending(&line));
}

/* Reads on to the end of an open call. It stays open if another line of strace comes first. */
static struct error *join_rest(struct strace_reader *reader, struct interruption by,
                               struct strace_line *line)
{
    for (;;) {
        TRY(peek(reader));
        size_t length = reader->next.length, size = reader->next_size;
        if (!reader->next.text || (by.unseen < size && next_starts_line(reader, by.unseen > 0)))
            return NULL;
        const char *text = take(reader, &reader->tail);
        struct strace_line rest = *line;
        rest.arguments = (struct text_span){text, length};
        if (is_rest_of_call(&by, size, &rest)) {
            reader->joined.length = 0;
            buffer_append(&reader->joined, line->arguments.start, line->arguments.length);
            buffer_append(&reader->joined, text, by.by_echo ? 0 : rest.arguments.length);
            *line = rest;
            line->arguments =
                (struct text_span){buffer_string(&reader->joined), reader->joined.length};
            return NULL;
        }
        by.unseen -= by.unseen > size ? size : by.unseen;
        count_skipped_line(reader, text, lines_number(reader->lines));
    }
}

static struct error *read_ending(struct strace_reader *reader, struct strace_line *line)
{
    const char *start = line->arguments.start, *end = start + line->arguments.length;
    struct strace_echo echo = {0};
    struct interruption by = {.by_echo = strace_find_echo(line, &reader->scratch, &echo)};
    bool ended = !echo.runs_on && strace_parse_ending(line);
    if (by.by_echo && echo.start < start + line->arguments.length)
        line->arguments = span_between(start, echo.start);
    if (ended)
        return NULL;
    struct strace_line message;
    const char *message_start = strace_parse_attachment(start, end, &message);
    if (by.by_echo) {
        uint64_t seen = reader->next_size - (size_t)(echo.start - reader->text.data);
        by.size = echo.size;
        by.unseen = echo.size > seen ? echo.size - seen : 0;
    } else if (message_start || (message_start = strstr(start, "strace: "))) {
        line->arguments = span_between(start, message_start);
    }
    strace_trim_blocked_call(line);
    return join_rest(reader, by, line);
}

static struct error *read_frames(struct strace_reader *reader, struct strace_line *line)
{
    reader->frames.length = 0;
    for (;;) {
        TRY(peek(reader));
        const struct line *next = &reader->next;
        if (!next->text || (next->length && !text_starts_with(next->text, " > ")))
            break;
        if (next->length && reader->frames.length < LINE_LENGTH_LIMIT) {
            buffer_append(&reader->frames, next->text + 3, next->length - 3);
            buffer_append_char(&reader->frames, '\n');
        }
        reader->has_next = false;
    }
    line->frames = (struct text_span){reader->frames.data, reader->frames.length};
    return NULL;
}

/* A step back of an hour or so is a change of the clock; a longer one is midnight. */
static int64_t place_time_of_day(int64_t previous, int64_t time_of_day)
{
    int64_t time = previous - previous % DAY + time_of_day;
    if (time < previous - 2 * HOUR)
        return time + DAY;
    return time >= DAY && time - DAY > previous - 60 * NS_PER_SECOND ? time - DAY : time;
}

static void place_in_time(struct strace_reader *reader, struct strace_line *line)
{
    int64_t time = line->prefix.time < TIME_LIMIT ? line->prefix.time : TIME_LIMIT;
    if (line->prefix.clock == STRACE_TIME_OF_DAY)
        time = place_time_of_day(reader->time, time);
    else if (line->prefix.clock == STRACE_TIME_DELTA)
        time += reader->time;
    else if (line->prefix.clock == STRACE_NO_CLOCK)
        time = reader->time + (reader->style.clock == STRACE_NO_CLOCK ? NS_PER_US : 0);
    reader->time = line->prefix.time = time < TIME_LIMIT ? time : TIME_LIMIT;
    line->duration = line->duration < TIME_LIMIT ? line->duration : TIME_LIMIT;
}

/* Sets *found to whether the next line is strace's. */
static struct error *read_line(struct strace_reader *reader, struct strace_line *line, bool *found)
{
    uint64_t number = lines_number(reader->lines);
    const char *text = take(reader, &reader->text), *end = text + reader->text.length;
    *found = strace_locate_line(&reader->style, text, end, line);
    if (!*found && strace_parse_attachment(text, end, line)) {
        line->prefix.time = reader->time;
        *found = true;
        return NULL;
    }
    if (*found && (line->kind == STRACE_CALL || line->kind == STRACE_RESUMED)) {
        TRY(read_ending(reader, line));
        if (line->ending == STRACE_OPEN) {
            line->ending = STRACE_SUSPENDED;
            *found = strace_has_prefix(line) || !reader->next.text;
        }
    }
    if (!*found) {
        count_skipped_line(reader, text, number);
        return NULL;
    }
    strace_style_learn(&reader->style, &line->prefix);
    place_in_time(reader, line);
    return read_frames(reader, line);
}

struct error *strace_reader_next(struct strace_reader *reader, struct strace_line *line,
                                 bool *found)
{
    lines_tolerate_nul(reader->lines);
    for (*found = false; !*found;) {
        TRY(peek(reader));
        if (!reader->next.text)
            break;
        TRY(read_line(reader, line, found));
    }
    return NULL;
}
