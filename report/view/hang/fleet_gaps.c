#include "report/view/hang/fleet.h"

#include "report/text/fleet.h"

enum { LINES_OF_A_KIND = 3, LINE_WIDTH = 300 };

/* Hosts whose dumps are this far from most others' may be of another collection. */
#define FAR_APART (300 * NS_PER_SECOND)

struct gap_printer {
    const struct view_context *context;
    struct buffer text;
    bool has_begun;
};

static void print_gap(struct gap_printer *printer)
{
    FILE *out = printer->context->out;
    fprintf(out, "%s%s", printer->has_begun ? "" : "\n",
            view_style(printer->context, STYLE_YELLOW));
    print_clipped(out, buffer_string(&printer->text), LINE_WIDTH);
    fprintf(out, ".%s\n", view_style(printer->context, STYLE_PLAIN));
    printer->text.length = 0;
    printer->has_begun = true;
}

static void print_hosts(struct gap_printer *printer, const char *before, const name_list *hosts,
                        const char *after)
{
    if (!hosts->count)
        return;
    buffer_append_string(&printer->text, before);
    append_name_ranges(&printer->text, hosts,
                       report_rows(printer->context->settings, RANGES_SHOWN));
    buffer_append_string(&printer->text, after);
    print_gap(printer);
}

static void print_more(struct gap_printer *printer, size_t count, size_t shown)
{
    if (count <= shown)
        return;
    buffer_printf(&printer->text, "And %s more like that, which --json lists",
                  format_count(count - shown).text);
    print_gap(printer);
}

static void print_left_out(struct gap_printer *printer, size_t rows)
{
    const struct profile *profile = printer->context->profile;
    CLEANUP(interner_deinit) struct interner reasons = {0};
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        const char *reason = recording->origin.left_out;
        bool added;
        if (!reason || intern(&reasons, &reason, sizeof reason, &added) >= rows || !added)
            continue;
        CLEANUP_ARRAY name_list hosts = {0};
        ARRAY_FOR_EACH(other, &profile->recordings) {
            if (other->origin.left_out == reason)
                ARRAY_PUSH(&hosts, profile->hosts.items[other->host].label);
        }
        CLEANUP_FREE char *after = mem_format(": %s", reason);
        print_hosts(printer, "Not seen on ", &hosts, after);
    }
    print_more(printer, reasons.entries.count, rows);
}

static void print_cut(struct gap_printer *printer, const struct fleet *fleet, size_t rows)
{
    const struct profile *profile = printer->context->profile;
    size_t count = 0;
    for (size_t i = 0; i < profile->recordings.count; i++) {
        const struct profile_recording *recording = &profile->recordings.items[i];
        if (!fleet->looks[i].is_cut || count++ >= rows)
            continue;
        buffer_printf(&printer->text, "Cut short: %s, of %s; %s", recording->path,
                      profile->hosts.items[recording->host].label,
                      fleet->looks[i].is_judged ? "it is judged as far as it goes"
                                                : "nothing in it is judged");
        print_gap(printer);
    }
    print_more(printer, count, rows);
}

static void print_strays(struct gap_printer *printer, const struct fleet *fleet)
{
    const struct profile *profile = printer->context->profile;
    CLEANUP_ARRAY ARRAY(int64_t) ends = {0};
    CLEANUP_ARRAY name_list strays = {0};
    CLEANUP_ARRAY name_list ended = {0};
    for (size_t i = 0; i < profile->recordings.count; i++) {
        if (fleet->looks[i].is_judged && !profile->recordings.items[i].is_core)
            ARRAY_PUSH(&ends, fleet->looks[i].end);
    }
    ARRAY_SORT(&ends, compare_int64);
    for (size_t i = 0; i < profile->recordings.count && ends.count; i++) {
        const struct profile_recording *recording = &profile->recordings.items[i];
        const char *host = profile->hosts.items[recording->host].label;
        if (fleet->looks[i].is_judged && !recording->is_core &&
            llabs(fleet->looks[i].end - ends.items[ends.count / 2]) > FAR_APART)
            ARRAY_PUSH(&strays, host);
        if (fleet->looks[i].ended)
            ARRAY_PUSH(&ended, host);
    }
    print_hosts(printer, "Ended while it was recorded, and shown as last seen: ", &ended, "");
    print_hosts(printer, "Over 5 minutes apart from the others: ", &strays,
                ". That is a wrong clock, or a dump from another time");
}

void fleet_print_gaps(const struct view_context *context, const struct hang *hang)
{
    const struct fleet *fleet = hang->fleet;
    const struct profile *profile = context->profile;
    size_t rows = report_rows(context->settings, LINES_OF_A_KIND), jobs = 0;
    struct gap_printer printer = {.context = context};
    print_hosts(&printer, "Missing: no recording of ", &fleet->missing_hosts, "");
    ARRAY_FOR_EACH(job, &fleet->jobs) {
        if (!job->missing.count || jobs++ >= rows)
            continue;
        buffer_append_string(&printer.text, "Missing: ");
        append_ranks(&printer.text, &job->missing);
        if (fleet->jobs.count > 1 && job->name)
            buffer_printf(&printer.text, " of job %s", job->name);
        if (job->state != JOB_MOVES)
            buffer_append_string(&printer.text, ", which the others may be waiting for");
        print_gap(&printer);
    }
    print_more(&printer, jobs, rows);
    print_left_out(&printer, rows);
    for (size_t i = 0; i < profile->unread.count && i < rows; i++) {
        buffer_printf(&printer.text, "Not read: %s", profile->unread.items[i]);
        print_gap(&printer);
    }
    print_more(&printer, profile->unread.count, rows);
    print_cut(&printer, fleet, rows);
    print_strays(&printer, fleet);
    buffer_deinit(&printer.text);
}
