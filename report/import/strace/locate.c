#include "report/import/strace/locate.h"

#include "base/number.h"
#include "base/text.h"

#include <ctype.h>

enum {
    RESULT_COLUMN = 40, /* strace pads a call to here */
    PID_COLUMN_WIDTH = 6,
    PREFIX_LIMIT = 160,
    NAME_LIMIT = 32,
    ANCHOR_ATTEMPTS = 32,
    ECHO_COMPARED = 256,
};

void strace_style_learn(struct strace_style *style, const struct strace_prefix *prefix)
{
    style->known = true;
    style->pid_column |= prefix->pid_column;
    if (prefix->clock != STRACE_NO_CLOCK)
        style->clock = prefix->clock;
}

size_t strace_clean_text(char *text, size_t length)
{
    char *out = strpbrk(text, "\033\xc2");
    for (const char *in = out; in && *in; length = (size_t)(out - text)) {
        size_t code = text_starts_with(in, "\033[") ? 2 + strspn(in + 2, "0123456789;") : 0;
        if (code && (in[code] == 'm' || in[code] == 'K')) {
            in += code + 1;
        } else if (text_starts_with(in, "\xc2\xa0")) {
            in += 2;
            *out++ = ' ';
        } else {
            *out++ = *in++;
        }
    }
    size_t kept = length;
    while (kept && (text[kept - 1] == ' ' || text[kept - 1] == '\t'))
        kept--;
    /* The space after a comma belongs to a call that has blocked. */
    kept += kept && kept < length && text[kept - 1] == ',';
    text[kept] = '\0';
    return kept;
}

static bool is_call(const struct strace_line *line)
{
    return line->kind == STRACE_CALL || line->kind == STRACE_RESUMED;
}

static bool clock_fits(const struct strace_style *style, const struct strace_line *line)
{
    enum strace_clock clock = line->prefix.clock;
    if (!style->known || clock == style->clock)
        return true;
    if (style->clock == STRACE_NO_CLOCK)
        return clock != STRACE_TIME_DELTA;
    return clock == STRACE_NO_CLOCK && !is_call(line);
}

/* What follows "3, " or "3</path>, ". */
static const char *second_argument(const struct strace_line *line)
{
    const char *text = line->arguments.start;
    text += strspn(text, "-0123456789");
    if (*text == '<')
        return (text = strstr(text, ">, ")) ? text + 3 : NULL;
    return text_starts_with(text, ", ") ? text + 2 : NULL;
}

/* "open(path)" in a traceback: strace follows a call's closing bracket with its result. After a
 * descriptor and a comma the program's output may follow, so nothing can be told there. */
static bool is_quoted_code(const struct strace_line *line)
{
    if (line->kind != STRACE_CALL || strace_has_prefix(line) || second_argument(line))
        return false;
    const char *bracket = strpbrk(line->arguments.start, "()\"<");
    return bracket && *bracket == ')' && bracket[1 + strspn(bracket + 1, " \t")] != '=';
}

static bool line_at_start(const struct strace_style *style, const char *text, const char *end,
                          struct strace_line *line)
{
    const char *body = strace_parse_prefix(text, &line->prefix);
    if (!strace_parse_body(body, end, line) || !clock_fits(style, line) || is_quoted_code(line))
        return false;
    if (line->prefix.pid_column && style->known && !style->pid_column &&
        body - text < PID_COLUMN_WIDTH)
        return false;
    bool has_strace_marks = line->prefix.clock != STRACE_NO_CLOCK ||
                            (line->prefix.tid && line->prefix.pid_column == style->pid_column);
    return line->kind != STRACE_CALL || has_strace_marks || strace_is_known_call(line->name);
}

