#include "report/model/builder_parts.h"

#include "format/reader.h"
#include "format/syscalls.h"
#include "report/model/limits.h"

#include <inttypes.h>
#include <sys/param.h>

static bool in_window(const struct recording_state *recording, int64_t time)
{
    return time >= recording->from && time <= recording->to;
}

/* The first recording with samples sets the unit, and the others must count the same thing. */
static struct error *agree_on_unit(struct builder *builder)
{
    struct profile *profile = builder->profile;
    const struct header_record *header = &builder_recording(builder)->header;
    const char *event = header->event ? header->event : builder_string(builder, "wall");
    enum profile_unit unit = header->interval > 0 ? UNIT_NANOSECONDS
                             : header->period     ? UNIT_EVENTS
                                                  : UNIT_SAMPLES;
    builder->recording.unit = header->interval > 0 ? (uint64_t)header->interval
                              : header->period     ? header->period
                                                   : 1;
    if (!builder->first_unit) {
        builder->first_unit = builder->recording.unit;
        profile->event = event;
        profile->unit = unit;
        return NULL;
    }
    if (event != profile->event)
        return error_create("samples of %s cannot be added to samples of %s", event,
                            profile->event);
    builder->units_differ |= builder->recording.unit != builder->first_unit;
    if (unit != profile->unit)
        profile->unit = UNIT_SAMPLES;
    return NULL;
}

static struct error *add_count(struct builder *builder, uint32_t index, struct sample_counts counts)
{
    struct profile *profile = builder->profile;
    uint32_t bucket = builder->threads.items[index].sample.bucket;
    if (!counts.all || profile_process_of(profile, index)->related)
        return NULL;
    if (counts.all > SAMPLE_TOTAL_LIMIT - profile->count - profile->filtered_out)
        return error_create("more than %" PRIu64 " samples", SAMPLE_TOTAL_LIMIT);
    struct sample_counts kept = filter_counts(&builder->filter, counts);
    uint64_t count = bucket == PROFILE_NONE ? 0 : kept.all;
    profile->filtered_out += counts.all - count;
    if (!count)
        return NULL;
    uint64_t amount;
    if (__builtin_mul_overflow(count, builder->recording.unit, &amount) ||
        amount > INT64_MAX - profile->amount)
        return error_create("the samples stand for more than 2^63 nanoseconds or events");
    profile->buckets.items[bucket].count += count;
    profile->buckets.items[bucket].amount += amount;
    profile->buckets.items[bucket].on_cpu += kept.on_cpu;
    profile->buckets.items[bucket].on_cpu_amount += kept.on_cpu * builder->recording.unit;
    profile->count += count;
    profile->amount += amount;
    struct profile_thread *thread = &profile->threads.items[index];
    *(activity_is_running(&thread->last.activity) ? &thread->running : &thread->blocked) += count;
    thread->on_cpu += kept.on_cpu;
    thread->selected = true;
    return NULL;
}

static int64_t later_by(int64_t time, uint64_t count, int64_t interval)
{
    int64_t length, sum;
    if (__builtin_mul_overflow(count, interval, &length) ||
        __builtin_add_overflow(time, length, &sum))
        return INT64_MAX;
    return sum;
}

/* A span lasts until the thread's next record, unless that comes much later than the sample stands
 * for: rounds are jittered, but a thread that leaves the processor leaves no record. */
static int64_t span_end(const struct builder *builder, const struct profile_last_sample *last,
                        const struct open_sample *sample, int64_t next)
{
    const struct header_record *header = &builder_recording(builder)->header;
    if (header->interval <= 0)
        return header->period || next == INT64_MAX ? last->until : next;
    uint64_t count = last->until == last->time && sample->counts.all ? sample->counts.all : 1;
    return next <= later_by(last->until, 2 * count, header->interval) && next != INT64_MAX
               ? next
               : later_by(last->until, count, header->interval);
}

static struct error *emit_span(struct builder *builder, const struct profile_last_sample *last,
                               const struct open_sample *sample, uint64_t count, int64_t next)
{
    const struct recording_state *recording = &builder->recording;
    struct profile_span span = {
        .activity = last->activity,
        .count = count,
        .on_cpu = filter_counts(&builder->filter, sample->counts).on_cpu,
        .lock = sample->lock_use == PROFILE_NONE
                    ? PROFILE_NONE
                    : builder->profile->lock_uses.items[sample->lock_use].lock,
    };
    const struct wait_record *wait = builder->profile->threads.items[last->activity.thread].wait;
    if (wait) {
        span.kind = wait->kind;
        span.object = builder_string(builder, wait->object);
    }
    span.start = last->time > recording->from ? last->time : recording->from;
    span.end = span_end(builder, last, sample, next);
    span.end = span.end < recording->to ? span.end : recording->to;
    span.end = span.end > span.start ? span.end : span.start;
    if (builder->options.timeline)
        ARRAY_PUSH(&builder->profile->timeline, span);
    return builder->options.span ? builder->options.span(builder->options.context, &span) : NULL;
}

