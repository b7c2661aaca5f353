#include "base/error.h"

#include "base/message.h"

#include <string.h>

#define FORMAT_ARGUMENTS(format)                          \
    ({                                                    \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        char *formatted = mem_vformat(format, arguments); \
        va_end(arguments);                                \
        formatted;                                        \
    })

static struct error *wrap(char *message, int errno_value, int exit_status)
{
    struct error *error = mem_alloc(sizeof *error);
    error->message = message;
    error->errno_value = errno_value;
    error->exit_status = exit_status;
    return error;
}

struct error *error_create(const char *format, ...)
{
    return wrap(FORMAT_ARGUMENTS(format), 0, EXIT_FAILURE);
}

struct error *error_from_errno(int errno_value, const char *format, ...)
{
    CLEANUP_FREE char *what = FORMAT_ARGUMENTS(format);
    return wrap(mem_format("%s: %s", what, strerror(errno_value)), errno_value, EXIT_FAILURE);
}

struct error *error_usage(const char *format, ...)
{
    return wrap(FORMAT_ARGUMENTS(format), 0, EXIT_USAGE);
}

struct error *error_context(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    CLEANUP_FREE char *context = FORMAT_ARGUMENTS(format);
    CLEANUP_FREE char *cause = error->message;
    error->message = mem_format("%s: %s", context, cause);
    return error;
}

void error_destroy(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}

int error_report(struct error *error)
{
    if (!error)
        return EXIT_SUCCESS;
    int status = error->exit_status;
    message_error("%s", error->message);
    if (status == EXIT_USAGE)
        message_error("try '%s --help'", program_invocation_short_name);
    error_destroy(error);
    return status;
}
