/* Every sample, syscall, signal and call. The first three are printed as they are read. */
#include "base/clock.h"
#include "base/text.h"
#include "format/syscalls.h"
#include "report/view/trace_print.h"

#include <inttypes.h>
#include <sys/wait.h>

/* A zeroed one is empty. */
struct sample_listing {
    ARRAY(struct held_sample) held;
    ARRAY(uint32_t) held_slots; /* by thread: its place in `held` plus one, or 0 */
    struct round_record round;  /* the open one; its count is 0 if it is filtered out */
    uint32_t recording;
    uint64_t rounds; /* so far in that recording */
};

/* A call is recorded when it ends, so a thread's calls are sorted before they are shown. */
struct nested_line {
    int64_t time, duration;
    uint32_t thread, stack;
    uint32_t depth; /* PROFILE_NONE for what is not a call */
    size_t order;
    const char *text;
};

struct events {
    struct sample_listing samples;
    ARRAY(struct nested_line) nested;
    struct interner texts;
    struct buffer text;
};

/* A sample that counts again in each round. */
struct held_sample {
    struct sample_record sample;
    uint32_t thread;
    uint64_t round; /* its own */
    bool shown;     /* false while it is before --from */
};

static struct short_text event_time(const struct profile *profile, uint32_t thread, int64_t time)
{
    return trace_time(&profile->recordings.items[profile_process_of(profile, thread)->recording],
                      time);
}

static void event_print_thread(const struct view_context *context, uint32_t index)
{
    const struct profile_thread *thread = &context->profile->threads.items[index];
    pid_t pid = profile_process_of(context->profile, index)->pid;
    fprintf(context->out, "thread %d", thread->tid);
    if (thread->name[0]) {
        fputs(" (", context->out);
        print_text(context->out, thread->name);
        fputc(')', context->out);
    }
    if (pid && pid != thread->tid)
        fprintf(context->out, " of process %d", pid);
    CLEANUP(buffer_deinit) struct buffer whereabouts = {0};
    append_whereabouts(&whereabouts, context->profile, profile_process_of(context->profile, index));
    print_text(context->out, buffer_string(&whereabouts));
}

static void print_sample_heading(const struct view_context *context, uint32_t thread,
                                 const struct sample_record *sample)
{
    uint32_t count = sample->count, waiting = sample->waiting;
    FILE *out = context->out;
    const struct profile_activity *activity =
        &context->profile->threads.items[thread].last.activity;
    fputs(view_style(context, STYLE_BOLD), out);
    fputs(event_time(context->profile, thread, sample->time).text, out);
    fputc(' ', out);
    event_print_thread(context, thread);
    fputs(view_style(context, STYLE_PLAIN), out);
    if (activity_is_running(activity)) {
        fputs(" running", out);
    } else {
        fputs(" blocked (", out);
        print_text(out, (char[]){activity->state, '\0'});
        fputc(')', out);
    }
    if (activity->syscall)
        fprintf(out, " in %s", activity->syscall);
    else if (activity->in_kernel)
        fputs(" in the kernel", out);
    if (count != 1)
        fprintf(out, " x%" PRIu32, count);
    if (waiting == count && waiting)
        fputs(" (waiting for a CPU)", out);
    else if (waiting)
        fprintf(out, " (%" PRIu32 " waiting for a CPU)", waiting);
}

static void print_registers(const struct view_context *context, const struct sample_record *sample)
{
    enum { PER_LINE = 4 };
    const struct machine_info *machine = machine_info(sample->machine);
    unsigned printed = 0;
    for (unsigned i = 0; i < machine->register_count; i++) {
        if (!registers_has(&sample->registers, i) || !machine->register_names[i])
            continue;
        if (printed++ % PER_LINE == 0)
            fputs("\n ", context->out);
        fprintf(context->out, " %s%s=0x%" PRIx64 "%s", view_style(context, STYLE_DIM),
                machine->register_names[i], sample->registers.value[i],
                view_style(context, STYLE_PLAIN));
    }
}