struct error *samples_close(struct builder *builder, uint32_t index, int64_t next)
{
    const struct recording_state *recording = &builder->recording;
    struct open_sample *sample = &builder->threads.items[index].sample;
    if (!sample->open)
        return NULL;
    sample->open = false;
    lock_uses_end_wait(builder, sample);
    struct profile_thread *thread = &builder->profile->threads.items[index];
    thread->last.over = next != INT64_MAX;
    uint64_t repeats = 0;
    if (sample->held) {
        if (recording->round_total > sample->round_mark)
            repeats = recording->round_total - sample->round_mark;
        if (recording->previous_round_time > thread->last.until)
            thread->last.until = recording->previous_round_time;
        if (thread->last.until > thread->last_seen)
            thread->last_seen = thread->last.until;
        TRY(add_count(builder, index, (struct sample_counts){repeats, 0}));
    }
    struct sample_counts counts = {sample->counts.all + repeats, sample->counts.on_cpu};
    uint64_t count = filter_counts(&builder->filter, counts).all;
    if (count && sample->bucket != PROFILE_NONE &&
        (builder->options.timeline || builder->options.span))
        return emit_span(builder, &thread->last, sample, count, next);
    return NULL;
}

struct error *samples_interrupt(struct builder *builder, uint32_t index, int64_t time)
{
    if (builder->recording.past_window)
        return NULL;
    TRY(samples_close(builder, index, time));
    waits_end(builder, index);
    return NULL;
}

static void close_round(struct builder *builder)
{
    struct recording_state *recording = &builder->recording;
    lock_uses_end_round(builder);
    recording->rounds_closed++;
    recording->round_total += recording->round_count;
    recording->round_count = 0;
    recording->previous_round_time = recording->round_time;
}

struct error *samples_end_recording(struct builder *builder)
{
    close_round(builder);
    lock_uses_end_recording(&builder->locks);
    for (size_t i = builder->recording.first_thread; i < builder->threads.count; i++)
        TRY(samples_close(builder, (uint32_t)i, INT64_MAX));
    return NULL;
}

static void refresh_holds(struct builder *builder)
{
    for (size_t i = builder->recording.first_thread; i < builder->threads.count; i++) {
        struct open_sample *sample = &builder->threads.items[i].sample;
        if (sample->open)
            lock_uses_count_repeats(builder, sample);
        struct profile_last_sample *last = &builder->profile->threads.items[i].last;
        if (sample->open && sample->held && builder->recording.previous_round_time > last->until)
            last->until = builder->recording.previous_round_time;
    }
}

struct error *samples_add_round(struct builder *builder, const struct round_record *round)
{
    struct recording_state *recording = &builder->recording;
    struct profile_recording *recorded = builder_recording(builder);
    recorded->rounds++;
    recorded->intervals += round->count;
    if (recording->past_window)
        return NULL;
    if (round->time > recording->to) {
        recording->past_window = true;
        return samples_end_recording(builder);
    }
    close_round(builder);
    if (recording->round_total > SAMPLE_TOTAL_LIMIT)
        return error_create("more than %" PRIu64 " rounds", SAMPLE_TOTAL_LIMIT);
    recording->in_rounds = !recorded->header.event || strcmp(recorded->header.event, "wall") == 0;
    recording->round_time = round->time;
    recorded->last_round = recording->in_rounds ? round->time : 0;
    struct pace_break pause = pace_add_round(&recording->pace, round->time);
    if (recording->in_rounds && recorded->first_sample)
        recorded->unwatched +=
            break_since(pause, MAX(recorded->first_sample, recording->from) + recorded->unwatched);
    recording->round_count = in_window(recording, round->time) ? round->count : 0;
    if (builder->options.live)
        refresh_holds(builder);
    return NULL;
}

static struct error *intern_stack(struct builder *builder, const struct sample_record *sample,
                                  struct reader *lazy_reader, struct record_place *place)
{
    struct code_space *space = &builder->processes.items[place->process].space;
    if (!lazy_reader) {
        place->stack = code_space_stack(space, &builder->code, &sample->stack);
        return NULL;
    }
    uint32_t *cached = code_space_cached_stack(space, reader_stack_text(lazy_reader));
    if (*cached == PROFILE_NONE) {
        struct call_stack stack;
        TRY(reader_expand_stack(lazy_reader, &stack));
        *cached = code_space_stack(space, &builder->code, &stack);
    }
    place->stack = *cached;
    return NULL;
}

