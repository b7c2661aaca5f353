/* One screen: what was recorded, where the time went, what is missing, and where to look next. */
#include "base/clock.h"
#include "base/text.h"
#include "report/analysis/call_tree.h"
#include "report/text/changes.h"
#include "report/text/contention.h"
#include "report/text/overview.h"
#include "report/view/terminal/summary_json.h"

#include <ctype.h>
#include <math.h>

enum { SHORTFALL_ROWS = 4 };
enum { THREAD_ROWS = 6, SELF_ROWS = 7, TOTAL_ROWS = 5, STACK_ROWS = 4, CHANGE_ROWS = 10 };

/* The columns that the summary may fill. */
static unsigned summary_width(const struct view_context *context)
{
    enum { NARROWEST = 72, WITHOUT_TERMINAL = 100, WIDEST = 140 };
    unsigned width = context->width ? context->width - 1 : WITHOUT_TERMINAL;
    return width < NARROWEST ? NARROWEST : width > WIDEST ? WIDEST : width;
}

static void print_table_heading(const struct view_context *context, const char *columns,
                                const char *title)
{
    fprintf(context->out, "\n%s%s%s  %s%s%s\n", view_style(context, STYLE_DIM), columns,
            view_style(context, STYLE_PLAIN), view_style(context, STYLE_BOLD), title,
            view_style(context, STYLE_PLAIN));
}

static void print_styled(const struct view_context *context, enum style style, const char *text,
                         unsigned width)
{
    fputs(view_style(context, style), context->out);
    print_clipped(context->out, text, width);
    fputs(view_style(context, STYLE_PLAIN), context->out);
}

/* A name, and after it as much of a remark as fits. */
static void finish_row(const struct view_context *context, unsigned used, const char *name,
                       enum style style, const char *remark)
{
    enum { NAME_COLUMN = 34, LEAST_REMARK = 12 };
    unsigned room = summary_width(context) - used - 2;
    fputs("  ", context->out);
    unsigned name_width = print_clipped(context->out, name, room);
    unsigned column = name_width + 2 < NAME_COLUMN ? NAME_COLUMN : name_width + 2;
    if (remark && remark[0] && column + LEAST_REMARK <= room) {
        fprintf(context->out, "%*s", (int)(column - name_width), "");
        print_styled(context, style, remark, room - column);
    }
    fputc('\n', context->out);
}

static struct short_text percent_or_blank(uint64_t part, uint64_t whole)
{
    return part ? format_percent(part, whole) : (struct short_text){"-"};
}

static char *group_label(const struct profile *profile, const struct thread_group *group,
                         bool by_process, bool several_programs)
{
    const struct profile_thread *thread = &profile->threads.items[group->first_thread];
    const struct profile_process *process = profile_process_of(profile, group->first_thread);
    struct buffer label = {0};
    if (by_process) {
        buffer_append_string(&label, profile->functions.items[process->function].name);
        if (group->processes > 1)
            buffer_printf(&label, " (%s processes)", format_count(group->processes).text);
        else
            buffer_printf(&label, " (pid %d)", process->pid);
        if (group->processes == 1)
            append_whereabouts(&label, profile, process);
        return buffer_take(&label);
    }
    if (several_programs && process->name[0] && process->name != thread->name &&
        thread->tid != process->pid)
        buffer_printf(&label, "%s: ", process->name);
    if (!thread->name[0])
        buffer_printf(&label, thread->tid ? "thread %d" : "unknown thread", thread->tid);
    else if (group->threads > 1)
        buffer_printf(&label, "%s (%s %sthreads)", thread->name, format_count(group->threads).text,
                      group->is_idle ? "idle " : "");
    else
        buffer_printf(&label, "%s (tid %d)", thread->name, thread->tid);
    if (group->threads == 1)
        append_whereabouts(&label, profile, process);
    return buffer_take(&label);
}

