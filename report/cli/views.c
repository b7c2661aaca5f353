#include "report/cli/views.h"

#include "base/text.h"

static const struct view *const views[] = {
    &summary_view,    &events_view,  &folded_view,    &tree_view,      &hang_view,
    &locks_view,      &stalls_view,  &top_view,       &source_view,    &disasm_view,
    &flamegraph_view, &html_view,    &pprof_view,     &callgrind_view, &speedscope_view,
    &firefox_view,    &chrome_view,  &syscalls_view,  &positions_view, &calls_view,
    &perun_view,      &modules_view, &symbolize_view,
};

const struct view *view_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if (strcmp(views[i]->name, name) == 0)
            return views[i];
    }
    return NULL;
}

const struct view *view_by_suffix(const char *path)
{
    const struct view *best = NULL;
    size_t longest = 0;
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        for (size_t j = 0; j < COUNT_OF(views[i]->suffixes) && views[i]->suffixes[j]; j++) {
            const char *suffix = views[i]->suffixes[j];
            if (text_ends_with(path, suffix) && strlen(suffix) > longest) {
                best = views[i];
                longest = strlen(suffix);
            }
        }
    }
    return best;
}

char *view_names(unsigned flags)
{
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        if ((views[i]->flags & flags) == flags)
            buffer_printf(&names, "%s%s", names.length ? ", " : "", views[i]->name);
    }
    return buffer_take(&names);
}

void view_print_list(FILE *out)
{
    fputs("\nFormats:\n", out);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        fprintf(out, "  %-12s%s", views[i]->name, views[i]->help);
        if (views[i]->suffixes[0])
            fprintf(out, " (%s)", views[i]->suffixes[0]);
        fputc('\n', out);
    }
}
