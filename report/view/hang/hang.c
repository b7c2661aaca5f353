/* --format hang: the verdict, then every thread, grouped by stack. */
#include "base/message.h"
#include "report/analysis/summary.h"
#include "report/text/contention.h"
#include "report/view/hang/fleet.h"
#include "report/view/hang/json.h"
#include "report/view/hang/stack.h"
#include "report/view/hang/tasks.h"
#include "report/view/hang/verdict.h"

enum { THREADS_NAMED = 6, WAITS_SHOWN = 3, STACK_INDENT = 4, COMMAND_WIDTH = 88 };

static const struct hang_thread *member(const struct hang *hang, const struct hang_group *group,
                                        size_t index)
{
    return &hang->threads.items[group->threads.items[index]];
}

/* Returns how many processes there are. */
static size_t print_scope(const struct view_context *context, const struct hang *hang)
{
    const struct profile *profile = context->profile;
    CLEANUP(interner_deinit) struct interner processes = {0};
    const struct profile_process *first = NULL;
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        intern(&processes, &sampled->process, sizeof sampled->process, NULL);
        if (!first && sampled->selected)
            first = profile_process_of(profile, thread->thread);
    }
    fprintf(context->out, "\n%s%zu thread%s", view_style(context, STYLE_DIM), hang->threads.count,
            plural(hang->threads.count));
    if (first && first->pid) {
        size_t others = processes.entries.count - 1;
        fputs(" of ", context->out);
        print_text(context->out, first->name);
        fprintf(context->out, " (pid %d)", first->pid);
        if (others)
            fprintf(context->out, " and %zu more process%s", others, others == 1 ? "" : "es");
    }
    if (hang->core)
        fputs(", from a core file", context->out);
    else
        fprintf(context->out, ", watched for %s until %s",
                format_duration(profile->end - profile->begin).text,
                format_date(profile->end).text);
    fprintf(context->out, "%s\n", view_style(context, STYLE_PLAIN));
    return processes.entries.count;
}

static void print_names(const struct view_context *context, const struct hang *hang,
                        const struct hang_group *group)
{
    static const char *const states[] = {
        [VERDICT_DEADLOCK] = "deadlocked", [VERDICT_ABANDONED_LOCK] = "behind an abandoned lock",
        [VERDICT_STOPPED] = "stopped",     [VERDICT_UNINTERRUPTIBLE] = "uninterruptible",
        [VERDICT_BLOCKED] = "blocked",     [VERDICT_SPINNING] = "spinning",
        [VERDICT_PROGRESS] = "active",     [VERDICT_IDLE] = "idle",
    };
    size_t count = group->threads.count;
    bool holds_up = member(hang, group, 0)->behind && !verdict_is_hang(group->verdict);
    bool crashed = member(hang, group, 0) == hang->crashed;
    const char *state =
        crashed                                         ? "crashed"
        : holds_up                                      ? "holding up others"
        : member(hang, group, 0)->doubt == DOUBT_DENIED ? "not readable"
        : group->verdict == VERDICT_IDLE &&
                (hang->core || hang->unseen_runtime.name || member(hang, group, 0)->doubt)
            ? "waiting"
            : states[group->verdict];
    enum verdict shown_as = crashed    ? VERDICT_DEADLOCK
                            : holds_up ? VERDICT_BLOCKED
                                       : group->verdict;
    fprintf(context->out, "\n%s%zu thread%s %s%s%s:", view_style(context, STYLE_BOLD), count,
            plural(count), view_style(context, verdict_style(shown_as)), state,
            view_style(context, STYLE_PLAIN));
    for (size_t i = 0; i < count && i < THREADS_NAMED; i++) {
        const struct profile_thread *thread =
            &context->profile->threads.items[member(hang, group, i)->thread];
        fprintf(context->out, "%s %d%s", i ? "," : "", thread->tid, thread->name[0] ? " (" : "");
        print_text(context->out, thread->name);
        fputs(thread->name[0] ? ")" : "", context->out);
    }
    if (count > THREADS_NAMED)
        fprintf(context->out, " and %zu more", count - THREADS_NAMED);
    fputc('\n', context->out);
}