static void print_group_row(const struct view_context *context, const struct thread_group *group,
                            const char *label)
{
    const struct profile *profile = context->profile;
    uint64_t count = group->running + group->blocked;
    fprintf(context->out, "%8s", format_count(count).text);
    if (profile_is_wall_clock(profile))
        fprintf(context->out, " %s%7s%s %7s", view_style(context, STYLE_GREEN),
                percent_or_blank(group->running, count).text, view_style(context, STYLE_PLAIN),
                percent_or_blank(group->blocked, count).text);
    else
        fprintf(context->out, " %7s", format_percent(count, profile->count).text);
    CLEANUP_FREE char *remark = group->syscall ? mem_format("blocks in %s", group->syscall) : NULL;
    finish_row(context, 24, label, STYLE_CYAN, remark);
}

static void summary_print_threads(const struct view_context *context, const struct summary *summary)
{
    const struct profile *profile = context->profile;
    bool by_process = profile->machine_wide;
    const thread_group_list *groups =
        by_process ? &summary->process_groups : &summary->thread_groups;
    print_table_heading(
        context, profile_is_wall_clock(profile) ? " samples running blocked" : " samples   share",
        by_process ? "Processes" : "Threads");
    struct thread_group rest = {0};
    for (size_t i = 0; i < groups->count; i++) {
        const struct thread_group *group = &groups->items[i];
        if (groups->count <= report_rows(context->settings, THREAD_ROWS) ||
            i < report_rows(context->settings, THREAD_ROWS) - 1) {
            CLEANUP_FREE char *label =
                group_label(profile, group, by_process, summary->process_groups.count > 1);
            print_group_row(context, group, label);
            continue;
        }
        rest.threads += by_process ? group->processes : group->threads;
        rest.running += group->running;
        rest.blocked += group->blocked;
    }
    if (rest.threads) {
        CLEANUP_FREE char *label = mem_format("and %s more", format_count(rest.threads).text);
        print_group_row(context, &rest, label);
    }
}

/* What an item of a ranking counts: all its samples, those on a CPU, and those of working threads.
 */
struct weight {
    uint64_t all, on_cpu, working;
};

/* Marks the heaviest by one measure until `limit` are marked. Returns how many are. */
static size_t choose_by(const struct weight *weights, size_t count, bool by_cpu, size_t taken,
                        size_t limit, bool *chosen)
{
    for (; taken < limit; taken++) {
        size_t best = count;
        uint64_t heaviest = 0;
        for (size_t i = 0; i < count; i++) {
            uint64_t weight = by_cpu ? weights[i].on_cpu : weights[i].working;
            if (!chosen[i] && weight > heaviest) {
                best = i;
                heaviest = weight;
            }
        }
        if (best == count)
            break;
        chosen[best] = true;
    }
    return taken;
}

/* Marks `limit` items of a ranking. Idle threads can outweigh all others, so about half of the
 * places go to what runs the most, and all but one of the rest to where working threads are. */
static void choose_rows(const struct weight *weights, size_t count, size_t limit, bool *chosen)
{
    size_t taken = choose_by(weights, count, true, 0, (limit + 1) / 2, chosen);
    taken = choose_by(weights, count, false, taken, limit - 1, chosen);
    for (size_t i = 0; i < count && taken < limit; i++) {
        if (!chosen[i] && weights[i].all) {
            chosen[i] = true;
            taken++;
        }
    }
}

static void print_function_row(const struct view_context *context, const struct summary *summary,
                               const struct function_cost *cost, bool by_self)
{
    const struct profile *profile = context->profile;
    const struct profile_function *function = &profile->functions.items[cost->function];
    fprintf(context->out, "%8s %7s", percent_or_blank(cost->self, profile->count).text,
            format_percent(cost->total, profile->count).text);
    if (profile_is_wall_clock(profile))
        fprintf(context->out, " %s%7s%s", view_style(context, STYLE_GREEN),
                percent_or_blank(by_self ? cost->self_on_cpu : cost->total_on_cpu, summary->on_cpu)
                    .text,
                view_style(context, STYLE_PLAIN));
    if (cost->syscall && cost->self_running < cost->self / 2 + 1) {
        CLEANUP_FREE char *remark = mem_format("blocked in %s", cost->syscall);
        finish_row(context, 24, function->name, STYLE_CYAN, remark);
        return;
    }
    const char *module = profile->modules.items[function->module].name;
    CLEANUP_FREE char *remark = function->file
                                    ? mem_format("%s, %s", text_base_name(function->file), module)
                                    : mem_strdup(function->named ? module : "");
    finish_row(context, 24, function->name, STYLE_DIM, remark);
}

