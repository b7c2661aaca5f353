/* The ending of a call is read from the right, because the program's own output, with any quotes
 * and brackets in it, may lie among the arguments. */
#include "base/number.h"
#include "base/text.h"
#include "report/import/strace/line.h"

#include <ctype.h>

/* A path in a result may hold ") = " too, so several places are tried. */
enum { RESULT_ATTEMPTS = 16 };

static bool cut_suffix(struct text_span *span, const char *suffix)
{
    size_t length = strlen(suffix);
    if (span->length < length || memcmp(span->start + span->length - length, suffix, length) != 0)
        return false;
    span->length -= length;
    return true;
}

static bool cut_suspension(struct text_span *span)
{
    struct text_span rest = *span;
    if (!cut_suffix(&rest, " ...>"))
        return false;
    while (rest.length && isdigit((unsigned char)rest.start[rest.length - 1]))
        rest.length--;
    if (!cut_suffix(&rest, "<unfinished") && !cut_suffix(&rest, "<detached") &&
        !cut_suffix(&rest, "<pid changed to "))
        return false;
    cut_suffix(&rest, " ");
    *span = rest;
    return true;
}

/* Takes " <0.000019>" off the result, with any remark that someone has typed after it. */
static int64_t cut_duration(struct text_span *result)
{
    if (cut_suffix(result, " <unavailable>"))
        return -1;
    const char *end = result->start + result->length;
    for (const char *open = end;
         (open = memrchr(result->start, '<', (size_t)(open - result->start)));) {
        const char *cursor = open + 1;
        int64_t duration;
        if (open > result->start && open[-1] == ' ' && scan_seconds(&cursor, &duration) &&
            *cursor == '>') {
            *result = span_between(result->start, open - 1);
            return duration;
        }
    }
    return -1;
}

static bool scan_value(const char **cursor, int64_t *value)
{
    uint64_t bits = 0;
    if (**cursor == '-')
        return scan_signed(cursor, value);
    if (text_starts_with(*cursor, "0x")) {
        if (!scan_hex(cursor, &bits))
            return false;
    } else if (**cursor == '0') {
        for (; **cursor >= '0' && **cursor <= '7'; ++*cursor)
            bits = bits << 3 | (uint64_t)(**cursor - '0');
    } else if (!scan_unsigned(cursor, &bits)) {
        return false;
    }
    *value = (int64_t)bits;
    return true;
}

static struct text_span error_name(const char *text, const char *end)
{
    if (end - text < 3 || text[0] != ' ' || text[1] != 'E')
        return (struct text_span){0};
    const char *after = ++text;
    while (after < end &&
           (isupper((unsigned char)*after) || isdigit((unsigned char)*after) || *after == '_'))
        after++;
    return after == end || *after == ' ' ? span_between(text, after) : (struct text_span){0};
}

static bool parse_result(struct text_span result, struct strace_line *line)
{
    int64_t duration = cut_duration(&result);
    const char *start = result.start, *end = start + result.length, *rest = start;
    int64_t value = 0;
    if (*rest == '?')
        rest++;
    else if (!scan_value(&rest, &value))
        return false;
    if (rest > end || (rest < end && *rest != ' ' && *rest != '<'))
        return false;
    /* strace escapes both signs in paths, so a lone ">" means that we are inside one. */
    const char *close = memchr(rest, '>', (size_t)(end - rest));
    if (close && !memchr(rest, '<', (size_t)(close - rest)))
        return false;
    line->error = error_name(rest, end);
    if (!line->error.length && value == -1 && text_starts_with(rest, " (errno "))
        line->error = (struct text_span){"E?", 2};
    line->value = line->error.length ? -1 : value;
    line->result = result;
    line->duration = duration;
    line->ending = *start == '?' && !line->error.length ? STRACE_NEVER_RETURNED : STRACE_RETURNED;
    return true;
}

/* The bracket of ")   = ", given its equals sign. */
static const char *closing_bracket(const char *start, const char *equals)
{
    const char *before = equals;
    while (before > start && (before[-1] == ' ' || before[-1] == '\t'))
        before--;
    return before < equals && before > start && before[-1] == ')' && equals[1] == ' ' ? before - 1
                                                                                      : NULL;
}

bool strace_parse_ending(struct strace_line *line)
{
    if (!line->arguments.length) /* as in the line of an exit, which has no such text at all */
        return false;
    if (cut_suspension(&line->arguments)) {
        line->ending = STRACE_SUSPENDED;
        return true;
    }
    struct text_span text = line->arguments;
    const char *end = text.start + text.length, *equals = end;
    for (int attempts = 0; attempts < RESULT_ATTEMPTS;) {
        equals = memrchr(text.start, '=', (size_t)(equals - text.start));
        if (!equals)
            break;
        const char *bracket = closing_bracket(text.start, equals);
        if (!bracket || equals + 2 >= end)
            continue;
        if (parse_result(span_between(equals + 2, end), line)) {
            line->arguments = span_between(text.start, bracket);
            cut_suspension(&line->arguments);
            return true;
        }
        attempts++;
    }
    return false;
}