/* With the module and address that addr2line would take, unless that is all its name says. */
static void describe_frame(const struct profile *profile, const struct profile_frame *frame,
                           bool guessed, struct buffer *out)
{
    const struct profile_module *module = profile_module_of(profile, frame);
    frame_label(profile, frame, out);
    if (guessed)
        buffer_append_string(out, " (guessed)");
    if (module->kind != MODULE_FILE || frame->inlined)
        return;
    CLEANUP_FREE char *place = mem_format("%s+0x%" PRIx64, module->name,
                                          profile->locations.items[frame->location].address);
    if (strcmp(place, profile_function_of(profile, frame)->name) != 0)
        buffer_printf(out, " [%s]", place);
}

static void event_print_frames(const struct view_context *context, uint32_t index,
                               const struct call_stack *recorded)
{
    const struct profile *profile = context->profile;
    const struct profile_stack *stack = &profile->stacks.items[index];
    CLEANUP(buffer_deinit) struct buffer label = {0};
    size_t next_recorded = 0;
    uint32_t not_shown = FRAME_RUNTIME | (context->settings->native ? 0 : FRAME_HIDDEN);
    for (uint32_t depth = 0, entry = 0; depth < stack->frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, index, depth);
        label.length = 0;
        while (recorded && next_recorded < recorded->frame_count &&
               recorded->frames[next_recorded].flags & not_shown)
            next_recorded++;
        if (recorded && next_recorded < recorded->frame_count &&
            profile_module_of(profile, frame)->kind != MODULE_RUNTIME && !frame->recovered &&
            !profile_frame_is_marker(profile, frame)) {
            buffer_printf(&label, "0x%08" PRIx64 " ", recorded->frames[next_recorded].address);
            next_recorded += !frame->inlined;
        }
        describe_frame(profile, frame, stack->entries[entry].flags & FRAME_GUESSED, &label);
        entry += !frame->inlined;
        fprintf(context->out, "  #%-2" PRIu32 " ", depth);
        print_text(context->out, buffer_string(&label));
        fputc('\n', context->out);
    }
}

static void print_sample(const struct view_context *context, uint32_t thread,
                         const struct sample_record *sample)
{
    print_sample_heading(context, thread, sample);
    print_registers(context, sample);
    fputc('\n', context->out);
    event_print_frames(context, context->profile->threads.items[thread].last.activity.stack,
                       &sample->stack);
}

static void take_sample(struct sample_listing *listing, const struct view_context *context,
                        const struct sample_record *sample, const struct record_place *place)
{
    bool shown = !sample->held || !listing->rounds || listing->round.count;
    if (shown && sample->count)
        print_sample(context, place->thread, sample);
    if (!sample->held)
        return;
    ARRAY_EXTEND_TO(&listing->held_slots, (size_t)place->thread + 1);
    uint32_t *slot = &listing->held_slots.items[place->thread];
    if (!*slot) {
        ARRAY_EXTEND_TO(&listing->held, listing->held.count + 1);
        *slot = (uint32_t)listing->held.count;
    }
    listing->held.items[*slot - 1] =
        (struct held_sample){*sample, place->thread, listing->rounds, shown && sample->count};
    listing->held.items[*slot - 1].sample.stack = (struct call_stack){0}; /* it was borrowed */
}

static void print_repeat(const struct view_context *context, struct held_sample *held,
                         const struct round_record *round)
{
    struct sample_record repeat = held->sample;
    repeat.time = round->time;
    repeat.count = round->count;
    repeat.waiting = repeat.state == 'R' ? round->count : 0;
    if (held->shown) {
        print_sample_heading(context, held->thread, &repeat);
        fputs(", unchanged since ", context->out);
        fputs(event_time(context->profile, held->thread, held->sample.time).text, context->out);
        fputc('\n', context->out);
    } else {
        print_sample(context, held->thread, &repeat);
    }
    held->shown = true;
}

/* Only at the end of a round is it known which samples were held through it. */
static void close_round(struct sample_listing *listing, const struct view_context *context,
                        bool ends_recording)
{
    if (!listing->round.count && !ends_recording)
        return;
    size_t kept = 0;
    ARRAY_FOR_EACH(held, &listing->held) {
        const struct profile_last_sample *last =
            &context->profile->threads.items[held->thread].last;
        bool holds = last->held && !last->over && last->time == held->sample.time;
        if (holds && held->round != listing->rounds && listing->round.count)
            print_repeat(context, held, &listing->round);
        listing->held_slots.items[held->thread] = 0;
        if (holds && !ends_recording) {
            listing->held.items[kept++] = *held;
            listing->held_slots.items[held->thread] = (uint32_t)kept;
        }
    }
    listing->held.count = kept;
    listing->round.count = 0;
}