static void print_function_table(const struct view_context *context, const struct summary *summary,
                                 bool by_self)
{
    const struct profile *profile = context->profile;
    const function_cost_list *costs = by_self ? &summary->by_self : &summary->by_total;
    if (!costs->count)
        return;
    CLEANUP_FREE struct weight *weights = mem_zalloc(costs->count, sizeof *weights);
    CLEANUP_FREE bool *chosen = mem_zalloc(costs->count, sizeof *chosen);
    for (size_t i = 0; i < costs->count; i++) {
        const struct function_cost *cost = &costs->items[i];
        if (by_self)
            weights[i] = (struct weight){cost->self, cost->self_on_cpu,
                                         summary->working[cost->function].self};
        else if (!function_is_startup_code(profile->functions.items[cost->function].name))
            weights[i] = (struct weight){cost->total, cost->total_on_cpu,
                                         summary->working[cost->function].total};
    }
    choose_rows(weights, costs->count,
                report_rows(context->settings, by_self ? SELF_ROWS : TOTAL_ROWS), chosen);
    print_table_heading(
        context, profile_is_wall_clock(profile) ? "    self   total  of cpu" : "    self   total",
        by_self ? "Functions by self time" : "Functions by total time");
    for (size_t i = 0; i < costs->count; i++) {
        if (chosen[i])
            print_function_row(context, summary, &costs->items[i], by_self);
    }
}

static void summary_print_functions(const struct view_context *context,
                                    const struct summary *summary)
{
    print_function_table(context, summary, true);
    print_function_table(context, summary, false);
}

/* Innermost first, with a direct recursion named once and without the start-up code. */
static void list_callers(const struct profile *profile, const struct profile_activity *activity,
                         function_path *callers)
{
    uint32_t count = profile->stacks.items[activity->stack].frame_count;
    for (uint32_t depth = blocking_call_depth(profile, activity); depth < count; depth++) {
        uint32_t function = profile_stack_frame(profile, activity->stack, depth)->function;
        if (!callers->count || (function != callers->items[callers->count - 1] &&
                                !function_is_startup_code(profile->functions.items[function].name)))
            ARRAY_PUSH(callers, function);
    }
}

/* "read < load < main", on at most two lines. */
static void print_path(const struct view_context *context, const struct profile_activity *activity,
                       unsigned indent)
{
    enum { LINES = 2, SEPARATOR = 3, ELLIPSIS = 6 };
    CLEANUP_ARRAY function_path callers = {0};
    list_callers(context->profile, activity, &callers);
    unsigned room = summary_width(context) - indent - ELLIPSIS, used = 0, line = 1;
    for (size_t i = 0; i < callers.count; i++) {
        const char *name = context->profile->functions.items[callers.items[i]].name;
        if (i > 0 && used + SEPARATOR + strlen(name) > room) {
            if (line++ == report_rows(context->settings, LINES)) {
                print_styled(context, STYLE_DIM, " < ...", 0);
                break;
            }
            fprintf(context->out, "\n%*s", (int)indent - 1, "");
            used = 0;
        }
        if (i > 0) {
            print_styled(context, STYLE_DIM, " < ", 0);
            used += SEPARATOR;
        }
        used += print_clipped(context->out, name, room > used ? room - used : 1);
    }
    fputc('\n', context->out);
}

