/* --format locks and --format stalls. */
#include "report/text/contention.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/analysis/functions.h"
#include "report/analysis/hang.h"
#include "report/analysis/summary.h"
#include "report/text/json.h"
#include "report/view/view.h"

enum { LOCK_ROWS = 8, LOCKS_IN_FULL = 3, PARTY_ROWS = 3, STALL_ROWS = 15, INDENT = 20 };

static unsigned line_width(const struct view_context *context)
{
    enum { NARROWEST = 60, WITHOUT_TERMINAL = 120 };
    return !context->width              ? WITHOUT_TERMINAL
           : context->width > NARROWEST ? context->width - 1
                                        : NARROWEST;
}

static void print_line(const struct view_context *context, enum style style, struct buffer *line)
{
    fputs(view_style(context, style), context->out);
    print_text(context->out, buffer_string(line));
    fprintf(context->out, "%s\n", view_style(context, STYLE_PLAIN));
    line->length = 0;
}

/* "read < load at db.c:12 < main", from the call that the program made, on at most two lines. */
static void print_calls(const struct view_context *context, const struct profile_activity *activity,
                        unsigned indent)
{
    const struct profile *profile = context->profile;
    if (activity->stack == PROFILE_NONE)
        return;
    const struct profile_frame *own = hang_own_frame(profile, activity->stack);
    uint32_t count = profile->stacks.items[activity->stack].frame_count, first = 0;
    while (own && profile_stack_frame(profile, activity->stack, first) != own)
        first++;
    first -= first && !activity_is_running(activity);
    CLEANUP(buffer_deinit) struct buffer line = {0};
    unsigned lines = 0, room = line_width(context) - indent;
    for (uint32_t depth = first; depth < count && lines < 2; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, activity->stack, depth);
        const char *name = profile_function_of(profile, frame)->name;
        if (depth > first && function_is_startup_code(name))
            continue;
        CLEANUP_FREE char *call =
            frame->file && frame->line && (!own || depth > first || frame == own)
                ? mem_format("%s (%s:%u)", name, text_base_name(frame->file), frame->line)
                : mem_strdup(name);
        if (line.length && line.length + strlen(call) + sizeof " <  < ..." > room) {
            buffer_append_string(&line, ++lines == 2 ? " < ..." : "");
            fprintf(context->out, "%*s", (int)indent, "");
            print_line(context, STYLE_PLAIN, &line);
        }
        if (lines < 2)
            buffer_printf(&line, "%s%s", line.length ? " < " : lines ? "< " : "", call);
    }
    if (line.length) {
        fprintf(context->out, "%*s", (int)indent, "");
        print_line(context, STYLE_PLAIN, &line);
    }
}

static void begin_row(const struct view_context *context, uint64_t amount, uint64_t whole,
                      struct buffer *line)
{
    buffer_printf(line, "%10s %7s  ", format_amount(context->profile, amount).text,
                  format_percent(amount, whole).text);
}

static void print_parties(const struct view_context *context, const struct lock_cost *cost,
                          bool are_holders)
{
    const lock_parties *parties = are_holders ? &cost->holders : &cost->waiters;
    size_t rows = report_rows(context->settings, PARTY_ROWS);
    CLEANUP(buffer_deinit) struct buffer line = {0};
    uint64_t rest = 0;
    for (size_t i = 0; i < parties->count; i++) {
        const struct lock_party *party = &parties->items[i];
        if (i >= rows) {
            rest += party->amount;
            continue;
        }
        begin_row(context, party->amount, cost->amount, &line);
        lock_party_name(context->profile, party, &line);
        if (are_holders) {
            buffer_append_string(&line, ", ");
            lock_party_state(party, &line);
            buffer_append_string(&line, party->inferred ? " (inferred)" : "");
        }
        print_line(context, STYLE_CYAN, &line);
        print_calls(context, &party->activity, INDENT);
    }
    if (rest) {
        begin_row(context, rest, cost->amount, &line);
        buffer_printf(&line, "in %zu other place%s", parties->count - rows,
                      plural(parties->count - rows));
        print_line(context, STYLE_DIM, &line);
    }
}

