#include "report/view/hang/fleet.h"

#include "base/message.h"
#include "report/analysis/fleet_groups.h"
#include "report/text/fleet.h"
#include "report/text/hang.h"
#include "report/text/short_name.h"
#include "report/view/hang/verdict.h"

enum { GROUPS_SHOWN = 4, GROUPS_NAMED = 4, KINDS_SHOWN = 2, FRAMES_SHOWN = 6, LINE_WIDTH = 200 };

struct group_printer {
    const struct view_context *context;
    const struct profile *profile;
    const struct hang *hang;
    struct buffer text;
};

static size_t rows_of(const struct group_printer *printer, size_t usual)
{
    return message_is_verbose() ? SIZE_MAX / 4 : report_rows(printer->context->settings, usual);
}

static void end_line(struct group_printer *printer, int indent, enum style style)
{
    const struct view_context *context = printer->context;
    bool styled = style != STYLE_PLAIN;
    fprintf(context->out, "%*s%s", indent, "", styled ? view_style(context, style) : "");
    print_clipped(context->out, buffer_string(&printer->text),
                  message_is_verbose() ? 0 : LINE_WIDTH);
    fprintf(context->out, "%s\n", styled ? view_style(context, STYLE_PLAIN) : "");
    printer->text.length = 0;
}

static void append_processes(struct buffer *out, size_t count)
{
    buffer_printf(out, "%s process%s", format_count(count).text, count == 1 ? "" : "es");
}

static void print_scope(struct group_printer *printer, const process_groups *groups)
{
    const struct profile *profile = printer->profile;
    const struct fleet *fleet = printer->hang->fleet;
    CLEANUP(interner_deinit) struct interner hosts = {0};
    int64_t shortest = INT64_MAX, first = INT64_MAX, last = 0;
    size_t processes = 0;
    ARRAY_FOR_EACH(group, groups)
        processes += group->processes.count;
    for (size_t i = 0; i < profile->recordings.count; i++) {
        const struct fleet_look *look = &fleet->looks[i];
        if (!look->is_judged)
            continue;
        intern(&hosts, &profile->recordings.items[i].host, sizeof(uint32_t), NULL);
        if (profile->recordings.items[i].is_core || look->is_cut)
            continue;
        shortest = look->end - look->begin < shortest ? look->end - look->begin : shortest;
        first = look->end < first ? look->end : first;
        last = look->end > last ? look->end : last;
    }
    append_processes(&printer->text, processes);
    buffer_printf(&printer->text, printer->hang->core ? " in %s core file%s" : " on %s host%s",
                  format_count(hosts.entries.count).text, plural(hosts.entries.count));
    if (last)
        buffer_printf(&printer->text, ", watched for %s until %s", format_duration(shortest).text,
                      format_date(last).text);
    if (last > first)
        buffer_printf(&printer->text, ", up to %s apart", format_duration(last - first).text);
    if (fleet->outdated)
        buffer_printf(&printer->text, "; %s earlier recording%s of them left out",
                      format_count(fleet->outdated).text, plural(fleet->outdated));
    fputc('\n', printer->context->out);
    end_line(printer, 0, STYLE_DIM);
}

static void append_frame(struct group_printer *printer, struct place place,
                         const frame_list *frames, size_t height)
{
    const struct profile_frame *frame = frames->items[height];
    if (place.call && height + 1 == frames->count)
        append_short_name(&printer->text, place.call);
    else if (place.moves && height + 1 == frames->count)
        append_short_name(&printer->text, profile_function_of(printer->profile, frame)->name);
    else
        short_frame_label(printer->profile, frame, &printer->text);
}

static void append_parting(struct group_printer *printer, const struct parting *parting)
{
    CLEANUP_ARRAY frame_list theirs = {0};
    place_list_frames(printer->profile, parting->other->place, &theirs);
    buffer_append_string(&printer->text, "   <- parts from the rest here");
    if (parting->height >= theirs.count)
        return;
    buffer_append_string(&printer->text, ": they are in ");
    append_frame(printer, parting->other->place, &theirs, parting->height);
}

/* Of a deep stack: the innermost frames, and the one at which it parts. */
static void print_frames(struct group_printer *printer, struct place place,
                         const struct parting *parting)
{
    CLEANUP_ARRAY frame_list frames = {0};
    place_list_frames(printer->profile, place, &frames);
    size_t skipped = 0;
    for (size_t height = frames.count; height--;) {
        bool parts = parting && parting->height == height;
        bool is_shown = parts || frames.count - height <= rows_of(printer, FRAMES_SHOWN) ||
                        (!height && !skipped);
        skipped += !is_shown;
        if (skipped && (is_shown || !height)) {
            buffer_printf(&printer->text, "[%zu more frame%s]", skipped, plural(skipped));
            end_line(printer, 4, STYLE_DIM);
            skipped = 0;
        }
        if (!is_shown)
            continue;
        append_frame(printer, place, &frames, height);
        if (parts)
            append_parting(printer, parting);
        end_line(printer, 4, parts ? STYLE_BOLD : STYLE_PLAIN);
    }
}

