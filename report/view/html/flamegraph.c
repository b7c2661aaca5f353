/* A flame graph as one SVG file. web/svg/ has its styles, and the script that zooms and searches.
 */
#include "base/hash.h"
#include "base/text.h"
#include "report/analysis/call_tree.h"
#include "report/text/caption.h"
#include "report/view/html/page.h"

#include <inttypes.h>

static const unsigned char styles[] = {
#include "web/svg.css.inc"
};
static const unsigned char script[] = {
#include "web/svg.js.inc"
};

enum { IMAGE_WIDTH = 1200, MARGIN = 12, ROW_HEIGHT = 18, HEADING_HEIGHT = 60, FOOTING_HEIGHT = 32 };
enum { NARROWEST_SHARE = 10000 }; /* a frame under this fraction of the width is left out */
enum { DIFF_SCALE = 1 << 29 };
static const double letter_width = 6.7;

struct color {
    double red, green, blue;
};

static const struct color warm = {251, 170, 104}, mixed = {238, 180, 210}, cool = {168, 200, 243};
static const struct color neutral = {222, 225, 231}, grown = {244, 104, 98},
                          shrunk = {96, 156, 240};

struct flame_graph {
    const struct view_context *context;
    const struct call_node *root;
    uint32_t depth;
    double largest_change;
};

static double share_now(const struct flame_graph *graph, const struct call_node *node)
{
    return share_of(node->total, graph->root->total);
}

static double share_before(const struct flame_graph *graph, const struct call_node *node)
{
    return share_of(node->base_total, graph->root->base_total);
}

/* In a comparison both profiles have half of the width, so code that has gone still shows. */
static uint64_t weight_of(const struct flame_graph *graph, const struct call_node *node)
{
    if (!graph->context->base)
        return node->total;
    return (uint64_t)(share_now(graph, node) * DIFF_SCALE) +
           (uint64_t)(share_before(graph, node) * DIFF_SCALE);
}

static bool is_drawn(const struct flame_graph *graph, const struct call_node *node)
{
    return weight_of(graph, node) > (weight_of(graph, graph->root) - 1) / NARROWEST_SHARE;
}

static struct color mix(struct color from, struct color to, double part)
{
    return (struct color){from.red + (to.red - from.red) * part,
                          from.green + (to.green - from.green) * part,
                          from.blue + (to.blue - from.blue) * part};
}

static struct color color_of(const struct flame_graph *graph, const struct call_node *node)
{
    if (node == graph->root)
        return neutral;
    if (graph->context->base) {
        double change = share_now(graph, node) - share_before(graph, node);
        double strength = __builtin_fabs(change) / graph->largest_change;
        return mix(neutral, change > 0 ? grown : shrunk, strength * (2 - strength));
    }
    double shade = (double)(hash_bytes(node->name, strlen(node->name)) % 100) / 400;
    double running = 2 * share_of(node->running, node->total);
    return mix(running < 1 ? mix(cool, mixed, running) : mix(mixed, warm, running - 1),
               (struct color){255, 255, 255}, shade);
}

/* At most `room` letters of any text. */
static void print_xml(FILE *out, const char *text, size_t room)
{
    CLEANUP_FREE char *printable = text_printable(text);
    size_t letters = 0;
    for (const char *at = printable; *at && room >= 3; letters++) {
        uint32_t letter = 0;
        size_t size = text_decode_utf8(at, &letter);
        if (letters + 1 == room && at[size]) {
            fputs("…", out);
            return;
        }
        if (letter == '<' || letter == '>' || letter == '&')
            fputs(letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : "&amp;", out);
        else if (letter == 0xfffe || letter == 0xffff) /* valid UTF-8, but not allowed in XML */
            fprintf(out, "\\u%04" PRIx32, letter);
        else
            fwrite_unlocked(at, 1, size, out);
        at += size;
    }
}

static void print_tooltip(const struct flame_graph *graph, const struct call_node *node)
{
    FILE *out = graph->context->out;
    fputs("<title>", out);
    print_xml(out, node->name, SIZE_MAX);
    fprintf(out, "&#10;%" PRIu64 " sample%s, %s", node->total, plural(node->total),
            format_percent(node->total, graph->root->total).text);
    if (graph->context->base)
        fprintf(out, "; was %s, %+.1f points",
                format_percent(node->base_total, graph->root->base_total).text,
                100 * (share_now(graph, node) - share_before(graph, node)));
    else if (page_has_states(graph->context->profile))
        fprintf(out, "; %s running", format_percent(node->running, node->total).text);
    fprintf(out, "%s</title>", node->inlined ? "; inlined" : "");
}

