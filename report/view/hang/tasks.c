#include "report/view/hang/tasks.h"

#include "report/text/tasks.h"
#include "report/view/hang/stack.h"

enum { CYCLES_SHOWN = 3, MEMBERS_SHOWN = 8, GROUPS_SHOWN = 6, LEAKS_SHOWN = 5 };
enum { TASKS_NAMED = 6, WAITS_SHOWN = 3, STACK_INDENT = 4 };

struct task_printer {
    const struct view_context *context;
    const struct profile *profile;
    const struct hang_tasks *tasks;
    struct buffer text;
};

static void task_printer_deinit(struct task_printer *printer)
{
    buffer_deinit(&printer->text);
}

/* Prints the text as a line, and empties it. */
static void end_line(struct task_printer *printer, int indent, enum style style)
{
    const struct view_context *context = printer->context;
    fprintf(context->out, "%*s%s", indent, "", style ? view_style(context, style) : "");
    print_text(context->out, buffer_string(&printer->text));
    fprintf(context->out, "%s\n", style ? view_style(context, STYLE_PLAIN) : "");
    printer->text.length = 0;
}

static const struct hang_task *member(const struct task_printer *printer,
                                      const struct task_indexes *members, size_t index)
{
    return &printer->tasks->all.items[members->items[index]];
}

static void print_frame(struct task_printer *printer, int indent, const char *lead,
                        const struct profile_frame *frame)
{
    if (!frame)
        return;
    buffer_append_string(&printer->text, lead);
    frame_label(printer->profile, frame, &printer->text);
    end_line(printer, indent, STYLE_PLAIN);
}

static void print_origin(struct task_printer *printer, int indent, const struct hang_task *task)
{
    uint32_t origin = task->task->origin;
    if (origin != PROFILE_NONE)
        print_frame(printer, indent, "created by ",
                    task_own_frame(printer->profile, origin)
                        ?: profile_stack_frame(printer->profile, origin, 0));
}

static void print_wait(struct task_printer *printer, int indent, const struct hang_task *task)
{
    task_describe_wait(printer->tasks, printer->profile, task, &printer->text);
    end_line(printer, indent, STYLE_PLAIN);
    const char *members = task->record->members;
    CLEANUP_FREE char *copy = members ? mem_strdup(members) : NULL;
    for (char *rest = copy; rest;) {
        buffer_printf(&printer->text, "- %s", strsep(&rest, "\n"));
        end_line(printer, indent, STYLE_PLAIN);
    }
    if (task->record->detail) {
        buffer_printf(&printer->text, "(%s)", task->record->detail);
        end_line(printer, indent, STYLE_DIM);
    }
}

/* In the library alone, the innermost frames say least. */
static const struct profile_frame *place_of(const struct profile *profile,
                                            const struct hang_task *task)
{
    uint32_t stack = task->task->stack, count = profile->stacks.items[stack].frame_count;
    return task_own_frame(profile, stack)
               ?: profile_stack_frame(profile, stack, count > 1 ? count - 2 : 0);
}

/* One task, which stands for `count` with the same stack. */
static void print_brief(struct task_printer *printer, const struct hang_task *task, size_t count)
{
    task_name(printer->profile, task, &printer->text);
    if (count > 1)
        buffer_printf(&printer->text, " and %s more like it", format_count(count - 1).text);
    if (task->endless && task->verdict != VERDICT_DEADLOCK)
        buffer_append_string(&printer->text, " can never wake");
    end_line(printer, 2, STYLE_BOLD);
    print_wait(printer, 6, task);
    const struct profile_frame *place = place_of(printer->profile, task);
    print_frame(printer, 6, "in ", place);
    hang_print_source_line(printer->context, place);
}

static void print_cycles(struct task_printer *printer)
{
    const struct hang_tasks *tasks = printer->tasks;
    for (size_t i = 0; i < tasks->cycles.count && i < CYCLES_SHOWN; i++) {
        const struct task_indexes *cycle = &tasks->cycles.items[i];
        end_line(printer, 0, STYLE_PLAIN);
        for (size_t j = 0; j < cycle->count && j < MEMBERS_SHOWN; j++)
            print_brief(printer, member(printer, cycle, j), 1);
        if (cycle->count > MEMBERS_SHOWN)
            fprintf(printer->context->out, "  and %zu more in this cycle\n",
                    cycle->count - MEMBERS_SHOWN);
    }
}

static void print_blocked(struct task_printer *printer)
{
    size_t shown = 0, others = 0;
    ARRAY_FOR_EACH(group, &printer->tasks->groups) {
        const struct hang_task *first = member(printer, &group->members, 0);
        if (first->verdict == VERDICT_DEADLOCK ||
            (first->verdict != VERDICT_BLOCKED && !first->holds_up))
            continue;
        if (!shown)
            end_line(printer, 0, STYLE_PLAIN);
        if (shown++ < GROUPS_SHOWN)
            print_brief(printer, first, group->members.count);
        else
            others += group->members.count;
    }
    if (others)
        fprintf(printer->context->out, "  and %s more, listed below\n", format_count(others).text);
}

static void print_leaks(struct task_printer *printer)
{
    size_t shown = 0, left = printer->tasks->leaked;
    ARRAY_FOR_EACH(group, &printer->tasks->groups) {
        const struct hang_task *first = member(printer, &group->members, 0);
        if (!first->leaked || shown == LEAKS_SHOWN)
            continue;
        if (!shown++) {
            end_line(printer, 0, STYLE_PLAIN);
            buffer_printf(&printer->text, "Leaked: %s %s%s can never wake (inferred).",
                          format_count(left).text, task_noun(printer->profile, first),
                          plural(left));
            end_line(printer, 0, STYLE_YELLOW);
        }
        left -= group->members.count;
        buffer_printf(&printer->text, "%s ", format_count(group->members.count).text);
        if (first->record->state)
            buffer_printf(&printer->text, "[%s] ", first->record->state);
        print_frame(printer, 2, "in ", place_of(printer->profile, first));
    }
    if (left)
        fprintf(printer->context->out, "  and %s more, listed below\n", format_count(left).text);
}

