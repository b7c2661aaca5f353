#include "report/import/strace/line.h"

#include "base/array.h"
#include "base/number.h"
#include "base/text.h"
#include "format/syscalls.h"

#include <ctype.h>
#include <signal.h>
#include <sys/wait.h>

enum { NAME_LIMIT = 40, ATTACHMENT_LIMIT = 80, PID_LIMIT = 9999999 };

static bool skip(const char **cursor, const char *prefix)
{
    if (!text_starts_with(*cursor, prefix))
        return false;
    *cursor += strlen(prefix);
    return true;
}

static struct text_span scan_name(const char **cursor)
{
    const char *start = *cursor;
    while (isalnum((unsigned char)**cursor) || **cursor == '_' || **cursor == '?')
        ++*cursor;
    return span_between(start, *cursor);
}

static bool scan_thread(const char **cursor, int64_t *tid)
{
    return scan_signed(cursor, tid) && *tid > 0 && *tid <= PID_LIMIT;
}

static bool parse_signal(const char *text, const char *end, struct strace_line *line)
{
    line->kind = skip(&text, "stopped by ") ? STRACE_STOPPED : STRACE_SIGNAL;
    if (!text_starts_with(text, "SIG") || !text_ends_with(text, " ---"))
        return false;
    line->name = scan_name(&text);
    end -= strlen(" ---");
    line->arguments = span_between(text < end ? text + 1 : end, end);
    return true;
}

static int signal_named(struct text_span name)
{
    for (int number = 1; number < NSIG; number++)
        if (signal_name(number) && span_is(name, signal_name(number)))
            return number;
    return SIGKILL;
}

static bool parse_exit(const char *text, struct strace_line *line)
{
    line->kind = STRACE_EXIT;
    if (!text_ends_with(text, " +++"))
        return false;
    if (skip(&text, "exited with ") && scan_signed(&text, &line->value)) {
        line->value = W_EXITCODE(line->value & 0xff, 0);
        return true;
    }
    if (skip(&text, "killed by ")) {
        line->value = signal_named(scan_name(&text));
        line->value |= text_starts_with(text, " (core dumped)") ? WCOREFLAG : 0;
        return true;
    }
    line->kind = STRACE_SUPERSEDED;
    return skip(&text, "superseded by execve in pid ") && scan_thread(&text, &line->value);
}

bool strace_parse_body(const char *text, const char *end, struct strace_line *line)
{
    *line = (struct strace_line){.prefix = line->prefix, .duration = -1};
    if (*text == '-')
        return skip(&text, "--- ") && parse_signal(text, end, line);
    if (*text == '+')
        return skip(&text, "+++ ") && parse_exit(text, line);
    bool resumed = skip(&text, "<... ");
    line->kind = resumed ? STRACE_RESUMED : STRACE_CALL;
    if (isdigit((unsigned char)*text))
        return false;
    line->name = scan_name(&text);
    if (!line->name.length || line->name.length > NAME_LIMIT ||
        !skip(&text, resumed ? " resumed>" : "("))
        return false;
    line->arguments = span_between(text, end);
    return true;
}

const char *strace_parse_attachment(const char *text, const char *end, struct strace_line *line)
{
    const char *from = end - text > ATTACHMENT_LIMIT ? end - ATTACHMENT_LIMIT : text;
    const char *start = strstr(from, "Process "), *rest = start;
    *line = (struct strace_line){.duration = -1};
    if (!start || !skip(&rest, "Process ") || !scan_thread(&rest, &line->value))
        return NULL;
    if (skip(&rest, " attached"))
        line->kind = STRACE_ATTACHED;
    else if (skip(&rest, " detached"))
        line->kind = STRACE_DETACHED;
    else
        return NULL;
    if (text_starts_with(rest, " with ") && text_ends_with(rest, " threads"))
        line->name = span_between(rest, end);
    else if (*rest && !text_starts_with(rest, " - interrupt"))
        return NULL;
    static const char *const signatures[] = {
        "/usr/local/bin/strace: ", "/usr/bin/strace: ", "/bin/strace: ", "./strace: ", "strace: "};
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        size_t length = strlen(signatures[i]);
        if ((size_t)(start - text) >= length && text_starts_with(start - length, signatures[i])) {
            start -= length;
            break;
        }
    }
    return start - text >= 2 && text_starts_with(start - 2, "^C") ? start - 2 : start;
}

/* " 12.50    0.000010           5         2         1 read" */
static bool is_summary_row(const char *text)
{
    const char *name = text + strspn(text, " .0123456789");
    struct text_span word = {name, strlen(name)};
    return name - text > 20 && (span_is(word, "total") || strace_is_known_call(word));
}

bool strace_is_commentary(const char *text)
{
    static const char *const starts[] = {
        "strace: ", "/usr/bin/strace: ", "[ Process PID=",           " | ", " * ", " > ",
        "% time  ", "------ ---",        "System call usage summary"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts_with(text, starts[i]))
            return true;
    return is_summary_row(text);
}

bool strace_is_known_call(struct text_span name)
{
    char text[NAME_LIMIT + 1];
    if (name.length > NAME_LIMIT)
        return false;
    memcpy(text, name.start, name.length);
    text[name.length] = '\0';
    return syscall_number(MACHINE_X86_64, text) != NO_SYSCALL ||
           syscall_number(MACHINE_I386, text) != NO_SYSCALL || text_starts_with(text, "syscall_");
}

/* The cursor is after a backslash, and before the end. */
static char scan_escape(const char **cursor, const char *end)
{
    static const char letters[] = "fnrtv", meanings[] = "\f\n\r\t\v";
    char first = *(*cursor)++;
    const char *letter = strchr(letters, first);
    if (letter)
        return meanings[letter - letters];
    if (first != 'x' && (first < '0' || first > '7'))
        return first;
    int base = first == 'x' ? 16 : 8, value = first == 'x' ? 0 : first - '0';
    for (int i = 0; i < 2 && *cursor < end; i++, ++*cursor) {
        int digit = hex_digit_value(**cursor);
        if (digit < 0 || digit >= base)
            break;
        value = value * base + digit;
    }
    return (char)value;
}

void strace_unescape(struct text_span text, size_t limit, struct buffer *out)
{
    const char *cursor = text.start, *end = text.start + text.length;
    for (; cursor < end && limit; limit--) {
        char character = *cursor++;
        if (character == '\\' && cursor < end)
            character = scan_escape(&cursor, end);
        buffer_append_char(out, character);
    }
}

const char *strace_unquote(const char *text, const char *end, size_t limit, struct buffer *out)
{
    const char *close = text + 1;
    while (close < end && *close != '"')
        close += *close == '\\' && close + 1 < end ? 2 : 1;
    if (close >= end)
        return NULL;
    strace_unescape(span_between(text + 1, close), limit, out);
    return close + 1;
}