static void summary_print_stacks(const struct view_context *context, const struct summary *summary)
{
    enum { STATE_COLUMN = 15 };
    const struct profile *profile = context->profile;
    size_t count = summary->stacks.count;
    CLEANUP_FREE struct weight *weights = mem_zalloc(count + 1, sizeof *weights);
    CLEANUP_FREE bool *chosen = mem_zalloc(count + 1, sizeof *chosen);
    for (size_t i = 0; i < count; i++) {
        const struct hot_stack *stack = &summary->stacks.items[i];
        weights[i] = (struct weight){stack->count, stack->on_cpu, stack->working};
    }
    choose_rows(weights, count, report_rows(context->settings, STACK_ROWS), chosen);
    print_table_heading(
        context, profile->machine_wide ? "   share process        " : "   share state          ",
        "Hottest stacks, innermost first");
    for (size_t i = 0; i < count; i++) {
        const struct profile_activity *activity = &summary->stacks.items[i].activity;
        if (!chosen[i])
            continue;
        bool running = activity_is_running(activity);
        const char *state = activity->syscall ? activity->syscall : "blocked";
        if (running)
            state = 2 * weights[i].on_cpu < weights[i].all ? "waits for CPU" : "running";
        if (!profile_is_wall_clock(profile) && recording_is_imported(profile->recordings.items))
            state = "-";
        fprintf(context->out, "%8s %s", format_percent(weights[i].all, profile->count).text,
                view_style(context, running ? STYLE_GREEN : STYLE_CYAN));
        print_column(context->out,
                     profile->machine_wide ? profile_process_of(profile, activity->thread)->name
                                           : state,
                     STATE_COLUMN);
        fprintf(context->out, "%s  ", view_style(context, STYLE_PLAIN));
        print_path(context, activity, 9 + STATE_COLUMN + 2);
    }
}

static struct short_text seconds_or_blank(double seconds, const char *sign)
{
    struct short_text text = {"-"};
    if (seconds > 0)
        snprintf(text.text, sizeof text.text, "%s%.40s", sign, format_seconds(seconds).text);
    return text;
}

static void print_change_row(const struct view_context *context,
                             const struct comparison *comparison,
                             const struct function_change *change, bool by_self)
{
    double before = by_self ? change->base_self : change->base_total;
    double after = by_self ? change->self : change->total;
    double difference = by_self ? change->self_change : change->total_change;
    const char *style = view_style(context, difference > 0 ? STYLE_RED : STYLE_GREEN);
    bool by_seconds = comparison_is_by_seconds(comparison);
    if (by_seconds)
        fprintf(context->out, "%8s %8s %s%9s%s %7.1f%% %6.1f%%",
                seconds_or_blank(before * comparison->base.seconds, "").text,
                seconds_or_blank(after * comparison->now.seconds, "").text, style,
                seconds_or_blank(fabs(difference), difference > 0 ? "+" : "-").text,
                view_style(context, STYLE_PLAIN), 100 * before, 100 * after);
    else
        fprintf(context->out, "%7.1f%% %6.1f%% %s%+6.1f%%%s", 100 * before, 100 * after, style,
                100 * difference, view_style(context, STYLE_PLAIN));
    finish_row(context, by_seconds ? 44 : 24, change->name, STYLE_DIM,
               function_change_remark(change));
}

static void print_change_table(const struct view_context *context, const function_changes *changes,
                               bool by_self)
{
    const struct comparison comparison = comparison_of(context->profile, context->base);
    const char *columns = comparison_is_by_seconds(&comparison)
                              ? "    base      now    change     base     now"
                              : "    base     now  change";
    print_table_heading(context, columns,
                        by_self ? "Changes in self time" : "Changes in total time");
    size_t rows = 0;
    ARRAY_FOR_EACH(change, changes) {
        if ((by_self ? change->self_change : change->total_change) == 0 ||
            rows == report_rows(context->settings, CHANGE_ROWS))
            break;
        if (!by_self && function_is_startup_code(change->name))
            continue;
        print_change_row(context, &comparison, change, by_self);
        rows++;
    }
    if (!rows)
        fprintf(context->out, "%*s  none beyond sampling noise\n", (int)strlen(columns), "");
}