/* The start of a body that begins at `mark` or whose name ends there. */
static const char *body_at(const char *text, const char *mark)
{
    if (*mark != '(')
        return text_starts_with(mark, "<... ") || text_starts_with(mark, "--- ") ||
                       text_starts_with(mark, "+++ ")
                   ? mark
                   : NULL;
    const char *name = mark;
    while (name > text && mark - name < NAME_LIMIT &&
           (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
        name--;
    while (name < mark && !strace_is_known_call(span_between(name, mark)))
        name++;
    return name < mark ? name : NULL;
}

static bool find_prefix(const struct strace_style *style, const char *text, const char *body,
                        struct strace_prefix *prefix)
{
    for (const char *start = body - text > PREFIX_LIMIT ? body - PREFIX_LIMIT : text; start <= body;
         start++)
        if (strace_parse_prefix(start, prefix) == body && prefix->pid_column == style->pid_column &&
            (prefix->clock == style->clock || !style->known))
            return true;
    return false;
}

/* A call that is newer than our tables, in a log that has nothing before the names. */
static bool is_padded_call(const struct strace_style *style, const char *text, const char *end,
                           struct strace_line *line)
{
    const char *body = strace_parse_prefix(text, &line->prefix);
    if (!strace_parse_body(body, end, line) || !style->known || !clock_fits(style, line))
        return false;
    struct strace_line whole = *line;
    return strace_parse_ending(&whole) && whole.result.length &&
           whole.result.start - text > RESULT_COLUMN;
}

bool strace_locate_line(const struct strace_style *style, const char *text, const char *end,
                        struct strace_line *line)
{
    if (line_at_start(style, text, end, line))
        return true;
    int attempts = 0;
    for (const char *mark = text; (mark = strpbrk(mark, "(<-+")) && attempts < ANCHOR_ATTEMPTS;
         mark++) {
        const char *body = body_at(text, mark);
        attempts += body || *mark == '(';
        if (body && find_prefix(style, text, body, &line->prefix) &&
            strace_parse_body(body, end, line) && !is_quoted_code(line))
            return true;
    }
    return is_padded_call(style, text, end, line);
}

/* The digits that end the arguments of write or writev. Appends the start of the data. */
static const char *last_argument(const struct strace_line *line, struct buffer *data)
{
    bool vector = span_is(line->name, "writev");
    if (line->kind != STRACE_CALL || (!vector && !span_is(line->name, "write")))
        return NULL;
    const char *end = line->arguments.start + line->arguments.length, *text = second_argument(line);
    if (!text || !text_starts_with(text, vector ? "[{" : "\""))
        return NULL;
    do {
        if (!(text = strchr(text, '"')) ||
            !(text = strace_unquote(text, end, ECHO_COMPARED - data->length, data)))
            return NULL;
        text += strspn(text, ".");
        if (vector && !(text = strchr(text, '}')))
            return NULL;
    } while (vector && text_starts_with(text, "}, {"));
    if (vector && !(text = strchr(text, ']')))
        return NULL;
    text += vector;
    return text_starts_with(text, ", ") && isdigit((unsigned char)text[2]) ? text + 2 : NULL;
}

static uint64_t value_of_digits(const char *start, const char *end)
{
    uint64_t value = 0;
    while (start < end)
        value = value * 10 + (uint64_t)(*start++ - '0');
    return value;
}

bool strace_find_echo(const struct strace_line *line, struct buffer *scratch,
                      struct strace_echo *echo)
{
    scratch->length = 0;
    const char *digits = last_argument(line, scratch);
    if (!digits || !scratch->length)
        return false;
    char *data = buffer_string(scratch);
    const char *end = line->arguments.start + line->arguments.length;
    size_t line_length = strcspn(data, "\r\n");
    bool has_line_end = data[line_length] != '\0';
    data[line_length] = '\0';
    size_t first_line = strace_clean_text(data, line_length);
    bool vector = span_is(line->name, "writev");
    /* The output may start with digits itself, so each end of the number is tried. */
    for (const char *start = digits + 1; start - digits < 12 && isdigit((unsigned char)start[-1]);
         start++) {
        uint64_t size = vector ? 0 : value_of_digits(digits, start);
        if ((!vector && size < scratch->length) || strncmp(start, data, first_line) != 0 ||
            (!first_line && start != end))
            continue;
        bool ends_line = has_line_end && start + first_line == end;
        *echo = (struct strace_echo){start, size, ends_line};
        return true;
    }
    return false;
}

void strace_trim_blocked_call(struct strace_line *line)
{
    if (line->kind != STRACE_CALL ||
        (!span_is(line->name, "read") && !span_is(line->name, "wait4")))
        return;
    const char *rest = second_argument(line);
    if (rest && rest < line->arguments.start + line->arguments.length)
        line->arguments = span_between(line->arguments.start, rest);
}