void tasks_print_findings(const struct view_context *context, const struct hang_tasks *tasks)
{
    CLEANUP(task_printer_deinit)
    struct task_printer printer = {context, context->profile, tasks, {0}};
    print_cycles(&printer);
    print_blocked(&printer);
    print_leaks(&printer);
    ARRAY_FOR_EACH(process, &context->profile->processes) {
        if (!hang_tasks_cover(tasks, process) || !process->task_list.record.problem)
            continue;
        end_line(&printer, 0, STYLE_PLAIN);
        buffer_printf(&printer.text, "Not seen in process %d: %s.", process->pid,
                      process->task_list.record.problem);
        end_line(&printer, 0, STYLE_YELLOW);
    }
}

static void print_heading(struct task_printer *printer, const struct task_indexes *members)
{
    const struct hang_task *first = member(printer, members, 0);
    const char *state = first->verdict == VERDICT_DEADLOCK   ? "deadlocked"
                        : first->holds_up                    ? "holding up others"
                        : first->verdict == VERDICT_BLOCKED  ? "blocked"
                        : first->leaked                      ? "leaked"
                        : first->verdict == VERDICT_PROGRESS ? "active"
                                                             : "waiting";
    end_line(printer, 0, STYLE_PLAIN);
    buffer_printf(&printer->text, "%s %s%s %s", format_count(members->count).text,
                  task_noun(printer->profile, first), plural(members->count), state);
    if (first->end_of_process - first->first_of_process < printer->tasks->count)
        buffer_printf(&printer->text, " in process %d", first->record->pid);
    for (size_t i = 0; i < members->count && i < TASKS_NAMED; i++) {
        buffer_append_string(&printer->text, i ? ", " : ": ");
        task_short_name(member(printer, members, i), &printer->text);
    }
    if (members->count > TASKS_NAMED)
        buffer_printf(&printer->text, " and %s more",
                      format_count(members->count - TASKS_NAMED).text);
    end_line(printer, 0,
             first->verdict == VERDICT_DEADLOCK                                      ? STYLE_RED
             : first->verdict == VERDICT_BLOCKED || first->holds_up || first->leaked ? STYLE_YELLOW
                                                                                     : STYLE_BOLD);
}

static void print_state(struct task_printer *printer, const struct task_indexes *members)
{
    const char *state = member(printer, members, 0)->record->state;
    int64_t least = INT64_MAX, most = 0;
    for (size_t i = 0; i < members->count; i++) {
        int64_t waited = member(printer, members, i)->record->waited;
        least = waited < least ? waited : least;
        most = waited > most ? waited : most;
    }
    buffer_printf(&printer->text, "state %s", state ? state : "unknown");
    if (most > 0)
        buffer_printf(&printer->text, ", %sfor at least %s", most / 2 > least ? "the oldest " : "",
                      format_duration(most / 2 > least ? most : least).text);
    end_line(printer, 2, STYLE_PLAIN);
}

/* Tasks with one stack may still wait for different things. */
static void print_waits(struct task_printer *printer, const struct task_indexes *members)
{
    CLEANUP(interner_deinit) struct interner distinct = {0};
    CLEANUP_ARRAY struct task_indexes examples = {0};
    for (size_t i = 0; i < members->count; i++) {
        const struct hang_task *task = member(printer, members, i);
        const uint64_t key[] = {task->record->address, (uintptr_t)task->record->object,
                                (uintptr_t)task->record->members, task->next,
                                (uint64_t)task->record->tid};
        bool added;
        intern(&distinct, key, sizeof key, &added);
        if (added)
            ARRAY_PUSH(&examples, members->items[i]);
    }
    for (size_t i = 0; i < examples.count && i < WAITS_SHOWN; i++) {
        if (examples.count > 1) {
            task_short_name(member(printer, &examples, i), &printer->text);
            buffer_append_char(&printer->text, ' ');
        }
        print_wait(printer, 2, member(printer, &examples, i));
    }
    if (examples.count > WAITS_SHOWN)
        fprintf(printer->context->out, "  and %s more such waits, which --json lists\n",
                format_count(examples.count - WAITS_SHOWN).text);
}

void tasks_print_groups(const struct view_context *context, const struct hang_tasks *tasks)
{
    CLEANUP(task_printer_deinit)
    struct task_printer printer = {context, context->profile, tasks, {0}};
    const struct hang_task *internal = NULL;
    size_t unlisted = 0;
    ARRAY_FOR_EACH(group, &tasks->groups) {
        const struct hang_task *first = member(&printer, &group->members, 0);
        if (first->record->internal && !first->holds_up) {
            internal = first;
            unlisted += group->members.count;
            continue;
        }
        print_heading(&printer, &group->members);
        print_state(&printer, &group->members);
        print_waits(&printer, &group->members);
        hang_print_stack(context, first->task->stack, STACK_INDENT);
        print_origin(&printer, STACK_INDENT, first);
    }
    if (!internal)
        return;
    end_line(&printer, 0, STYLE_PLAIN);
    buffer_printf(&printer.text, "%zu %s%s of the runtime itself, which --json lists", unlisted,
                  task_noun(context->profile, internal), plural(unlisted));
    end_line(&printer, 0, STYLE_DIM);
}
