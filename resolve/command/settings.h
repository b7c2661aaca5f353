/* The command line of psample-resolve. */
#pragma once

#include "resolve/command/answer.h"

#include <sys/types.h>

struct resolve_settings {
    const char *file, *section;
    pid_t pid;
    bool call_site, finds_binaries;
    struct answer_style style;
    struct resolver_settings search;
    ARRAY(const char *) debug_directories;
    char **addresses;
    size_t address_count;
};

MUST_CHECK struct error *resolve_settings_parse(struct resolve_settings *settings, int argc,
                                                char **argv);
void resolve_settings_deinit(struct resolve_settings *settings);