/* Servers such as PostgreSQL and nginx write what a process is doing into its command line. */
static void print_command(const struct view_context *context, const struct hang *hang,
                          const struct hang_group *group)
{
    const struct profile *profile = context->profile;
    const char *command = profile_process_of(profile, member(hang, group, 0)->thread)->command_line;
    for (size_t i = 1; command && i < group->threads.count; i++) {
        const char *other =
            profile_process_of(profile, member(hang, group, i)->thread)->command_line;
        if (!other || strcmp(other, command) != 0)
            return;
    }
    if (!command || !*command)
        return;
    fputs("  command: ", context->out);
    print_clipped(context->out, command, COMMAND_WIDTH);
    fputc('\n', context->out);
}

static void print_state(const struct view_context *context, const struct hang *hang,
                        const struct hang_group *group)
{
    const struct profile_activity *activity =
        &context->profile->threads.items[member(hang, group, 0)->thread].last.activity;
    int64_t least = INT64_MAX, most = 0;
    for (size_t i = 0; i < group->threads.count; i++) {
        int64_t still = member(hang, group, i)->still;
        least = still < least ? still : least;
        most = still > most ? still : most;
    }
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_printf(&text, "  state %c%s%s", activity->state, activity->syscall ? " in " : "",
                  activity->syscall ? activity->syscall : "");
    const char *runtime_state =
        context->profile->threads.items[member(hang, group, 0)->thread].runtime_state;
    if (runtime_state)
        buffer_printf(&text, " (%s)", runtime_state);
    if (!hang->core && (!activity_is_running(activity) || group->verdict == VERDICT_SPINNING)) {
        buffer_printf(&text, ", %s for %s",
                      activity_is_running(activity) ? "in this loop" : "not seen to move",
                      format_duration(least).text);
        if (most / 2 > least)
            buffer_printf(&text, " to %s", format_duration(most).text);
    }
    print_text(context->out, buffer_string(&text));
    fputc('\n', context->out);
}

static void print_list(FILE *out, const char *prefix, const char *lines)
{
    CLEANUP_FREE char *copy = lines ? mem_strdup(lines) : NULL;
    for (char *rest = copy; rest;) {
        fputs(prefix, out);
        print_text(out, strsep(&rest, "\n"));
        fputc('\n', out);
    }
}

static void print_details(FILE *out, const struct wait_record *wait)
{
    if (wait->has_queues && wait->access == ACCESS_ACCEPT)
        fprintf(out, "  - connections not yet accepted: %s\n",
                format_count(wait->receive_queue).text);
    else if (wait->has_queues)
        fprintf(out, "  - queues: %s bytes to read, %s bytes sent and not yet taken\n",
                format_count(wait->receive_queue).text, format_count(wait->send_queue).text);
    if (wait->peers)
        print_list(out, "  - ", wait->peers);
    else if (!wait->object)
        print_list(out, "  - fd ", wait->members);
    print_list(out, "  - ", wait->detail);
}

/* Threads with one stack may still wait for different things. */
static void print_waits(const struct view_context *context, const struct hang *hang,
                        const struct hang_group *group)
{
    CLEANUP(interner_deinit) struct interner distinct = {0};
    CLEANUP_ARRAY ARRAY(const struct hang_thread *) examples = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < group->threads.count; i++) {
        bool added;
        text.length = 0;
        hang_describe_wait(hang, context->profile, member(hang, group, i), &text);
        intern(&distinct, text.data, text.length, &added);
        if (added)
            ARRAY_PUSH(&examples, member(hang, group, i));
    }
    for (size_t i = 0; i < examples.count && i < WAITS_SHOWN; i++) {
        fputs("  ", context->out);
        if (examples.count > 1)
            fprintf(context->out, "%d ",
                    context->profile->threads.items[examples.items[i]->thread].tid);
        print_text(context->out, distinct.entries.items[i].bytes);
        fputc('\n', context->out);
        print_details(context->out, &examples.items[i]->wait);
    }
    if (examples.count > WAITS_SHOWN)
        fprintf(context->out, "  and %zu more such waits, which --json lists\n",
                examples.count - WAITS_SHOWN);
}

