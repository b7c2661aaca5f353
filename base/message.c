#include "base/message.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#include <stdatomic.h>

#define ERASE_LINE "\r\033[K"
/* A status line that wrapped could not be overwritten. */
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static enum verbosity current_verbosity = VERBOSITY_NORMAL;
static atomic_bool status_shown;
static _Atomic int64_t next_status_time;

void message_set_verbosity(enum verbosity verbosity)
{
    current_verbosity = verbosity;
}

VPRINTF_LIKE(3)
static void print(const char *label, const char *ending, const char *format, va_list arguments)
{
    CLEANUP_FREE char *raw = mem_vformat(format, arguments);
    CLEANUP_FREE char *safe = text_printable(raw);
    fprintf(stderr, "%s%s: %s%s%s", atomic_exchange(&status_shown, false) ? ERASE_LINE : "",
            program_invocation_short_name, label, safe, ending);
}

#define PRINT_ARGUMENTS(label, ending, format)   \
    do {                                         \
        va_list arguments;                       \
        va_start(arguments, format);             \
        print(label, ending, format, arguments); \
        va_end(arguments);                       \
    } while (0)

void message_error(const char *format, ...)
{
    PRINT_ARGUMENTS("", "\n", format);
}

void message_warning(const char *format, ...)
{
    PRINT_ARGUMENTS("warning: ", "\n", format);
}

void message_info(const char *format, ...)
{
    if (current_verbosity >= VERBOSITY_NORMAL)
        PRINT_ARGUMENTS("", "\n", format);
}

void message_verbose(const char *format, ...)
{
    if (current_verbosity >= VERBOSITY_VERBOSE)
        PRINT_ARGUMENTS("", "\n", format);
}

void message_status(const char *format, ...)
{
    int64_t now = clock_monotonic();
    if (current_verbosity == VERBOSITY_QUIET || now < next_status_time)
        return;
    next_status_time = now + 100 * NS_PER_MS;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!isatty(STDERR_FILENO) || (foreground > 0 && foreground != getpgrp()))
        return;
    PRINT_ARGUMENTS(WRAP_OFF, WRAP_ON, format);
    status_shown = true;
}

void message_status_clear(void)
{
    if (atomic_exchange(&status_shown, false))
        fputs(ERASE_LINE, stderr);
}

bool message_is_verbose(void)
{
    return current_verbosity == VERBOSITY_VERBOSE;
}
