#include "report/model/mixed_output.h"

#include "base/text.h"
#include "format/tagged_lines.h"
#include "report/model/limits.h"

#include <inttypes.h>

#define HEADER_START "#: header version="
#define HEX_DIGITS "0123456789abcdef"
#define MPIRUN_TAG_END "]<stdout>:"

enum { LONGEST_PREFIX = 320, OTHER_LINES_KEPT = 5, OTHER_LINE_WIDTH = 160 };
enum { TORN_KEPT = 64, TELLING_DIGITS = 8, MENDING_TRIES = 1 << 24 };

typedef ARRAY(struct tagged_line) tagged_lines;

/* The start of a line, and perhaps the end of another after it. */
struct torn_line {
    char digits[TAGGED_DIGITS];
    size_t length;
};

struct sorter {
    struct mixed_output *mixed;
    const char *name;
    struct interner prefixes; /* by the index of their recordings */
    ARRAY(size_t) prefix_lengths;
    struct interner ids;
    ARRAY(tagged_lines) tagged; /* by ids */
    ARRAY(struct torn_line) torn;
    size_t tries;
};

static void sorter_deinit(struct sorter *sorter)
{
    ARRAY_FOR_EACH(lines, &sorter->tagged)
        ARRAY_DEINIT(lines);
    ARRAY_DEINIT(&sorter->tagged);
    ARRAY_DEINIT(&sorter->torn);
    ARRAY_DEINIT(&sorter->prefix_lengths);
    interner_deinit(&sorter->prefixes);
    interner_deinit(&sorter->ids);
}

void mixed_output_deinit(struct mixed_output *mixed)
{
    ARRAY_FOR_EACH(recording, &mixed->recordings) {
        free(recording->name);
        buffer_deinit(&recording->bytes);
    }
    ARRAY_FOR_EACH(line, &mixed->other_lines)
        free(*line);
    ARRAY_DEINIT(&mixed->recordings);
    ARRAY_DEINIT(&mixed->other_lines);
}

static const char *find_mark(const char *line, const char *mark)
{
    return memmem(line, strnlen(line, LONGEST_PREFIX + strlen(mark)), mark, strlen(mark));
}