static void print_frame(const struct flame_graph *graph, const struct call_node *node,
                        uint64_t start)
{
    FILE *out = graph->context->out;
    uint64_t weight = weight_of(graph, node);
    double scale = (IMAGE_WIDTH - 2 * MARGIN) / (double)weight_of(graph, graph->root);
    double x = MARGIN + (double)start * scale, width = (double)weight * scale;
    uint32_t y = HEADING_HEIGHT + (graph->depth - node->depth) * ROW_HEIGHT;
    struct color color = color_of(graph, node);
    fprintf(out, "<g data-place=\"%" PRIu64 " %" PRIu64 " %" PRIu32 "\">", start, weight,
            node->depth);
    print_tooltip(graph, node);
    fprintf(out,
            "<rect x=\"%.2f\" y=\"%" PRIu32
            "\" width=\"%.2f\" height=\"%d\" fill=\"#%02x%02x%02x\"/>"
            "<text x=\"%.0f\" y=\"%" PRIu32 "\">",
            x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1, (unsigned)color.red,
            (unsigned)color.green, (unsigned)color.blue, x + 4, y + ROW_HEIGHT - 5);
    print_xml(out, node->name, width > 8 ? (size_t)((width - 8) / letter_width) : 0);
    fputs("</text></g>\n", out);
}

static void print_frames(const struct flame_graph *graph, const struct call_tree *tree)
{
    CLEANUP_FREE uint64_t *next_start = mem_zalloc(graph->depth + 2, sizeof *next_start);
    for (uint32_t index = 0; index != PROFILE_NONE;) {
        const struct call_node *node = &tree->nodes.items[index];
        bool drawn = is_drawn(graph, node);
        if (drawn)
            print_frame(graph, node, next_start[node->depth + 1] = next_start[node->depth]);
        next_start[node->depth] += weight_of(graph, node);
        index = call_tree_next(tree, index, !drawn);
    }
}

static void print_heading(const struct flame_graph *graph, uint32_t height)
{
    const struct profile *profile = graph->context->profile;
    FILE *out = graph->context->out;
    CLEANUP_FREE char *title = caption_title(profile);
    CLEANUP_FREE char *sampling = caption_sampling(profile);
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu32 "\""
            " viewBox=\"0 0 %d %" PRIu32 "\">\n<style><![CDATA[\n%s]]></style>\n"
            "<rect id=\"background\" width=\"100%%\" height=\"100%%\"/>\n"
            "<text id=\"title\" x=\"%d\" y=\"26\">",
            IMAGE_WIDTH, height, IMAGE_WIDTH, height, styles, MARGIN);
    print_xml(out, title, SIZE_MAX);
    fprintf(out, "</text>\n<text id=\"legend\" x=\"%d\" y=\"46\">%s sample%s%s", MARGIN,
            format_count(profile->count).text, plural(profile->count), *sampling ? " · " : "");
    print_xml(out, sampling, SIZE_MAX);
    if (graph->context->base)
        fputs(" · red has a larger share than in the base, blue a smaller", out);
    else if (page_has_states(profile))
        fputs(" · warm is running, cool is blocked", out);
    fputs("</text>\n", out);
    fprintf(out,
            "<text id=\"matched\" x=\"100%%\" dx=\"-%d\" y=\"52\" text-anchor=\"end\"/>\n"
            "<text id=\"details\" x=\"%d\" y=\"%" PRIu32 "\"/>\n",
            MARGIN, MARGIN, height - MARGIN);
}

static struct error *render_flamegraph(struct view_context *context)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, context->profile, context->base);
    /* Changes of a point or two are noise, and stay pale even if there is none larger. */
    struct flame_graph graph = {
        .context = context, .root = tree.nodes.items, .largest_change = 0.1};
    ARRAY_FOR_EACH(node, &tree.nodes) {
        double change = __builtin_fabs(share_now(&graph, node) - share_before(&graph, node));
        if (change > graph.largest_change)
            graph.largest_change = change;
        if (node->depth > graph.depth && is_drawn(&graph, node))
            graph.depth = node->depth;
    }
    print_heading(&graph, HEADING_HEIGHT + (graph.depth + 1) * ROW_HEIGHT + FOOTING_HEIGHT);
    fputs("<g id=\"frames\">\n", context->out);
    print_frames(&graph, &tree);
    fprintf(context->out, "</g>\n<script><![CDATA[\n\"use strict\";\n%s]]></script>\n</svg>\n",
            script);
    return NULL;
}

const struct view flamegraph_view = {
    .name = "flamegraph",
    .help = "an SVG flame graph with zoom and search",
    .suffixes = {".svg"},
    .flags = VIEW_NEEDS_SAMPLES | VIEW_DIFF,
    .render = render_flamegraph,
};
