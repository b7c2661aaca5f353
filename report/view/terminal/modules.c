/* Each module, its share of the samples and where its names came from. */
#include "report/analysis/modules.h"
#include "report/text/json.h"
#include "report/view/view.h"

typedef ARRAY(struct module_cost) module_rows;

static int compare_costs(const void *left_pointer, const void *right_pointer)
{
    const struct module_cost *left = left_pointer, *right = right_pointer;
    if (left->self != right->self)
        return COMPARE(right->self, left->self);
    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : COMPARE(left->module, right->module);
}

static const char *names_source(const struct profile_module *module, const struct module_cost *cost)
{
    if (module->names_source)
        return module->names_source;
    if (!cost->used)
        return "not needed";
    bool none_named = cost->total && cost->unnamed == cost->total && !module->carried;
    if (module->kind == MODULE_UNKNOWN || none_named)
        return "none";
    return module->kind == MODULE_JIT ? "a perf map, in the recording" : "the recording";
}

static void print_json(const struct view_context *context, const module_rows *rows)
{
    const struct profile *profile = context->profile;
    struct json json = {.out = context->out};
    json_begin_object(&json, NULL);
    json_unsigned(&json, "samples", profile->count);
    json_begin_array(&json, "modules");
    ARRAY_FOR_EACH(cost, rows) {
        const struct profile_module *module = &profile->modules.items[cost->module];
        json_newline(&json);
        json_begin_object(&json, NULL);
        json_string(&json, "path", module->path);
        json_string(&json, "build_id", module->build_id[0] ? module->build_id : NULL);
        json_unsigned(&json, "self", cost->self);
        json_unsigned(&json, "total", cost->total);
        json_string(&json, "symbols", names_source(module, cost));
        json_bool(&json, "symbolized", module->carried);
        json_string(&json, "problem", module->problem);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

static void print_detail(const struct view_context *context, const char *label, const char *text)
{
    fprintf(context->out, "%18s%s%-9s%s ", "", view_style(context, STYLE_DIM), label,
            view_style(context, STYLE_PLAIN));
    print_text(context->out, text);
    fputc('\n', context->out);
}

static void print_table(const struct view_context *context, const module_rows *rows)
{
    const struct profile *profile = context->profile;
    const char *bold = view_style(context, STYLE_BOLD), *plain = view_style(context, STYLE_PLAIN);
    fprintf(context->out, "%s%6s %7s  module%s\n", bold, "self", "total", plain);
    ARRAY_FOR_EACH(cost, rows) {
        const struct profile_module *module = &profile->modules.items[cost->module];
        fprintf(context->out, "%6s %7s  %s", format_percent(cost->self, profile->count).text,
                format_percent(cost->total, profile->count).text, cost->used ? bold : "");
        print_text(context->out, module->path);
        fprintf(context->out, "%s  %s\n", plain,
                module->build_id[0] ? module->build_id : "(no build-id)");
        if (!cost->used)
            continue;
        CLEANUP_FREE char *source = mem_format(module->carried && module->names_source
                                                   ? "the recording, which took them from %s"
                                                   : "%s",
                                               names_source(module, cost));
        print_detail(context, "symbols:", source);
        if (module->problem)
            print_detail(context, "problem:", module->problem);
    }
}

static struct error *render(struct view_context *context)
{
    const struct profile *profile = context->profile;
    CLEANUP_FREE struct module_cost *costs = module_costs(profile);
    CLEANUP_ARRAY module_rows rows = {0};
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct profile_module *module = &profile->modules.items[i];
        if (module->kind != MODULE_MARKER &&
            profile_module_is_chosen(module, context->settings->modules.items,
                                     context->settings->modules.count))
            ARRAY_PUSH(&rows, costs[i]);
    }
    ARRAY_SORT(&rows, compare_costs);
    if (context->settings->json)
        print_json(context, &rows);
    else
        print_table(context, &rows);
    return NULL;
}

const struct view modules_view = {
    .name = "modules",
    .help = "each binary, and where its names came from",
    .flags = VIEW_JSON,
    .render = render,
};