/* A log of psample's own writes has both marks too, but behind a quote. */
bool mixed_output_recognises(const char *head)
{
    for (const char *line = head; *line; line += strspn(line, "\n")) {
        size_t unquoted = strcspn(line, "\"\n");
        const char *header = find_mark(line, HEADER_START), *label = find_mark(line, TAGGED_LABEL);
        if ((header && header != line && header < line + unquoted) ||
            (label && label < line + unquoted && strspn(label + strlen(TAGGED_LABEL), HEX_DIGITS)))
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

static bool take_tagged(struct sorter *sorter, const char *digits)
{
    struct tagged_line line;
    if (!tagged_line_parse(digits, &line))
        return false;
    uint32_t index = intern(&sorter->ids, &line.id, sizeof line.id, NULL);
    ARRAY_EXTEND_TO(&sorter->tagged, (size_t)index + 1);
    ARRAY_PUSH(&sorter->tagged.items[index], line);
    return true;
}

static void forget_torn(struct sorter *sorter, size_t index)
{
    struct torn_line *torn = &sorter->torn.items[index];
    memmove(torn, torn + 1, (--sorter->torn.count - index) * sizeof *torn);
}

/* The digits before a newline end some torn line, and its checksum tells which, and where. */
static bool mend(struct sorter *sorter, const char *text, const char *end)
{
    size_t available = 0;
    while (available < TAGGED_DIGITS && end - available > text &&
           strchr(HEX_DIGITS, *(end - available - 1)))
        available++;
    bool mended = false;
    for (size_t i = sorter->torn.count; available && i--;) {
        struct torn_line line = sorter->torn.items[i];
        for (size_t kept = line.length + 1;
             kept-- > TAGGED_DIGITS - available && sorter->tries++ < MENDING_TRIES;) {
            memcpy(line.digits + kept, end - (TAGGED_DIGITS - kept), TAGGED_DIGITS - kept);
            if (!take_tagged(sorter, line.digits))
                continue;
            /* A short start may be another line's too, and a short end may fit by chance. */
            if (kept >= TAGGED_IDENTITY_DIGITS)
                forget_torn(sorter, i);
            if (TAGGED_DIGITS - kept >= TELLING_DIGITS)
                return true;
            mended = true;
            break;
        }
    }
    return mended;
}

/* Returns whether the line has any part of a tagged one. */
static bool sort_tagged(struct sorter *sorter, const struct line *line)
{
    const char *end = line->text + line->length;
    bool any = false;
    for (const char *digits = line->text; (digits = strchr(digits, '~'));) {
        struct torn_line torn = {.length = strspn(++digits, HEX_DIGITS)};
        any |= torn.length > 0;
        if (torn.length >= TAGGED_DIGITS && take_tagged(sorter, digits)) {
            if (digits + TAGGED_DIGITS == end)
                return true;
            continue;
        }
        torn.length = torn.length < TAGGED_DIGITS ? torn.length : TAGGED_DIGITS - 1;
        memcpy(torn.digits, digits, torn.length);
        if (sorter->torn.count == TORN_KEPT)
            forget_torn(sorter, 0);
        ARRAY_PUSH(&sorter->torn, torn);
    }
    return mend(sorter, line->text, end) || any;
}

static void learn_prefix(struct sorter *sorter, const char *text)
{
    const char *header = find_mark(text, HEADER_START);
    size_t length = header ? (size_t)(header - text) : 0, known = 0;
    bool added = false;
    if (header)
        intern(&sorter->prefixes, text, length, &added);
    if (!added)
        return;
    while (known < sorter->prefix_lengths.count && sorter->prefix_lengths.items[known] != length)
        known++;
    if (known == sorter->prefix_lengths.count)
        ARRAY_PUSH(&sorter->prefix_lengths, length);
    while (length && strchr(": \t", text[length - 1]))
        length--;
    ARRAY_PUSH(
        &sorter->mixed->recordings,
        (struct mixed_recording){.name = mem_format("%s (%.*s)", sorter->name, (int)length, text)});
}

/* That of the longest known prefix, which *text is moved past. */
static struct buffer *find_recording(struct sorter *sorter, const char **text, size_t length)
{
    struct buffer *bytes = NULL;
    size_t longest = 0;
    ARRAY_FOR_EACH(each, &sorter->prefix_lengths) {
        uint32_t id = *each <= length && *each >= longest
                          ? intern_find(&sorter->prefixes, *text, *each)
                          : INTERN_NONE;
        if (id != INTERN_NONE) {
            bytes = &sorter->mixed->recordings.items[id].bytes;
            longest = *each;
        }
    }
    *text += longest;
    return bytes;
}

/* Where the first tag such as "[1,0]<stdout>:" starts; NULL for none. */
static char *find_mpirun_tag(char *text)
{
    char *tag = strstr(text, MPIRUN_TAG_END);
    return tag ? memrchr(text, '[', (size_t)(tag - text)) : NULL;
}

/* mpirun --tag-output goes on with another rank in the middle of a line, behind that one's tag. */
static bool sort_pieces(struct sorter *sorter, const struct line *line)
{
    bool all_known = true;
    for (char *piece = line->text, *next; piece; piece = next) {
        next = find_mpirun_tag(strstr(piece, MPIRUN_TAG_END) + 1);
        if (next)
            *next = '\0';
        const char *text = piece;
        learn_prefix(sorter, text);
        struct buffer *bytes = find_recording(sorter, &text, strlen(text));
        all_known &= bytes != NULL;
        if (bytes)
            buffer_printf(bytes, "%s%s", text, next || line->cut ? "" : "\n");
        if (next)
            *next = '[';
    }
    return all_known;
}

static bool sort_plain(struct sorter *sorter, const struct line *line)
{
    const char *text = line->text;
    if (!strstr(text, HEADER_START) && !sorter->prefixes.entries.count)
        return false;
    if (find_mpirun_tag(line->text) == text)
        return sort_pieces(sorter, line);
    if (!find_recording(sorter, &text, line->length) || text == line->text)
        learn_prefix(sorter, line->text);
    text = line->text;
    struct buffer *bytes = find_recording(sorter, &text, line->length);
    if (!bytes || !text[0] || !strchr("EMT#", text[0]) || text[1] != ':')
        return false;
    buffer_append_string(bytes, text);
    buffer_append_string(bytes, line->cut ? "" : "\n");
    return true;
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(((const struct tagged_line *)left)->number,
                   ((const struct tagged_line *)right)->number);
}

static void join_tagged(struct sorter *sorter, tagged_lines *lines)
{
    struct mixed_recording recording = {.name = mem_format("%s (recording %zu)", sorter->name,
                                                           sorter->mixed->recordings.count + 1)};
    uint32_t wanted = 0;
    ARRAY_SORT(lines, compare_numbers);
    ARRAY_FOR_EACH(line, lines) {
        if (line->number == wanted) {
            buffer_append(&recording.bytes, line->part, line->size);
            wanted++;
        }
    }
    ARRAY_DEINIT(lines);
    ARRAY_PUSH(&sorter->mixed->recordings, recording);
}

struct error *mixed_output_read(struct mixed_output *mixed, struct lines *lines)
{
    CLEANUP(sorter_deinit) struct sorter sorter = {.mixed = mixed, .name = lines_name(lines)};
    lines_tolerate_nul(lines);
    for (;;) {
        struct line line;
        TRY(lines_next(lines, &line));
        if (!line.text)
            break;
        if (sorter.tagged.count + mixed->recordings.count > THREAD_LIMIT)
            return lines_error(lines, "more than %d recordings", THREAD_LIMIT);
        if (!line.length || sort_plain(&sorter, &line) || sort_tagged(&sorter, &line))
            continue;
        if (mixed->other_count++ < OTHER_LINES_KEPT)
            ARRAY_PUSH(&mixed->other_lines,
                       mem_format("%s:%" PRIu64 ": %.*s", sorter.name, lines_number(lines),
                                  OTHER_LINE_WIDTH, line.text));
    }
    ARRAY_FOR_EACH(tagged, &sorter.tagged)
        join_tagged(&sorter, tagged);
    return NULL;
}