static void summary_print_changes(const struct view_context *context)
{
    CLEANUP_ARRAY function_changes changes = {0};
    function_changes_find(&changes, context->profile, context->base, true);
    print_change_table(context, &changes, true);
    ARRAY_SORT(&changes, function_change_compare_total);
    print_change_table(context, &changes, false);
}

/* Breaks at spaces. Lines after the first start at `indent`, as the first is taken to. */
static void print_wrapped(const struct view_context *context, const char *text, unsigned indent)
{
    CLEANUP_FREE char *safe = text_printable(text);
    size_t room = summary_width(context) - indent;
    const char *rest = safe;
    while (strlen(rest) > room) {
        const char *space = memrchr(rest, ' ', room + 1);
        space = space ? space : strchr(rest, ' ');
        if (!space)
            break;
        fprintf(context->out, "%.*s\n%*s", (int)(space - rest), rest, (int)indent, "");
        rest = space + 1;
    }
    fputs(rest, context->out);
}

static void print_line(const struct view_context *context, enum style style, struct buffer *line)
{
    fputs(view_style(context, style), context->out);
    print_wrapped(context, buffer_string(line), 0);
    fprintf(context->out, "%s\n", view_style(context, STYLE_PLAIN));
    line->length = 0;
}

static void print_introduction(const struct view_context *context, const struct summary *summary)
{
    const struct profile *profile = context->profile;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    overview_target(profile, summary, &line);
    print_line(context, STYLE_BOLD, &line);
    if (profile->recordings.count) {
        overview_method(profile, &line);
        print_line(context, STYLE_DIM, &line);
    }
    if (profile->count) {
        overview_samples(profile, summary, &line);
        print_line(context, STYLE_PLAIN, &line);
    }
    overview_cpu_waits(summary, &line);
    if (line.length)
        print_line(context, STYLE_PLAIN, &line);
    overview_trace(profile, &line);
    if (!line.length && !profile->count)
        buffer_append_string(&line, report_filters_any(&context->settings->filters)
                                        ? "No samples pass the filters."
                                        : "No samples were recorded.");
    if (line.length)
        print_line(context, STYLE_PLAIN, &line);
    if (context->base) {
        const struct comparison comparison = comparison_of(profile, context->base);
        CLEANUP_FREE char *text =
            comparison_describe(&comparison, context->settings->diff_base, context->base->count);
        buffer_append_string(&line, text);
        print_line(context, STYLE_PLAIN, &line);
    }
}

static void print_hang(const struct view_context *context, const struct hang *hang)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    fputc('\n', context->out);
    CLEANUP_FREE char *headline = hang_headline(hang, context->profile);
    buffer_printf(&line, "%s (%s): %s", hang->core ? "In the core" : "Hang",
                  verdict_name(hang->verdict), headline);
    if (hang->certainty != CERTAINTY_PROVED)
        buffer_printf(&line, " [%s]", certainty_name(hang->certainty));
    buffer_append_char(&line, '.');
    print_line(context, STYLE_RED, &line);
    buffer_append_string(&line, "Add --format hang to see who waits for whom.");
    print_line(context, STYLE_PLAIN, &line);
}

static void print_contention(const struct view_context *context, const struct summary *summary)
{
    CLEANUP(locks_deinit) struct locks locks;
    locks_init(&locks, context->profile);
    const struct lock_cost *notable = locks_notable(&locks, (uint64_t)summary->duration);
    if (!notable)
        return;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    fputc('\n', context->out);
    buffer_append_string(&line, "Contention: ");
    lock_headline(context->profile, notable, (uint64_t)summary->duration, &line);
    buffer_append_string(&line, ". See --format locks.");
    print_line(context, STYLE_YELLOW, &line);
}

/* A note is worded as a warning. One that starts with a file's name keeps its case. */
static char *as_sentence(const char *note)
{
    CLEANUP_FREE char *text = mem_strdup(note);
    if (text[strspn(text, "abcdefghijklmnopqrstuvwxyz")] == ' ')
        text[0] = (char)toupper((unsigned char)text[0]);
    return mem_format("%s%s", text,
                      text_ends_with(text, ".") || text_ends_with(text, ")") ? "" : ".");
}

