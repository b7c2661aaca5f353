#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "report/import/strace/line.h"

#include <ctype.h>

enum { PID_DIGITS = 7, COMMAND_LIMIT = 80, UNIX_DIGITS_LEAST = 9, UNIX_DIGITS_MOST = 10 };

static const char *skip_spaces(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while (isdigit((unsigned char)text[count]))
        count++;
    return count;
}

/* "123" or "123<name>". */
static const char *parse_thread(const char *text, struct strace_prefix *prefix)
{
    uint64_t tid;
    if (count_digits(text) > PID_DIGITS || !scan_unsigned(&text, &tid) || tid == 0)
        return NULL;
    prefix->tid = (pid_t)tid;
    if (*text != '<')
        return text;
    const char *close = memchr(text, '>', strnlen(text, COMMAND_LIMIT));
    if (!close)
        return NULL;
    prefix->command = span_between(text + 1, close);
    return close + 1;
}

static const char *parse_pid(const char *text, struct strace_prefix *prefix)
{
    struct strace_prefix found = {.pid_column = !text_starts_with(text, "[pid ")};
    const char *rest = parse_thread(found.pid_column ? text : skip_spaces(text + 5), &found);
    if (!rest || (!found.pid_column && *rest++ != ']') || skip_spaces(rest) == rest)
        return text;
    *prefix = found;
    return skip_spaces(rest);
}

static bool scan_two_digits(const char **cursor, int64_t *value)
{
    const char *text = *cursor;
    if (count_digits(text) != 2 || text[2] != ':')
        return false;
    *value = (text[0] - '0') * 10 + (text[1] - '0');
    *cursor += 3;
    return true;
}

static const char *parse_time(const char *text, struct strace_prefix *prefix)
{
    const char *rest = text;
    int64_t hours = 0, minutes = 0, time;
    bool of_day = scan_two_digits(&rest, &hours);
    if (of_day && !scan_two_digits(&rest, &minutes))
        return text;
    size_t digits = count_digits(rest);
    bool fractional = rest[digits] == '.';
    if (digits > (of_day ? 2 : UNIX_DIGITS_MOST) || !scan_seconds(&rest, &time) ||
        skip_spaces(rest) == rest)
        return text;
    if (of_day)
        prefix->clock = STRACE_TIME_OF_DAY;
    else if (digits >= UNIX_DIGITS_LEAST)
        prefix->clock = STRACE_UNIX_TIME;
    else if (fractional)
        prefix->clock = STRACE_TIME_DELTA;
    else
        return text;
    prefix->fractional = fractional;
    prefix->time = time + (hours * 60 + minutes) * 60 * NS_PER_SECOND;
    return skip_spaces(rest);
}

static const char *skip_field(const char *text, const char *open, const char *inside, char close)
{
    if (!text_starts_with(text, open))
        return text;
    const char *rest = text + strlen(open);
    rest += strspn(rest, inside);
    return rest[0] == close && rest[1] == ' ' ? skip_spaces(rest + 1) : text;
}

const char *strace_parse_prefix(const char *text, struct strace_prefix *prefix)
{
    *prefix = (struct strace_prefix){0};
    text = parse_time(parse_pid(skip_spaces(text), prefix), prefix);
    if (*text != '(' && *text != '[')
        return text;
    text = skip_field(text, "(+", " .0123456789", ')');     /* -r beside -t */
    text = skip_field(text, "[", " 0123456789", ']');       /* -n */
    return skip_field(text, "[", "0123456789abcdef?", ']'); /* -i */
}