static void print_kind(struct group_printer *printer, const struct process_group *group,
                       const struct thread_kind *kind)
{
    const struct hang_thread *thread = kind->thread;
    const struct profile_thread *sampled = &printer->profile->threads.items[thread->thread];
    const char *call = printer->hang->fleet->calls[thread->thread];
    bool is_example = group->processes.count > 1 && thread->waits && !call;
    if (is_example)
        buffer_printf(
            &printer->text, "as on %s: ",
            profile_host_of(printer->profile, profile_process_of(printer->profile, thread->thread))
                ->label);
    if (kind->count > 1)
        buffer_printf(&printer->text, "%u threads, of which ", kind->count);
    if (is_example || group->processes.count == 1)
        buffer_printf(&printer->text, "thread %d (%s) ", sampled->tid, sampled->name);
    else
        buffer_append_string(&printer->text, kind->count > 1 ? "one " : "a thread of each ");
    if (kind->place.moves && thread->verdict == VERDICT_PROGRESS)
        buffer_append_string(&printer->text, "is at work, mostly in");
    else
        hang_describe_wait(printer->hang, printer->profile, thread, &printer->text);
    if (sampled->last.activity.state == 'D')
        buffer_printf(&printer->text, ", in state D (%s)", thread->wait.wchan ?: "in the kernel");
    end_line(printer, 2, STYLE_PLAIN);
    const struct parting *parting = &group->parting;
    print_frames(printer, kind->place, parting->kind == kind && parting->other ? parting : NULL);
}

static void print_heading(struct group_printer *printer, const struct process_group *group,
                          int indent)
{
    static const char *const states[] = {
        [VERDICT_DEADLOCK] = "deadlocked", [VERDICT_ABANDONED_LOCK] = "behind an abandoned lock",
        [VERDICT_STOPPED] = "stopped",     [VERDICT_UNINTERRUPTIBLE] = "uninterruptible",
        [VERDICT_BLOCKED] = "blocked",     [VERDICT_SPINNING] = "spinning",
        [VERDICT_PROGRESS] = "active",     [VERDICT_IDLE] = "waiting",
    };
    const struct hang_thread *first = group->kinds.items[0].thread;
    bool holds_up = group->holds_up && !verdict_is_hang(group->verdict);
    append_processes(&printer->text, group->processes.count);
    buffer_printf(&printer->text, " %s%s: ",
                  group->crashed ? "crashed"
                  : holds_up     ? "holding up others"
                  : printer->hang->fleet->calls[first->thread] && !verdict_is_hang(group->verdict)
                      ? "waiting"
                      : states[group->verdict],
                  !group->is_odd                ? ""
                  : group->processes.count == 1 ? ", the odd one out"
                                                : ", unlike the rest");
    fleet_name_processes(printer->hang, printer->profile, &group->processes, &printer->text);
    end_line(printer, indent, indent ? STYLE_PLAIN : STYLE_BOLD);
}

static void print_group(struct group_printer *printer, const struct process_group *group)
{
    fputc('\n', printer->context->out);
    print_heading(printer, group, 0);
    bool only_differences =
        group->parting.kind && !message_is_verbose() && !printer->context->settings->longer;
    size_t shown = 0, others = 0;
    ARRAY_FOR_EACH(kind, &group->kinds) {
        if (shown >= rows_of(printer, KINDS_SHOWN) ||
            (only_differences && process_group_has_kind(group->rest, kind))) {
            others += kind->count;
            continue;
        }
        print_kind(printer, group, kind);
        shown++;
    }
    if (group->rest && !group->parting.kind) {
        buffer_append_string(&printer->text, "the rest have threads that are not here");
        end_line(printer, 2, STYLE_PLAIN);
    }
    if (others) {
        buffer_printf(&printer->text, "and %zu more thread%s, which --long shows", others,
                      plural(others));
        end_line(printer, 2, STYLE_DIM);
    }
}

void fleet_print_groups(const struct view_context *context, const struct hang *hang)
{
    struct group_printer printer = {context, context->profile, hang, {0}};
    CLEANUP(process_groups_deinit) process_groups groups;
    process_groups_init(&groups, hang, context->profile);
    print_scope(&printer, &groups);
    const struct process_group *largest = groups.items;
    ARRAY_FOR_EACH(group, &groups)
        largest = group->processes.count >= largest->processes.count ? group : largest;

    size_t shown = 1, named = 0, unnamed = 0;
    CLEANUP_ARRAY struct hang_list left = {0};
    ARRAY_FOR_EACH(group, &groups) {
        if (group == largest || shown++ < rows_of(&printer, GROUPS_SHOWN))
            print_group(&printer, group);
        else
            ARRAY_PUSH(&left, (uint32_t)(group - groups.items));
    }
    if (left.count)
        fprintf(context->out, "\n%s more group%s, which --long and -v show:\n",
                format_count(left.count).text, plural(left.count));
    ARRAY_FOR_EACH(index, &left) {
        if (named++ < GROUPS_NAMED)
            print_heading(&printer, &groups.items[*index], 2);
        else
            unnamed += groups.items[*index].processes.count;
    }
    if (unnamed) {
        buffer_append_string(&printer.text, "and ");
        append_processes(&printer.text, unnamed);
        buffer_append_string(&printer.text, " in the others");
        end_line(&printer, 2, STYLE_PLAIN);
    }
    buffer_deinit(&printer.text);
}
