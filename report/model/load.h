/* Files of any known kind to a profile. */
#pragma once

#include "report/model/builder.h"

struct load_request {
    const struct report_settings *settings;
    char *const *paths;
    size_t path_count;
    struct builder_options builder;
    bool skips_damage; /* of several inputs, one that cannot be read goes to profile->unread */
    bool show_progress;
};

/* Fills a zeroed profile. Release it whatever the result. */
MUST_CHECK struct error *load_profile(const struct load_request *request, struct profile *profile);
