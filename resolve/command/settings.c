#include "resolve/command/settings.h"

#include "base/options.h"

#include <sys/stat.h>

enum {
    OPTION_EXE,
    OPTION_SECTION,
    OPTION_PID,
    OPTION_CALL_SITE,
    OPTION_FIND_BINARY,
    OPTION_ADDRESSES,
    OPTION_FUNCTIONS,
    OPTION_INLINES,
    OPTION_DEMANGLE,
    OPTION_PRETTY,
    OPTION_BASE_NAMES,
    OPTION_DEBUG_DIRECTORY,
    OPTION_SYSROOT,
    OPTION_STORE,
    OPTION_NO_DEBUGINFOD,
    OPTION_IGNORED,
};

static const struct option_spec specs[] = {
    {NULL, 0, NULL, "What the addresses are", 0},
    {"exe", 'e', "FILE", "addresses in this ELF file (a.out)", OPTION_EXE},
    {"section", 'j', "NAME", "offsets into this section of it", OPTION_SECTION},
    {"pid", 0, "PID", "addresses in this running process", OPTION_PID},
    {"call-site", 0, NULL, "return addresses: answer for the call before each", OPTION_CALL_SITE},
    {"find-binary", 0, NULL, "build-ids: print the path of the binary of each", OPTION_FIND_BINARY},
    {NULL, 0, NULL, "What to print", 0},
    {"addresses", 'a', NULL, "the address", OPTION_ADDRESSES},
    {"functions", 'f', NULL, "the function", OPTION_FUNCTIONS},
    {"inlines", 'i', NULL, "the callers of an inlined function too", OPTION_INLINES},
    /* Two rows, because in -Cf the f is no style. */
    {"demangle", 0, "[=STYLE]", "readable C++ and Rust names, unless STYLE is none",
     OPTION_DEMANGLE},
    {"demangle", 'C', NULL, "the same", OPTION_DEMANGLE},
    {"pretty-print", 'p', NULL, "one line for each frame", OPTION_PRETTY},
    {"basenames", 's', NULL, "file names without directories", OPTION_BASE_NAMES},
    {NULL, 0, NULL, "Where to look for debug files", 0},
    {"debug-dir", 0, "DIR", "here too (repeatable)", OPTION_DEBUG_DIRECTORY},
    {"sysroot", 0, "DIR", "in this copy of another machine's files", OPTION_SYSROOT},
    {"store", 0, "DIR", "in this build-id store (~/.cache/psample/store)", OPTION_STORE},
    {"no-debuginfod", 0, NULL, "not on the servers in DEBUGINFOD_URLS", OPTION_NO_DEBUGINFOD},
    {NULL, 0, NULL, "Other options", 0},
    {"target", 'b', "FORMAT", "ignored: files are always ELF", OPTION_IGNORED},
    {"recurse-limit", 'R', NULL, "ignored: demangling always has a limit", OPTION_IGNORED},
    {"no-recurse-limit", 'r', NULL, "ignored", OPTION_IGNORED},
};

static struct error *check_directory(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(errno, "%s", path);
    return S_ISDIR(status.st_mode) ? NULL : error_from_errno(ENOTDIR, "%s", path);
}

static struct error *apply_style(struct answer_style *style, int id, const char *argument)
{
    static const char *const styles[] = {"none", "auto", "gnu-v3", "rust"};
    size_t choice = 1;
    if (id == OPTION_DEMANGLE && argument)
        TRY(option_choice(argument, styles, COUNT_OF(styles), &choice));
    if (id == OPTION_DEMANGLE)
        style->demangle = choice > 0;
    style->addresses |= id == OPTION_ADDRESSES;
    style->functions |= id == OPTION_FUNCTIONS;
    style->inlines |= id == OPTION_INLINES;
    style->pretty |= id == OPTION_PRETTY;
    style->base_names |= id == OPTION_BASE_NAMES;
    return NULL;
}

static struct error *apply(void *context, int id, const char *argument)
{
    struct resolve_settings *settings = context;
    int64_t pid;
    switch (id) {
    case OPTION_EXE:
        settings->file = argument;
        return NULL;
    case OPTION_SECTION:
        settings->section = argument;
        return NULL;
    case OPTION_PID:
        TRY(option_integer(argument, 1, INT32_MAX, &pid));
        settings->pid = (pid_t)pid;
        return NULL;
    case OPTION_FIND_BINARY:
        settings->finds_binaries = true;
        return NULL;
    case OPTION_CALL_SITE:
        settings->call_site = true;
        return NULL;
    case OPTION_DEBUG_DIRECTORY:
        ARRAY_PUSH(&settings->debug_directories, argument);
        return access(argument, R_OK) == 0 ? NULL : error_from_errno(errno, "%s", argument);
    case OPTION_SYSROOT:
        settings->search.sysroot = argument;
        return check_directory(argument);
    case OPTION_STORE:
        settings->search.store = argument;
        return NULL;
    case OPTION_NO_DEBUGINFOD:
        settings->search.no_debuginfod = true;
        return NULL;
    default:
        return apply_style(&settings->style, id, argument);
    }
}

struct error *resolve_settings_parse(struct resolve_settings *settings, int argc, char **argv)
{
    static const struct command_line command_line = {
        .usage =
            "Usage: psample-resolve [options] -e FILE [ADDRESS...]\n"
            "       psample-resolve [options] --pid PID [ADDRESS...]\n"
            "Turns addresses into functions, files and lines, as addr2line does. An address is\n"
            "hexadecimal, or SYMBOL+OFFSET. With none, each line of stdin is one.\n",
        .specs = specs,
        .spec_count = COUNT_OF(specs),
        .apply = apply,
    };
    int first;
    TRY(options_parse(&command_line, argc, argv, settings, &first));
    if (settings->pid && (settings->file || settings->section))
        return error_usage("--pid cannot be used with -e or -j");
    if (settings->finds_binaries && (settings->pid || settings->file || first == argc))
        return error_usage("--find-binary takes build-ids, and neither -e nor --pid");
    settings->addresses = argv + first;
    settings->address_count = (size_t)(argc - first);
    settings->search.debug_directories = settings->debug_directories.items;
    settings->search.debug_directory_count = settings->debug_directories.count;
    settings->search.verbatim = true;
    settings->style.to_terminal = isatty(STDOUT_FILENO);
    return NULL;
}

void resolve_settings_deinit(struct resolve_settings *settings)
{
    ARRAY_DEINIT(&settings->debug_directories);
}