static void print_lock(const struct view_context *context, const struct lock_cost *cost)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    fputc('\n', context->out);
    lock_describe(context->profile, cost, &line);
    print_line(context, STYLE_BOLD, &line);
    fputs(cost->holders.count
              ? "  While threads waited, it was held by\n"
              : "  No holder was seen: the lock may record none, or be held only briefly.\n",
          context->out);
    print_parties(context, cost, true);
    if (cost->uncaught) {
        begin_row(context, cost->uncaught, cost->amount, &line);
        buffer_append_string(&line, "a thread whose stack was not caught while it held the lock");
        print_line(context, STYLE_DIM, &line);
    }
    if (cost->holders.count && cost->unexplained > cost->amount / 1000) {
        begin_row(context, cost->unexplained, cost->amount, &line);
        buffer_append_string(&line,
                             "no holder was seen: it was changing hands, or was not read in time");
        print_line(context, STYLE_DIM, &line);
    }
    fputs("  Waiting were\n", context->out);
    print_parties(context, cost, false);
}

static void print_ranking(const struct view_context *context, const struct locks *locks,
                          uint64_t duration)
{
    const struct profile *profile = context->profile;
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_printf(&line, "In %s, threads waited %s for %zu lock%s, and ran for %s",
                  format_duration((int64_t)duration).text,
                  format_amount(profile, locks->amount).text, locks->costs.count,
                  plural(locks->costs.count), format_amount(profile, locks->running).text);
    print_line(context, STYLE_BOLD, &line);
    buffer_append_string(&line, "    waited   share  threads  lock");
    fputc('\n', context->out);
    print_line(context, STYLE_DIM, &line);
    size_t rows = report_rows(context->settings, LOCK_ROWS);
    for (size_t i = 0; i < locks->costs.count && i < rows; i++) {
        const struct lock_cost *cost = &locks->costs.items[i];
        begin_row(context, cost->amount, locks->amount, &line);
        buffer_printf(&line, "%7s  ", format_count(cost->threads).text);
        lock_describe(profile, cost, &line);
        if (profile->processes.count > profile->recordings.count && cost->kind != WAIT_FLOCK &&
            cost->kind != WAIT_FCNTL)
            buffer_printf(&line, " in process %d",
                          profile->processes.items[profile->locks.items[cost->lock].process].pid);
        append_whereabouts(&line, profile,
                           &profile->processes.items[profile->locks.items[cost->lock].process]);
        print_line(context, STYLE_PLAIN, &line);
    }
    if (locks->costs.count > rows)
        fprintf(context->out, "and %zu more: see --long, or --json for all\n",
                locks->costs.count - rows);
}

static struct error *render_locks(struct view_context *context)
{
    const struct profile *profile = context->profile;
    if (!profile_is_wall_clock(profile))
        return error_create("locks needs samples of waiting threads, and these are of %s",
                            profile->event);
    CLEANUP(locks_deinit) struct locks locks;
    locks_init(&locks, profile);
    if (locks.unrecorded)
        return error_create(
            "%s of the samples wait for locks, but the input does not say for which: "
            "record with this psample, or see --state blocked",
            format_percent(locks.unrecorded, profile->amount).text);
    if (context->settings->json) {
        struct json json = {.out = context->out};
        json_begin_object(&json, NULL);
        json_locks(&json, "locks", profile, &locks);
        json_end_object(&json);
        return NULL;
    }
    if (!locks.costs.count) {
        fputs("No sample waits for a lock. Condition variables, semaphores and spin locks are not "
              "counted.\n",
              context->out);
        return NULL;
    }
    print_ranking(context, &locks, (uint64_t)summary_duration(profile));
    for (size_t i = 0; i < locks.costs.count && i < report_rows(context->settings, LOCKS_IN_FULL);
         i++)
        print_lock(context, &locks.costs.items[i]);
    return NULL;
}

const struct view locks_view = {
    .name = "locks",
    .help = "time lost on each lock, and what its holders were doing",
    .flags = VIEW_JSON | VIEW_NEEDS_SAMPLES,
    .render = render_locks,
};

static void append_moment(const struct profile *profile, const struct stall *stall,
                          struct buffer *line)
{
    const struct profile_recording *recording =
        &profile->recordings.items[profile_process_of(profile, stall->activity.thread)->recording];
    buffer_printf(line, "%8.3f ",
                  (double)(stall->start - recording->begin) / (double)NS_PER_SECOND);
    time_t seconds = stall->start / NS_PER_SECOND;
    struct tm parts;
    if (recording->header.time_base == TIME_UNIX && gmtime_r(&seconds, &parts))
        buffer_printf(line, "%02d:%02d:%02d.%03d", parts.tm_hour, parts.tm_min, parts.tm_sec,
                      (int)(stall->start % NS_PER_SECOND / NS_PER_MS));
    else
        buffer_printf(line, "%12s", "-");
}

