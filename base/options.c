#include "base/options.h"

#include "base/array.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/number.h"
#include "base/version.h"

#include <getopt.h>
#include <inttypes.h>

/* getopt values above any letter; a row's value is FIRST_ROW plus its index. */
enum { HELP = 256, VERSION, FIRST_ROW };
enum { HELP_COLUMN = 28 };

static void print_row(const struct option_spec *spec)
{
    if (!spec->name) {
        printf("\n%s:\n", spec->help);
        return;
    }
    int width = spec->letter ? printf("  -%c, --%s", spec->letter, spec->name)
                             : printf("      --%s", spec->name);
    if (spec->argument)
        width += printf("%s%s", spec->argument[0] == '[' ? "" : " ", spec->argument);
    if (width >= HELP_COLUMN - 1) {
        putchar('\n');
        width = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
}

static void print_help(const struct command_line *command_line)
{
    fputs(command_line->usage, stdout);
    for (size_t i = 0; i < command_line->spec_count; i++)
        print_row(&command_line->specs[i]);
    print_row(&(struct option_spec){"help", 'h', NULL, "print this help", 0});
    print_row(&(struct option_spec){"version", 'V', NULL, "print the version", 0});
    if (command_line->print_more_help)
        command_line->print_more_help();
}

static const struct option_spec *find_spec(const struct command_line *command_line, int value)
{
    for (size_t i = 0; value && i < command_line->spec_count; i++) {
        if (command_line->specs[i].letter == value || FIRST_ROW + (int)i == value)
            return &command_line->specs[i];
    }
    return NULL;
}

static struct error *describe_mistake(const struct command_line *command_line, int value,
                                      const char *word)
{
    const struct option_spec *spec = find_spec(command_line, optopt);
    if (spec && value == ':')
        return error_usage("--%s needs a value (%s)", spec->name, spec->argument);
    if (spec)
        return error_usage("--%s takes no value", spec->name);
    if (optopt > 0 && optopt < HELP)
        return error_usage("unknown option '-%c'", optopt);
    return error_usage("unknown or ambiguous option '%s'", word);
}

static struct option *build_getopt_tables(const struct command_line *command_line,
                                          struct buffer *letters)
{
    struct option *longs = mem_zalloc(command_line->spec_count + 3, sizeof *longs);
    struct option *next = longs;
    *next++ = (struct option){"help", no_argument, NULL, HELP};
    *next++ = (struct option){"version", no_argument, NULL, VERSION};
    buffer_append_string(letters, command_line->stop_at_operand ? "+:hV" : ":hV");
    for (size_t i = 0; i < command_line->spec_count; i++) {
        const struct option_spec *spec = &command_line->specs[i];
        if (!spec->name)
            continue;
        int takes = !spec->argument            ? no_argument
                    : spec->argument[0] == '[' ? optional_argument
                                               : required_argument;
        *next++ = (struct option){spec->name, takes, NULL, FIRST_ROW + (int)i};
        if (spec->letter)
            buffer_printf(letters, "%c%s", spec->letter, takes == required_argument ? ":" : "");
    }
    return longs;
}

struct error *options_parse(const struct command_line *command_line, int argc, char **argv,
                            void *settings, int *first_operand)
{
    CLEANUP(buffer_deinit) struct buffer letters = {0};
    CLEANUP_FREE struct option *longs = build_getopt_tables(command_line, &letters);
    optind = 0;
    for (int value; (value = getopt_long(argc, argv, buffer_string(&letters), longs, NULL)) >= 0;) {
        if (value == HELP || value == 'h') {
            print_help(command_line);
            exit(EXIT_SUCCESS);
        }
        if (value == VERSION || value == 'V') {
            printf("%s %s\n", program_invocation_short_name, PSAMPLE_VERSION);
            exit(EXIT_SUCCESS);
        }
        const struct option_spec *spec = find_spec(command_line, value);
        if (!spec)
            return describe_mistake(command_line, value, argv[optind - 1]);
        struct error *error = command_line->apply(settings, spec->id, optarg);
        if (error) {
            error->exit_status = EXIT_USAGE;
            return error_context(error, "--%s", spec->name);
        }
    }
    *first_operand = optind;
    return NULL;
}

struct error *option_integer(const char *argument, int64_t minimum, int64_t maximum, int64_t *value)
{
    if (parse_integer(argument, minimum, maximum, value))
        return NULL;
    return error_usage("'%s' is not a whole number from %" PRId64 " to %" PRId64, argument, minimum,
                       maximum);
}

struct error *option_duration(const char *argument, int64_t *nanoseconds)
{
    static const struct {
        const char *suffix;
        int64_t multiplier, divisor;
    } units[] = {{"", 1, 1},   {"s", 1, 1},    {"ms", 1, 1000},
                 {"m", 60, 1}, {"h", 3600, 1}, {"d", 86400, 1}};
    /* Leaves room to add the duration to a clock reading. */
    const int64_t longest = NS_PER_SECOND * 86400 * 3650;

    const char *suffix = argument;
    int64_t number;
    if (scan_seconds(&suffix, &number)) {
        for (size_t i = 0; i < COUNT_OF(units); i++) {
            if (strcmp(suffix, units[i].suffix) != 0 || number > longest / units[i].multiplier)
                continue;
            *nanoseconds = number * units[i].multiplier / units[i].divisor;
            if (*nanoseconds > 0)
                return NULL;
        }
    }
    return error_usage("'%s' is not a positive time such as 30, 0.5, 200ms or 5m", argument);
}

struct error *option_choice(const char *argument, const char *const *choices, size_t choice_count,
                            size_t *index)
{
    CLEANUP(buffer_deinit) struct buffer known = {0};
    for (size_t i = 0; i < choice_count; i++) {
        if (strcmp(argument, choices[i]) == 0) {
            *index = i;
            return NULL;
        }
        buffer_printf(&known, "%s%s", i ? ", " : "", choices[i]);
    }
    return error_usage("'%s' is not one of %s", argument, buffer_string(&known));
}