static void print_group(const struct view_context *context, const struct hang *hang,
                        const struct hang_group *group, bool with_command)
{
    const struct hang_thread *first = member(hang, group, 0);
    print_names(context, hang, group);
    if (with_command)
        print_command(context, hang, group);
    print_state(context, hang, group);
    if (first->waits)
        print_waits(context, hang, group);
    if (context->profile->threads.items[first->thread].last.activity.state == 'D')
        print_list(context->out, "    [kernel] ",
                   first->wait.kernel_stack ? first->wait.kernel_stack : first->wait.wchan);
    hang_print_stack(context, group->stack, STACK_INDENT);
}

static void print_internal_threads(const struct view_context *context, const struct hang *hang)
{
    size_t count = 0;
    CLEANUP(interner_deinit) struct interner names = {0};
    ARRAY_FOR_EACH(group, &hang->groups) {
        for (size_t i = 0; group->internal && i < group->threads.count; i++, count++) {
            const char *name = context->profile->threads.items[member(hang, group, i)->thread].name;
            if (name[0])
                intern_string(&names, name);
        }
    }
    if (!count)
        return;
    fprintf(context->out, "\n%zu thread%s of the runtime's own, which -v shows", count,
            plural(count));
    for (size_t i = 0; i < names.entries.count && i < THREADS_NAMED; i++) {
        fputs(i ? ", " : ": ", context->out);
        print_text(context->out, names.entries.items[i].bytes);
    }
    fputs(names.entries.count > THREADS_NAMED ? ", ...\n" : "\n", context->out);
}

/* A long queue that moves is no hang, but may be why the program seems hung. */
static void print_contention(const struct view_context *context)
{
    uint64_t duration = (uint64_t)summary_duration(context->profile);
    CLEANUP(locks_deinit) struct locks locks;
    locks_init(&locks, context->profile);
    const struct lock_cost *notable = locks_notable(&locks, duration);
    if (!notable || notable->amount < duration)
        return;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    lock_headline(context->profile, notable, duration, &text);
    fputs("\nContention: ", context->out);
    print_text(context->out, buffer_string(&text));
    fputs(".\nFor more, record for a few seconds and see psample-report --format locks.\n",
          context->out);
}

static struct error *explain_no_threads(const struct profile *profile)
{
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        if (recording->origin.left_out)
            return error_create("no thread was sampled, so there is nothing to judge: on %s, %s",
                                profile->hosts.items[recording->host].label,
                                recording->origin.left_out);
    }
    return error_create("no thread was sampled, so there is nothing to judge");
}

static struct error *render(struct view_context *context)
{
    CLEANUP(hang_deinit) struct hang hang;
    hang_init(&hang, context->profile);
    if (!hang.threads.count)
        return explain_no_threads(context->profile);
    if (context->profile->count && recording_is_imported(context->profile->recordings.items))
        return error_create("another tool's profile does not say who waits for whom");
    if (context->settings->check && verdict_is_hang(hang.verdict))
        context->exit_status = EXIT_HANG_FOUND;
    else if (context->settings->check && hang.is_unknown)
        context->exit_status = EXIT_FAILURE;
    if (context->settings->json) {
        hang_print_json(context->out, &hang, context->profile);
        return NULL;
    }
    hang_print_verdict(context, &hang);
    if (hang.verdict == VERDICT_PROGRESS && !hang.fleet)
        print_contention(context);
    if (hang.fleet) {
        fleet_print_groups(context, &hang);
        if (message_is_verbose())
            tasks_print_groups(context, &hang.tasks);
        return NULL;
    }
    size_t processes = print_scope(context, &hang);
    tasks_print_groups(context, &hang.tasks);
    ARRAY_FOR_EACH(group, &hang.groups) {
        if (!group->internal || message_is_verbose())
            print_group(context, &hang, group, processes > 1);
    }
    if (!message_is_verbose())
        print_internal_threads(context, &hang);
    return NULL;
}

const struct view hang_view = {
    .name = "hang",
    .help = "who waits for whom, and the threads grouped by stack",
    .flags = VIEW_JUDGES | VIEW_JSON,
    .render = render,
};