static const char *name_syscall(struct builder *builder, enum machine machine, int32_t number)
{
    if (number < 0)
        return NULL;
    const char *name = syscall_name(machine, number);
    CLEANUP_FREE char *numbered = name ? NULL : mem_format("syscall_%d", number);
    return builder_string(builder, name ? name : numbered);
}

static struct bucket_slot *find_slot(struct builder *builder, const struct sample_record *sample,
                                     const struct record_place *place)
{
    enum machine machine = sample->machine != MACHINE_UNKNOWN
                               ? sample->machine
                               : builder->profile->processes.items[place->process].machine;
    bool in_syscall = sample->syscall >= 0;
    char state = (char)(sample->state ? sample->state : in_syscall ? 'S' : 'R');
    const struct {
        uint32_t thread, stack;
        int32_t syscall;
        uint8_t state, in_kernel;
        uint16_t machine;
    } key = {place->thread,  place->stack,      sample->syscall,
             (uint8_t)state, sample->in_kernel, (uint16_t)(in_syscall ? machine : MACHINE_UNKNOWN)};
    bool added;
    uint32_t id = intern(&builder->bucket_keys, &key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&builder->bucket_slots,
                   (struct bucket_slot){
                       .syscall_name = name_syscall(builder, machine, sample->syscall),
                       .bucket = PROFILE_NONE,
                       .state = state,
                       .passes = filter_passes_state(&builder->filter, state) &&
                                 filter_passes_names(&builder->filter, place->stack, NULL),
                   });
    return &builder->bucket_slots.items[id];
}

static void remember_last(struct profile_last_sample *last, const struct sample_record *sample,
                          const struct profile_activity *activity)
{
    bool same = last->activity.stack == activity->stack && last->activity.state == activity->state;
    *last = (struct profile_last_sample){
        .activity = *activity,
        .time = sample->time,
        .held = sample->held,
        .until = sample->time,
        .same_since = same ? last->same_since : sample->time,
    };
}

struct error *samples_add(struct builder *builder, const struct sample_record *sample,
                          struct reader *lazy_reader, struct record_place *place, bool *passes)
{
    const struct recording_state *recording = &builder->recording;
    int64_t time = recording->in_rounds ? recording->round_time : sample->time;
    *passes = false;
    TRY(tasks_thread(builder, 0, sample->tid, sample->time, place));
    TRY(intern_stack(builder, sample, lazy_reader, place));
    if (recording->past_window || time > recording->to)
        return NULL;
    if (!recording->unit)
        TRY(agree_on_unit(builder));
    TRY(samples_interrupt(builder, place->thread, sample->time));

    struct profile *profile = builder->profile;
    struct thread_state *thread = &builder->threads.items[place->thread];
    struct bucket_slot *slot = find_slot(builder, sample, place);
    const struct profile_activity activity = {place->thread, place->stack, slot->syscall_name,
                                              slot->state, sample->in_kernel};
    remember_last(&profile->threads.items[place->thread].last, sample, &activity);
    if (profile->processes.items[place->process].launch.launcher)
        call_sites_follow(&builder->call_sites, profile, &profile->threads.items[place->thread]);
    if (thread->ended_wait && !activity_is_running(&activity))
        waits_forget_ended(builder, place->thread);
    bool runs = activity_is_running(&activity);
    builder_recording(builder)->running_samples += runs;
    builder_recording(builder)->syscall_exits += runs && activity.syscall;
    struct sample_counts counts = {0};
    if (in_window(recording, time))
        counts = (struct sample_counts){sample->count, runs ? sample->count - sample->waiting : 0};
    bool is_wanted = thread->passes && slot->passes;
    if (is_wanted && slot->bucket == PROFILE_NONE) {
        slot->bucket = (uint32_t)profile->buckets.count;
        ARRAY_PUSH(&profile->buckets, (struct profile_bucket){.activity = activity});
    }
    profile->threads.items[place->thread].samples++;
    thread->sample = (struct open_sample){
        .lock_use = PROFILE_NONE,
        .open = true,
        .held = sample->held,
        .bucket = is_wanted ? slot->bucket : PROFILE_NONE,
        .counts = counts,
        .round_mark = recording->round_total + recording->round_count,
    };
    /* A sample from before the window may be held into it. */
    *passes = is_wanted && (filter_counts(&builder->filter, counts).all || sample->held);
    return add_count(builder, place->thread, counts);
}
