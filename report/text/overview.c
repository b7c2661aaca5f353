#include "report/text/overview.h"

#include "base/clock.h"
#include "report/text/values.h"

static void append_counted(struct buffer *line, uint64_t count, const char *one, const char *many)
{
    buffer_printf(line, "%s %s", format_count(count).text, count == 1 ? one : many);
}

void overview_target(const struct profile *profile, const struct summary *summary,
                     struct buffer *line)
{
    const struct profile_process *process =
        summary->process_groups.count
            ? profile_process_of(profile, summary->process_groups.items[0].first_thread)
            : NULL;
    if (profile->machine_wide)
        buffer_append_string(line, "The whole machine: ");
    else if (process && process->name[0])
        buffer_printf(line, "%s%s", process->name,
                      summary->process_groups.count > 1 ? " and others: " : ": ");
    if (summary->process_count > 1) {
        append_counted(line, summary->process_count, "process", "processes");
        buffer_append_string(line, ", ");
    } else if (process && process->pid) {
        buffer_printf(line, "pid %d, ", process->pid);
    }
    append_counted(line, summary->thread_count, "thread", "threads");
    if (summary->duration)
        buffer_printf(line, ", %s", format_duration(summary->duration).text);
}

static void describe_rate(const struct profile *profile, int64_t interval, struct buffer *line)
{
    const double asked = (double)NS_PER_SECOND / (double)interval, notable = 0.9;
    double rounds = 0, intervals = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        rounds += (double)recording->rounds;
        intervals += (double)recording->intervals;
    }
    if (rounds < notable * intervals)
        buffer_printf(line, ", at %.3g Hz in place of %.6g", asked * rounds / intervals, asked);
    else
        buffer_printf(line, ", at %.4g Hz", asked);
}

void overview_method(const struct profile *profile, struct buffer *line)
{
    const struct profile_recording *first = profile->recordings.items;
    const struct header_record *header = &first->header;
    bool one_host = profile->hosts.count < 2, one_rate = true;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        one_rate &= recording->header.interval == header->interval &&
                    recording->header.period == header->period;
    }
    if (profile->recordings.count > 1)
        buffer_printf(line, "%s recordings by ", format_count(profile->recordings.count).text);
    else
        buffer_append_string(line, "Recorded by ");
    buffer_append_string(line, header->tool ? header->tool : "a classic sampler");
    if (header->engine)
        buffer_printf(line, " (%s)", header->engine);
    if (!one_host || header->host)
        buffer_printf(line, " on %s", one_host ? header->host : "several hosts");
    if (profile->begin && header->time_base == TIME_UNIX)
        buffer_printf(line, ", %s", format_date(profile->begin).text);
    if (one_rate && header->interval > 0 && profile->count)
        describe_rate(profile, header->interval, line);
    else if (one_rate && header->period > 1 && profile->count)
        buffer_printf(line, ", every %s", format_amount(profile, header->period).text);
}

void overview_cpu_waits(const struct summary *summary, struct buffer *line)
{
    enum { NOTABLE_WAITING_SHARE = 20 };
    uint64_t waiting = summary->running - summary->on_cpu;
    if (waiting * NOTABLE_WAITING_SHARE > summary->running)
        buffer_printf(line, "Of the running samples, %s were on a CPU and %s waiting for one",
                      format_percent(summary->on_cpu, summary->running).text,
                      format_percent(waiting, summary->running).text);
}

void overview_samples(const struct profile *profile, const struct summary *summary,
                      struct buffer *line)
{
    bool counts_events = profile->unit == UNIT_EVENTS;
    bool is_imported = recording_is_imported(profile->recordings.items);
    if (!counts_events || profile->amount != profile->count)
        append_counted(line, profile->count, "sample", "samples");
    if (counts_events)
        buffer_printf(line, "%s%s", line->length ? " for " : "",
                      format_amount(profile, profile->amount).text);
    else if (!profile_is_wall_clock(profile))
        buffer_printf(line, " of %s", profile->event);
    if (profile->filtered_out)
        buffer_printf(line, " (%s more filtered out)", format_count(profile->filtered_out).text);
    if (profile_is_wall_clock(profile))
        buffer_printf(line, ": %s running, %s blocked",
                      format_percent(summary->running, profile->count).text,
                      format_percent(summary->blocked, profile->count).text);
    if ((!profile_is_wall_clock(profile) && !is_imported) || profile->machine_wide ||
        summary->kernel)
        buffer_printf(line, "%s %s user, %s kernel, %s unknown",
                      profile_is_wall_clock(profile) ? ";" : ":", format_count(summary->user).text,
                      format_count(summary->kernel).text, format_count(summary->unknown).text);
    if (is_imported)
        return; /* other tools do not say whether a stack is whole */
    buffer_printf(line, "; %s whole stacks", format_percent(summary->whole, profile->count).text);
    if (summary->guessed)
        buffer_printf(line, ", %s guessed", format_percent(summary->guessed, profile->count).text);
}

void overview_trace(const struct profile *profile, struct buffer *line)
{
    const struct {
        uint64_t count;
        const char *one, *many;
    } parts[] = {{profile->syscalls, "syscall", "syscalls"},
                 {profile->signals, "signal", "signals"},
                 {profile->calls, "function call", "function calls"}};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i].count)
            continue;
        buffer_append_string(line, line->length ? ", " : "Traced: ");
        append_counted(line, parts[i].count, parts[i].one, parts[i].many);
    }
}
