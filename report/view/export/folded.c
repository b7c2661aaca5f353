/* A line for each path, outermost first, as flamegraph.pl reads it. With --diff the base's count,
 * scaled to the same total, comes before the profile's. */
#include "base/text.h"
#include "report/analysis/call_tree.h"
#include "report/view/view.h"

#include <inttypes.h>

static void append_name(struct buffer *line, const char *name)
{
    size_t start = line->length;
    text_append_printable(line, name);
    for (size_t i = start; i < line->length; i++) {
        if (line->data[i] == ';')
            line->data[i] = ':';
    }
}

/* Rounds the running sum and not each count, so that the column adds up to the profile's total. */
static uint64_t scaled_sum(const struct view_context *context, uint64_t base_sum)
{
    unsigned __int128 product = (unsigned __int128)base_sum * context->profile->count;
    return (uint64_t)((product + context->base->count / 2) / context->base->count);
}

static struct error *render(struct view_context *context)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    if (context->settings->thread_names)
        call_tree_init_by_thread(&tree, context->profile, context->base);
    else
        call_tree_init(&tree, context->profile, context->base);
    CLEANUP(buffer_deinit) struct buffer line = {0};
    CLEANUP_ARRAY ARRAY(size_t) length_at_depth = {0};
    uint64_t base_sum = 0;
    for (uint32_t i = 0; (i = call_tree_next(&tree, i, false)) != PROFILE_NONE;) {
        const struct call_node *node = &tree.nodes.items[i];
        ARRAY_EXTEND_TO(&length_at_depth, (size_t)node->depth + 1);
        line.length = length_at_depth.items[node->depth - 1];
        if (node->depth > 1)
            buffer_append_char(&line, ';');
        append_name(&line, node->name);
        length_at_depth.items[node->depth] = line.length;
        if (!node->self && !node->base_self)
            continue;
        fwrite(line.data, 1, line.length, context->out);
        if (context->base) {
            uint64_t before = scaled_sum(context, base_sum);
            base_sum += node->base_self;
            fprintf(context->out, " %" PRIu64, scaled_sum(context, base_sum) - before);
        }
        fprintf(context->out, " %" PRIu64 "\n", node->self);
    }
    return NULL;
}

const struct view folded_view = {
    .name = "folded",
    .help = "a line for each stack, for other tools",
    .suffixes = {".folded", ".collapsed"},
    .flags = VIEW_DIFF | VIEW_NEEDS_SAMPLES,
    .render = render,
};
