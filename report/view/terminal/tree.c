/* The call tree from the outermost frame down, the heaviest callee first. */
#include "report/analysis/call_tree.h"
#include "report/view/view.h"

enum { DEEPEST_INDENT = 100, SMALLEST_SHARE_INVERSE = 1000 };

static void print_start(const struct view_context *context, const struct call_node *node)
{
    uint64_t all = context->profile->count;
    fprintf(context->out, "%7s %7s %7s %10s  ", format_percent(node->total, all).text,
            node->self ? format_percent(node->self, all).text : "",
            node->running ? format_percent(node->running, all).text : "",
            format_count(node->total).text);
    if (node->depth <= DEEPEST_INDENT)
        fprintf(context->out, "%*s", 2 * (int)node->depth, "");
    else
        fprintf(context->out, "%*s[%u] ", 2 * DEEPEST_INDENT, "", node->depth);
}

static void print_node(const struct view_context *context, const struct call_node *node)
{
    FILE *out = context->out;
    print_start(context, node);
    fputs(
        view_style(context, node->self * 20 >= context->profile->count ? STYLE_BOLD : STYLE_PLAIN),
        out);
    print_text(out, node->name);
    fputs(view_style(context, STYLE_PLAIN), out);
    if (node->inlined)
        fprintf(out, "%s (inlined)", view_style(context, STYLE_DIM));
    if (node->syscall)
        fprintf(out, "%s [blocked in %s]", view_style(context, STYLE_CYAN), node->syscall);
    fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
}

/* Beside a thousand idle threads, what runs is small and still the point. */
static bool is_worth_a_line(const struct call_node *node, const struct call_node *root)
{
    return node->total * SMALLEST_SHARE_INVERSE >= root->total ||
           (node->running && node->running * SMALLEST_SHARE_INVERSE >= root->running);
}

static struct error *render(struct view_context *context)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, context->profile, NULL);
    fprintf(context->out, "%s%7s %7s %7s %10s  %s%s\n", view_style(context, STYLE_BOLD), "total",
            "self", "running", "samples", "function", view_style(context, STYLE_PLAIN));
    uint64_t hidden = 0;
    for (uint32_t i = 0; i != PROFILE_NONE;) {
        const struct call_node *node = &tree.nodes.items[i];
        bool shown = is_worth_a_line(node, tree.nodes.items);
        if (shown)
            print_node(context, node);
        else
            hidden += node->total;
        i = call_tree_next(&tree, i, !shown);
    }
    if (hidden)
        fprintf(context->out,
                "\nBranches under 0.1%% hold %s sample%s; --focus or --format folded shows them.\n",
                format_count(hidden).text, plural(hidden));
    return NULL;
}

const struct view tree_view = {
    .name = "tree",
    .help = "the call tree, from the top down",
    .flags = VIEW_NEEDS_SAMPLES,
    .render = render,
};
