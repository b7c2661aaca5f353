/* A function that can fail returns a struct error *, NULL on success. Only main prints it. */
#pragma once

#include "base/cleanup.h"
#include "base/memory.h"

#define MUST_CHECK __attribute__((warn_unused_result))

enum { EXIT_USAGE = 2 };

struct error {
    char *message;
    int errno_value; /* 0 when no system call failed */
    int exit_status;
};

NEVER_NULL PRINTF_LIKE(1) struct error *error_create(const char *format, ...);
/* The message ends in ": " and strerror(errno_value). */
NEVER_NULL PRINTF_LIKE(2) struct error *error_from_errno(int errno_value, const char *format, ...);
/* A mistake on the command line: exit status 2. */
NEVER_NULL PRINTF_LIKE(1) struct error *error_usage(const char *format, ...);
/* Puts "context: " before the message. NULL stays NULL. */
MUST_CHECK PRINTF_LIKE(2) struct error *error_context(struct error *error, const char *format, ...);
/* Accepts NULL. */
void error_destroy(struct error *error);
DEFINE_DESTROY(error)

/* For main: prints and destroys the error, and returns the exit status (0 for NULL). */
int error_report(struct error *error);

/* Returns from the calling function if the expression gives an error. */
#define TRY(expression)                          \
    do {                                         \
        struct error *try_error_ = (expression); \
        if (try_error_)                          \
            return try_error_;                   \
    } while (0)
