#include "report/view/terminal/events_samples.h"

#include "report/view/trace_print.h"

#include <inttypes.h>

/* A sample that counts again in each round. */
struct held_sample {
    struct sample_record sample;
    uint32_t thread;
    uint64_t round; /* its own */
    bool shown;     /* false while it is before --from */
};

struct short_text event_time(const struct profile *profile, uint32_t thread, int64_t time)
{
    return trace_time(&profile->recordings.items[profile_process_of(profile, thread)->recording],
                      time);
}

void event_print_thread(const struct view_context *context, uint32_t index)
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

void event_print_frames(const struct view_context *context, uint32_t index,
                        const struct call_stack *recorded)
{
    const struct profile *profile = context->profile;
    const struct profile_stack *stack = &profile->stacks.items[index];
    CLEANUP(buffer_deinit) struct buffer label = {0};
    size_t next_recorded = 0;
    for (uint32_t depth = 0, entry = 0; depth < stack->frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, index, depth);
        label.length = 0;
        if (recorded && next_recorded < recorded->frame_count &&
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

void sample_listing_take(struct sample_listing *listing, const struct view_context *context,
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

void sample_listing_finish(struct sample_listing *listing, const struct view_context *context)
{
    close_round(listing, context, true);
}

void sample_listing_deinit(struct sample_listing *listing)
{
    ARRAY_DEINIT(&listing->held);
    ARRAY_DEINIT(&listing->held_slots);
}