static void sample_listing_take(struct sample_listing *listing, const struct view_context *context,
                                const struct record *record, const struct record_place *place)
{
    if (place->recording != listing->recording) {
        close_round(listing, context, true);
        listing->recording = place->recording;
        listing->rounds = 0;
    }
    if (record->kind == RECORD_SAMPLE) {
        take_sample(listing, context, &record->sample, place);
    } else if (record->kind == RECORD_ROUND) {
        const struct profile_recording *recording =
            &context->profile->recordings.items[place->recording];
        close_round(listing, context, false);
        listing->rounds++;
        if (record->round.time >= recording->from && record->round.time <= recording->to)
            listing->round = record->round;
    }
}

static void sample_listing_finish(struct sample_listing *listing,
                                  const struct view_context *context)
{
    close_round(listing, context, true);
}

static void sample_listing_deinit(struct sample_listing *listing)
{
    ARRAY_DEINIT(&listing->held);
    ARRAY_DEINIT(&listing->held_slots);
}

static const char *or_else(const char *text, const char *otherwise)
{
    return text ? text : otherwise;
}

static void describe_syscall(const struct syscall_record *syscall, struct buffer *out)
{
    buffer_printf(out, "%s(%s) = %s", or_else(syscall->name, "?"), or_else(syscall->arguments, ""),
                  or_else(syscall->result, "?"));
    if (syscall->duration >= 0)
        buffer_printf(out, " <%" PRId64 ".%06" PRId64 ">", syscall->duration / NS_PER_SECOND,
                      syscall->duration % NS_PER_SECOND / NS_PER_US);
    if (syscall->under_way)
        buffer_append_string(out, " (already under way)");
    bool never_returns = text_starts_with(or_else(syscall->name, ""), "exit");
    if (syscall->unfinished && !never_returns)
        buffer_append_string(out, " (unfinished)");
}

static void describe_exit(int status, struct buffer *out)
{
    const char *signal = WIFSIGNALED(status) ? signal_name(WTERMSIG(status)) : NULL;
    if (WIFEXITED(status))
        buffer_printf(out, "+++ exited with %d +++", WEXITSTATUS(status));
    else
        buffer_printf(out, "+++ killed by %s%s +++", or_else(signal, "a signal"),
                      WCOREDUMP(status) ? " (core dumped)" : "");
}

static void describe_call(const struct call_record *call, struct buffer *out)
{
    static const char *const endings[CALL_END_COUNT] = {
        [CALL_RETURNED] = "", [CALL_UNWOUND] = " (unwound)", [CALL_UNFINISHED] = " (unfinished)"};
    buffer_printf(out, "%s%s", or_else(call->function, "?"), endings[call->end]);
}

/* As strace -f -ttt -T would, or kept for later among the traced calls. */
static void take_trace_line(struct view_context *context, const struct record_place *place,
                            struct nested_line line)
{
    struct events *events = context->state;
    const struct profile *profile = context->profile;
    if (profile->calls || profile->recordings.items[place->recording].probe_cost.engine) {
        line.thread = place->thread;
        line.stack = place->stack;
        line.order = events->nested.count;
        line.text = intern_string(&events->texts, buffer_string(&events->text));
        ARRAY_PUSH(&events->nested, line);
        return;
    }
    if (profile_names_hosts(profile)) {
        print_text(context->out,
                   profile_host_label(profile, profile_process_of(profile, place->thread)));
        fputs(": ", context->out);
    }
    fprintf(context->out, "%-5d ", profile->threads.items[place->thread].tid);
    const struct profile_recording *recording = &profile->recordings.items[place->recording];
    if (recording->header.time_base != TIME_ORDER_ONLY)
        fprintf(context->out, "%s ", trace_time(recording, line.time).text);
    print_text(context->out, buffer_string(&events->text));
    fputc('\n', context->out);
    if (place->stack != PROFILE_NONE)
        event_print_frames(context, place->stack, NULL);
}

static bool shows_exit(const struct view_context *context, const struct exit_record *exit,
                       const struct record_place *place)
{
    const struct profile *profile = context->profile;
    const struct profile_recording *recording = &profile->recordings.items[place->recording];
    return exit->has_status && profile->syscalls &&
           profile->threads.items[place->thread].selected && exit->time >= recording->from &&
           exit->time <= recording->to;
}