/* Whether the stacks of one say all that the other's would. */
static bool looks_the_same(const struct profile *profile, const struct stall *left,
                           const struct stall *right)
{
    const struct profile_frame *frames[] = {hang_own_frame(profile, left->activity.stack),
                                            hang_own_frame(profile, right->activity.stack)};
    bool both_run = activity_is_running(&left->activity) && activity_is_running(&right->activity);
    return left->function == right->function && !left->holders.count && !right->holders.count &&
           (left->activity.stack == right->activity.stack ||
            (both_run && frames[0] && frames[1] && frames[0]->function == frames[1]->function));
}

static void print_stall(const struct view_context *context, const struct stall *stall,
                        const struct stall *previous)
{
    enum { STALL_INDENT = 12 };
    const struct profile *profile = context->profile;
    const struct profile_thread *thread = &profile->threads.items[stall->activity.thread];
    CLEANUP(buffer_deinit) struct buffer line = {0};
    append_moment(profile, stall, &line);
    buffer_printf(&line, " %8s  thread %d", format_duration(stall->end - stall->start).text,
                  thread->tid);
    if (thread->name[0])
        buffer_printf(&line, " (%s)", thread->name);
    append_whereabouts(&line, profile, profile_process_of(profile, stall->activity.thread));
    buffer_append_char(&line, ' ');
    stall_describe(stall, &line);
    buffer_printf(&line, ", in %s%s", profile->functions.items[stall->function].name,
                  stall->may_be_idle ? " (may be idle)" : "");
    print_line(context, STYLE_BOLD, &line);
    if (previous && looks_the_same(profile, stall, previous))
        return;
    print_calls(context, &stall->activity, STALL_INDENT);
    uint64_t length = (uint64_t)(stall->end - stall->start);
    ARRAY_FOR_EACH(holder, &stall->holders) {
        if (holder > stall->holders.items && holder->amount < length / 5)
            break;
        buffer_printf(&line, "%*sheld for %s by ", STALL_INDENT, "",
                      format_duration((int64_t)holder->amount).text);
        lock_party_name(context->profile, holder, &line);
        buffer_append_string(&line, ", ");
        lock_party_state(holder, &line);
        buffer_append_string(&line, holder->inferred ? " (inferred)" : "");
        print_line(context, STYLE_CYAN, &line);
        print_calls(context, &holder->activity, STALL_INDENT + 2);
    }
}

static struct error *render_stalls(struct view_context *context)
{
    const struct profile *profile = context->profile;
    if (!stalls_can_be_seen(profile))
        return error_create("stalls needs the times of samples, and the input has none");
    CLEANUP(stalls_deinit) struct stalls stalls;
    stalls_init(&stalls, profile);
    if (context->settings->json) {
        struct json json = {.out = context->out};
        json_begin_object(&json, NULL);
        json_stalls(&json, "stalls", profile, &stalls);
        json_end_object(&json);
        return NULL;
    }
    const struct short_text duration = format_duration(summary_duration(profile));
    if (!stalls.list.count) {
        fprintf(context->out,
                "In %s, no thread stayed anywhere unusually long. A higher rate (psample -F) shows "
                "shorter stalls.\n",
                duration.text);
        return NULL;
    }
    fprintf(context->out,
            "%zu stall%s in %s, the most unusual first\n\n%s  second          UTC   length%s\n",
            stalls.list.count, plural(stalls.list.count), duration.text,
            view_style(context, STYLE_DIM), view_style(context, STYLE_PLAIN));
    size_t rows = report_rows(context->settings, STALL_ROWS);
    for (size_t i = 0; i < stalls.list.count && i < rows; i++)
        print_stall(context, &stalls.list.items[i], i ? &stalls.list.items[i - 1] : NULL);
    if (stalls.list.count > rows)
        fprintf(context->out, "and %zu more: see --long, or --json for all\n",
                stalls.list.count - rows);
    fprintf(context->out,
            "\n%sNext: --from SECOND --to SECOND shows what all threads did at such a moment.%s\n",
            view_style(context, STYLE_DIM), view_style(context, STYLE_PLAIN));
    return NULL;
}

const struct view stalls_view = {
    .name = "stalls",
    .help = "the moments when a thread stayed somewhere unusually long",
    .flags = VIEW_JSON | VIEW_TIMELINE | VIEW_NEEDS_SAMPLES,
    .render = render_stalls,
};