static void print_shortfalls(const struct view_context *context, const shortfall_list *shortfalls)
{
    if (!shortfalls->count)
        return;
    fprintf(context->out, "\n%sIncomplete%s\n", view_style(context, STYLE_YELLOW),
            view_style(context, STYLE_PLAIN));
    const char *last_advice = NULL;
    size_t rows = 0, hidden = 0;
    ARRAY_FOR_EACH(shortfall, shortfalls) {
        /* The recorder's notes are few, and are found nowhere else. */
        bool is_note = (size_t)(shortfall - shortfalls->items) < context->profile->notes.count;
        if (!is_note && ++rows > report_rows(context->settings, SHORTFALL_ROWS)) {
            hidden++;
            continue;
        }
        bool advises = shortfall->advice && shortfall->advice != last_advice;
        CLEANUP_FREE char *cause =
            is_note ? as_sentence(shortfall->text) : mem_strdup(shortfall->text);
        CLEANUP_FREE char *text =
            mem_format("%s%s%s", cause, advises ? " " : "", advises ? shortfall->advice : "");
        last_advice = shortfall->advice;
        fputs("- ", context->out);
        print_wrapped(context, text, 2);
        fputc('\n', context->out);
    }
    if (hidden)
        fprintf(context->out, "- %zu more: see --modules, or --json for all.\n", hidden);
}

static void print_next_steps(const struct view_context *context, const struct summary *summary)
{
    const struct profile *profile = context->profile;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_append_string(&line, "Next: ");
    if (profile->calls)
        buffer_append_string(&line, "--format calls for latencies; ");
    if (profile->syscalls)
        buffer_append_string(&line, "--format syscalls for counts and times; ");
    if (profile->calls || profile->syscalls)
        buffer_append_string(&line, "--format events or chrome for the order.");
    else if (context->base)
        buffer_append_string(&line, "-o diff.html for all changes, and their flame graph.");
    else if (profile->count)
        buffer_printf(&line, "%s--format source -w 3 for lines; -o report.html for everything.",
                      summary->on_cpu && summary->on_cpu < profile->count
                          ? "--state cpu for CPU time; "
                          : "");
    else
        return;
    fputc('\n', context->out);
    print_line(context, STYLE_DIM, &line);
}

static void print_screen(const struct view_context *context, const struct summary *summary,
                         const struct hang *hang)
{
    print_introduction(context, summary);
    if (hang)
        print_hang(context, hang);
    else
        print_contention(context, summary);
    if (context->profile->count) {
        summary_print_threads(context, summary);
        if (context->base) {
            summary_print_changes(context);
        } else {
            summary_print_functions(context, summary);
            summary_print_stacks(context, summary);
        }
    }
    print_shortfalls(context, &summary->shortfalls);
    print_next_steps(context, summary);
}

static struct error *render(struct view_context *context)
{
    if (context->base && !context->profile->count)
        return error_create("no samples to compare with %s", context->settings->diff_base);
    CLEANUP(summary_deinit) struct summary summary;
    if (context->settings->json)
        summary_init(&summary, context->profile);
    else
        summary_init_as_called(&summary, context->profile);
    CLEANUP(hang_deinit) struct hang hang;
    hang_init(&hang, context->profile);
    const struct profile *profile = context->profile;
    bool has_last_samples =
        profile->recordings.count && !recording_is_imported(profile->recordings.items);
    const struct hang *found = has_last_samples && verdict_is_hang(hang.verdict) ? &hang : NULL;
    if (context->settings->json)
        summary_print_json(context, &summary, found);
    else
        print_screen(context, &summary, found);
    return NULL;
}

const struct view summary_view = {
    .name = "summary",
    .help = "one screen: threads, hot functions, what is missing",
    .flags = VIEW_JUDGES | VIEW_JSON | VIEW_DIFF,
    .render = render,
};
