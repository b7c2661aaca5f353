#include "report/view/listing.h"

#include "base/text.h"
#include "report/view/view.h"

#include <inttypes.h>

static enum style heat_style(uint64_t hits, uint64_t hottest)
{
    double heat = share_of(hits, hottest);
    return heat >= 0.5 ? STYLE_RED : heat >= 0.1 ? STYLE_YELLOW : STYLE_GREEN;
}

void listing_print_line(const struct hit_listing *listing, uint64_t hits, const char *text)
{
    const struct view_context colors = {.color = listing->color};
    if (hits)
        fprintf(listing->out, "%s%07" PRIu64 " %s%s\n",
                view_style(&colors, heat_style(hits, listing->hottest)), hits, text,
                view_style(&colors, STYLE_PLAIN));
    else
        fprintf(listing->out, "%8s%s\n", "", text);
}

bool source_region_next(struct source_region *region, const struct file_hits *file, int64_t context,
                        size_t line_count)
{
    const struct line_hit *lines = file->lines.items;
    uint64_t reach = context < 0 || (uint64_t)context > line_count ? line_count : (uint64_t)context;
    size_t hit = region->end_hit;
    if (hit == file->lines.count || lines[hit].line > line_count)
        return false;
    region->first_hit = hit;
    region->first = lines[hit].line > reach ? lines[hit].line - reach : 1;
    do
        region->last = lines[hit++].line + reach;
    while (hit < file->lines.count && lines[hit].line <= line_count &&
           lines[hit].line <= region->last + reach + 1);
    region->end_hit = hit;
    if (region->last > line_count)
        region->last = line_count;
    return true;
}

static void print_region_heading(FILE *out, const struct file_hits *file,
                                 const struct source_region *region)
{
    fprintf(out, "@@ hits on line%s", plural(region->end_hit - region->first_hit));
    for (size_t hit = region->first_hit; hit < region->end_hit; hit++)
        fprintf(out, "%s %" PRIu32, hit > region->first_hit ? "," : "",
                file->lines.items[hit].line);
    fprintf(out, " (lines %" PRIu64 "-%" PRIu64 ") @@\n", region->first, region->last);
}

void listing_print_source(const struct hit_listing *listing, const struct view_context *context,
                          const struct file_hits *file, const struct source_text *text)
{
    int64_t context_lines = context->settings->context_lines;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    const struct line_hit *hit = file->lines.items, *end = hit + file->lines.count;
    for (struct source_region region = {0};
         source_region_next(&region, file, context_lines, text->lines.count);) {
        if (context_lines >= 0)
            print_region_heading(listing->out, file, &region);
        for (uint64_t number = region.first; number <= region.last; number++) {
            line.length = 0;
            source_text_append_line(text, number, &line);
            uint64_t hits = hit < end && hit->line == number ? hit++->hits : 0;
            listing_print_line(listing, hits, buffer_string(&line));
        }
    }
    for (; hit < end; hit++) {
        line.length = 0;
        buffer_printf(&line, "line %" PRIu32 "%s in ", hit->line,
                      text->problem ? "" : " (past the end of the file)");
        text_append_printable(&line, context->profile->functions.items[hit->function].name);
        listing_print_line(listing, hit->hits, buffer_string(&line));
    }
}

void listing_print_module(FILE *out, const struct profile_module *module)
{
    print_text(out, module->name);
    if (*module->build_id)
        fprintf(out, " (build-id %s)", module->build_id);
}