static struct error *take_record(struct view_context *context, const struct record *record,
                                 const struct record_place *place)
{
    struct events *events = context->state;
    sample_listing_take(&events->samples, context, record, place);
    struct nested_line line = {.duration = -1, .depth = PROFILE_NONE};
    events->text.length = 0;
    if (record->kind == RECORD_SYSCALL) {
        line.time = record->syscall.time;
        line.duration = record->syscall.duration;
        describe_syscall(&record->syscall, &events->text);
    } else if (record->kind == RECORD_SIGNAL) {
        const char *details = record->signal.details;
        line.time = record->signal.time;
        buffer_printf(&events->text, "--- %s%s%s ---", or_else(record->signal.name, "?"),
                      details ? " " : "", or_else(details, ""));
    } else if (record->kind == RECORD_EXIT && shows_exit(context, &record->exit, place)) {
        line.time = record->exit.time;
        describe_exit(record->exit.status, &events->text);
    } else if (record->kind == RECORD_CALL) {
        line = (struct nested_line){record->call.time, record->call.duration,
                                    .depth = record->call.depth};
        describe_call(&record->call, &events->text);
    } else {
        return NULL;
    }
    take_trace_line(context, place, line);
    return NULL;
}

static int compare_nested(const void *left_pointer, const void *right_pointer)
{
    const struct nested_line *left = left_pointer, *right = right_pointer;
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (left->time != right->time)
        return COMPARE(left->time, right->time);
    return left->depth != right->depth ? COMPARE(left->depth, right->depth)
                                       : COMPARE(left->order, right->order);
}

static void print_nested(const struct view_context *context)
{
    enum { DEEPEST_INDENT = 100 };
    struct events *events = context->state;
    FILE *out = context->out;
    ARRAY_SORT(&events->nested, compare_nested);
    CLEANUP_ARRAY ARRAY(const struct nested_line *) open_calls = {0};
    ARRAY_FOR_EACH(line, &events->nested) {
        if (line == events->nested.items || line->thread != line[-1].thread) {
            open_calls.count = 0;
            fprintf(out, "\n%sCalls of ", view_style(context, STYLE_BOLD));
            event_print_thread(context, line->thread);
            fprintf(out, "%s\n", view_style(context, STYLE_PLAIN));
        }
        for (; open_calls.count; open_calls.count--) {
            const struct nested_line *outer = open_calls.items[open_calls.count - 1];
            if (outer->depth < line->depth && line->time - outer->time <= outer->duration)
                break;
        }
        int indent =
            2 * (int)(open_calls.count < DEEPEST_INDENT ? open_calls.count : DEEPEST_INDENT);
        fputs(event_time(context->profile, line->thread, line->time).text, out);
        fprintf(out, " %9s  %*s", line->duration < 0 ? "" : format_duration(line->duration).text,
                indent, "");
        print_text(out, line->text);
        fputc('\n', out);
        if (line->stack != PROFILE_NONE)
            event_print_frames(context, line->stack, NULL);
        if (line->depth != PROFILE_NONE)
            ARRAY_PUSH(&open_calls, line);
    }
}

static struct error *render(struct view_context *context)
{
    sample_listing_finish(&((struct events *)context->state)->samples, context);
    print_nested(context);
    bool lacks_registers = false;
    ARRAY_FOR_EACH(recording, &context->profile->recordings) {
        lacks_registers |= recording->header.no_registers;
        if (recording->probe_cost.engine && context->profile->calls)
            fprintf(context->out, "\nTracing adds about %s to each call.\n",
                    format_duration(recording->probe_cost.cost).text);
    }
    if (lacks_registers && context->profile->count)
        fputs("\nRegisters were left out of the recording, by --no-registers.\n", context->out);
    return NULL;
}

static void deinit(void *state)
{
    struct events *events = state;
    sample_listing_deinit(&events->samples);
    ARRAY_DEINIT(&events->nested);
    interner_deinit(&events->texts);
    buffer_deinit(&events->text);
}

const struct view events_view = {
    .name = "events",
    .help = "each sample, syscall, signal and call",
    .flags = VIEW_SAMPLE_RECORDS,
    .state_size = sizeof(struct events),
    .record = take_record,
    .render = render,
    .deinit = deinit,
};
