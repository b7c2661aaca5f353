/* Command lines, parsed from one table that also prints --help. Adds --help and --version. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct option_spec {
    const char *name;     /* NULL makes the row a heading in --help */
    char letter;          /* 0 for none */
    const char *argument; /* NULL for none; "[=LIST]" for an optional one */
    const char *help;
    int id;
};

struct command_line {
    const char *usage; /* printed above the options */
    const struct option_spec *specs;
    size_t spec_count;
    bool stop_at_operand; /* what follows the first operand is not ours */
    /* An error is reported as bad usage, with the option's name before it. */
    struct error *(*apply)(void *settings, int id, const char *argument);
    void (*print_more_help)(void); /* may be NULL */
};

/* The operands are argv[*first_operand] on. --help and --version print and exit. */
MUST_CHECK struct error *options_parse(const struct command_line *command_line, int argc,
                                       char **argv, void *settings, int *first_operand);

MUST_CHECK struct error *option_integer(const char *argument, int64_t minimum, int64_t maximum,
                                        int64_t *value);
/* A positive time: seconds, or a number followed by ms, s, m, h or d. */
MUST_CHECK struct error *option_duration(const char *argument, int64_t *nanoseconds);
/* Sets *index to the argument's place among the choices. */
MUST_CHECK struct error *option_choice(const char *argument, const char *const *choices,
                                       size_t choice_count, size_t *index);
