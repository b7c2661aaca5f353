/* Lines of source or of instructions with their hits in front. */
#pragma once

#include "report/analysis/line_hits.h"
#include "report/view/source_text.h"

struct hit_listing {
    FILE *out;
    bool color;
    uint64_t hottest; /* the hits of the hottest line */
};

/* `text` is already safe for a terminal. */
void listing_print_line(const struct hit_listing *listing, uint64_t hits, const char *text);

/* The lines first to last, around the file's hit lines from first_hit up to end_hit. */
struct source_region {
    uint64_t first, last;
    size_t first_hit, end_hit;
};

/* Steps from a zeroed region through those that keep `context` lines around the hits, merged where
 * they touch; -1 keeps the whole file. Hit lines past `line_count` are in none. */
bool source_region_next(struct source_region *region, const struct file_hits *file, int64_t context,
                        size_t line_count);

/* The file, or its regions, and then each hit line for which there is no text. */
void listing_print_source(const struct hit_listing *listing, const struct view_context *context,
                          const struct file_hits *file, const struct source_text *text);

/* "bank (build-id 5fd2...)", made safe for a terminal. */
void listing_print_module(FILE *out, const struct profile_module *module);

static inline struct hit_options listing_options(const struct report_settings *settings)
{
    return (struct hit_options){settings->inclusive, settings->modules.items,
                                settings->modules.count};
}
