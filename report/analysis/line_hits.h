/* Samples by source line. */
#pragma once

#include "report/model/profile.h"

struct hit_options {
    bool inclusive;             /* credit call sites too, each once in a sample */
    const char *const *modules; /* as for profile_module_is_chosen */
    size_t module_count;
};

struct line_hit {
    uint32_t line, function;
    uint64_t hits;
};

/* One source file of one module. */
struct file_hits {
    uint32_t module;
    const char *path;             /* from normal_source_path */
    const char *recorded_path;    /* as the debug information has it */
    uint64_t hits;                /* samples with any of its lines */
    ARRAY(struct line_hit) lines; /* by line */
};

struct module_hits {
    uint32_t module;
    uint64_t known, unknown_source; /* never inclusive */
};

/* known + unknown_source + unknown + other_modules is the profile's count. */
struct line_hits {
    ARRAY(struct file_hits) files;     /* hottest first */
    ARRAY(struct module_hits) modules; /* hottest first; with --inclusive some have no hits */
    uint64_t known, unknown_source;
    uint64_t unknown;       /* in no module */
    uint64_t other_modules; /* in modules that were not chosen */
    struct interner paths;
};

void line_hits_init(struct line_hits *hits, const struct profile *profile,
                    const struct hit_options *options);
void line_hits_deinit(struct line_hits *hits);

/* The samples of each of the profile's stacks, by index. The caller frees it. */
uint64_t *stack_counts(const struct profile *profile);
/* The depth of the frame that owns a sample: the innermost outside the kernel, which is the code
 * that entered it, or else 0. */
uint32_t hit_depth(const struct profile *profile, uint32_t stack);
/* By module index: whether the options choose it. The caller frees it. */
bool *chosen_modules(const struct profile *profile, const struct hit_options *options);
/* One spelling for b.h, ./b.h and a/../b.h. The caller frees it. */
char *normal_source_path(const char *path);
