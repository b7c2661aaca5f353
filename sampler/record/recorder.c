#include "sampler/record/recorder.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/version.h"
#include "format/pace.h"
#include "format/writer.h"
#include "sampler/inspect/contention/contention.h"
#include "sampler/inspect/runtime/names.h"
#include "sampler/inspect/wait/observer.h"
#include "sampler/record/host_records.h"
#include "sampler/record/kernel_names.h"
#include "sampler/record/pipeline_queue.h"

#include <sys/utsname.h>

#define FLUSH_INTERVAL (240 * NS_PER_MS)
#define DUMP_TICK (3 * NS_PER_MS)
#define DUMP_GLANCE (20 * NS_PER_MS)
#define DUMP_LONGEST_EXTENSION (2 * NS_PER_SECOND)
#define DUMP_LONGEST_WITH_BREAKS (6 * NS_PER_SECOND)
enum { FLUSH_SIZE = 1 << 20, DUMP_FEWEST_ROUNDS = 2 };

struct recorder {
    const struct settings *settings;
    struct pipeline *pipeline;
    struct output *output;
    struct control *control;
    struct header_record method;
    struct module_cache *modules;
    struct stack_builder *stacks;
    struct wait_observer *observer;
    struct contention *contention;
    struct roster roster;
    struct kernel_names kernel_names;
    struct runtime_names runtime_names;
    struct runtime_watch runtimes; /* of all processes, at the last tick */

    struct buffer text; /* not yet written */
    struct totals_record totals, before_segment;
    int64_t start, next_flush, next_tick, next_poll; /* monotonic; start is 0 until ITEM_START */
    int64_t first_round_length;
    int64_t unwatched; /* in breaks of the rounds since the first */
    struct pace pace;
    bool ended;
    struct error *error;
};

static struct error *accept_record(void *context, const struct record *record)
{
    struct recorder *recorder = context;
    record_write(record, &recorder->text);
    return NULL;
}

static void watch_process(void *context, pid_t pid)
{
    pipeline_send_watch(((struct recorder *)context)->pipeline, pid);
}

static void note_outcome(struct recorder *recorder, struct error *error)
{
    recorder->error = error;
    if (error)
        control_request_end(recorder->control);
}

static void flush(struct recorder *recorder)
{
    if (!recorder->start)
        return;
    if (!recorder->error && recorder->text.length)
        note_outcome(recorder,
                     output_write(recorder->output, recorder->text.data, recorder->text.length));
    recorder->text.length = 0;
    recorder->next_flush = clock_monotonic() + FLUSH_INTERVAL;
}

/* In every file, so that none is taken for a whole trace. */
static void write_filter_note(struct recorder *recorder)
{
    const struct trace_settings *trace = &recorder->settings->trace;
    if (!trace->slower_than && !trace->keeps_failed)
        return;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append_string(&text, "The recording is filtered: it has only the syscalls that ");
    if (trace->keeps_failed)
        buffer_append_string(&text, trace->slower_than ? "failed or " : "failed");
    if (trace->slower_than)
        buffer_printf(&text, "took at least %g ms", (double)trace->slower_than / NS_PER_MS);
    buffer_append_string(&text, ", so its counts and times are not totals.");
    struct note_record note = {
        .time = clock_unix(), .topic = NOTE_FILTERED, .text = buffer_string(&text)};
    record_write(&(struct record){RECORD_NOTE, .note = note}, &recorder->text);
}

static void write_header(struct recorder *recorder)
{
    const struct sampling_settings *sampling = &recorder->settings->sampling;
    const struct header_record *method = &recorder->method;
    struct utsname system = {0};
    bool is_of_this_host = !method->source && uname(&system) == 0;
    struct header_record header = {
        .version = FORMAT_VERSION,
        .tool = "psample " PSAMPLE_VERSION,
        .time = clock_unix(),
        .host = is_of_this_host ? system.nodename : NULL,
        .kernel = is_of_this_host ? system.release : NULL,
        .engine = method->engine,
        .unwinder = unwinder_names[sampling->unwinder],
        .event = method->event,
        .interval = method->interval,
        .period = method->period,
        .source = method->source,
        .tells_waiting = !sampling->event && is_of_this_host,
        .machine_wide = recorder->settings->targets.machine_wide,
        .no_registers = recorder->settings->output.no_registers,
    };
    record_write(&(struct record){RECORD_HEADER, .header = header}, &recorder->text);
    write_filter_note(recorder);
    if (is_of_this_host)
        host_records_write_origin(recorder->settings, &recorder->text);
}

static void poll_spaces(struct recorder *recorder)
{
    for (struct roster_process *process = recorder->roster.processes; process;
         process = process->hh.next)
        space_poll(process->space);
    recorder->next_poll = clock_monotonic() + NS_PER_SECOND;
}

static void tick_runtimes(struct recorder *recorder, int64_t now, bool last)
{
    struct runtime_watch all = {0};
    for (struct roster_process *process = recorder->roster.processes; process;
         process = process->hh.next) {
        struct runtime_watch watch = runtime_tick(process->runtime, now, last);
        all.wants_more |= watch.wants_more;
        if (watch.hung_since && (!all.hung_since || watch.hung_since < all.hung_since))
            all.hung_since = watch.hung_since;
    }
    recorder->runtimes = all;
}

static void end_segment(struct recorder *recorder)
{
    poll_spaces(recorder);
    wait_observer_tick(recorder->observer, clock_unix(), true);
    tick_runtimes(recorder, clock_unix(), true);
    struct totals_record *all = &recorder->totals, *before = &recorder->before_segment;
    struct pause_totals pauses = pipeline_pauses(recorder->pipeline);
    all->stops = pauses.stops;
    all->pause_total = pauses.total;
    struct totals_record segment = {
        .time = clock_unix(),
        .rounds = all->rounds - before->rounds,
        .samples = all->samples - before->samples,
        .whole = all->whole - before->whole,
        .stops = all->stops - before->stops,
        .pause_total = all->pause_total - before->pause_total,
        .pause_longest = pauses.longest,
    };
    *before = *all;
    host_records_write_channels(recorder->settings, &recorder->roster, &recorder->text);
    record_write(&(struct record){RECORD_TOTALS, .totals = segment}, &recorder->text);
    flush(recorder);
}

static void begin_segment(struct recorder *recorder)
{
    if (!recorder->error)
        note_outcome(recorder, output_next_segment(recorder->output));
    write_header(recorder);
    module_cache_forget_sent(recorder->modules);
    kernel_names_forget_sent(&recorder->kernel_names);
    runtime_names_forget_sent(&recorder->runtime_names);
    contention_forget_sent(recorder->contention);
    roster_introduce(&recorder->roster, &recorder->text);
}

static void remove_process(struct recorder *recorder, pid_t pid)
{
    struct roster_process *process = roster_find_process(&recorder->roster, pid);
    if (!process)
        return;
    space_poll(process->space);
    wait_observer_process_gone(recorder->observer, pid);
    contention_process_gone(recorder->contention, pid);
    roster_remove_process(&recorder->roster, process);
}

static void add_process(struct recorder *recorder, const struct queue_item *item,
                        char *introduction)
{
    pid_t pid = item->process.pid;
    bool has_rank = !recorder->settings->targets.machine_wide &&
                    host_records_add_launch(item->process.handle, &introduction);
    struct roster_process entry = {
        .pid = pid,
        .related = item->process.related,
        .has_rank = has_rank,
        .handle = target_share(item->process.handle),
        .space = space_create(recorder->modules, pid, item->process.machine, item->process.handle),
        .introduction = introduction,
    };
    if (entry.handle && !recorder->settings->sampling.no_runtime)
        entry.runtime = runtime_create(&(struct runtime_host){recorder->settings, entry.handle,
                                                              entry.space, &recorder->runtime_names,
                                                              recorder->runtime_names.sink});
    struct roster_process *earlier = roster_find_process(&recorder->roster, pid);
    if (earlier)
        space_inherit_root(entry.space, earlier->space);
    remove_process(recorder, pid);
    buffer_append_string(&recorder->text, introduction);

    struct roster_process *parent =
        roster_find_process(&recorder->roster, item->process.forked_from);
    if (parent && item->process.forked_from)
        space_inherit(entry.space, parent->space);
    roster_add_process(&recorder->roster, &entry);
    /* The viewer reads the C library's debug file while the threads are still being listed. */
    if (recorder->settings->hang.dump && !recorder->settings->targets.command && entry.handle &&
        !entry.related)
        space_introduce(entry.space);
}

static void add_mapping(struct recorder *recorder, const struct mapping_record *mapping)
{
    struct roster_process *process = roster_find_process(&recorder->roster, mapping->pid);
    if (process)
        space_add_mapping(process->space, mapping);
}

static void add_listing(struct recorder *recorder, pid_t pid, const struct listing *listing)
{
    struct roster_process *process = roster_find_process(&recorder->roster, pid);
    if (process)
        space_add_listing(process->space, listing);
}

static void write_snapshot(struct recorder *recorder, const struct queue_item *item)
{
    struct snapshot *snapshot = item->snapshot;
    struct roster_process *process = roster_find_process(&recorder->roster, snapshot->pid);
    struct roster_thread *thread = roster_find_thread(&recorder->roster, snapshot->tid);
    struct built_stack built =
        stack_builder_build(recorder->stacks, process, thread, snapshot,
                            item->kind == ITEM_SAMPLE && !snapshot->is_prompt);
    struct call_stack stack = built.woven;
    if (snapshot->is_prompt) {
        contention_prompt_stack(recorder->contention, snapshot, &stack);
        return;
    }
    if (item->kind == ITEM_SYSCALL_STACK) {
        struct syscall_stack_record record = {snapshot->pid, snapshot->tid, stack};
        record_write(&(struct record){RECORD_SYSCALL_STACK, .syscall_stack = record},
                     &recorder->text);
        return;
    }

    kernel_names_announce(&recorder->kernel_names, snapshot->kernel_frames,
                          snapshot->kernel_frame_count,
                          (struct record_sink){accept_record, recorder});
    struct record record = {RECORD_SAMPLE, .sample = {
                                               .time = snapshot->time,
                                               .tid = snapshot->tid,
                                               .state = snapshot->state,
                                               .syscall = snapshot->syscall,
                                               .count = snapshot->count,
                                               .waiting = snapshot->waiting,
                                               .held = snapshot->mark.run_count != 0,
                                               .in_kernel = snapshot->in_kernel,
                                               .machine = snapshot->machine,
                                               .registers = snapshot->registers,
                                               .stack = stack,
                                           }};
    if (recorder->settings->output.no_registers)
        record.sample.registers.known = 0;
    record_write(&record, &recorder->text);
    if (thread)
        thread->has_sample = true;
    recorder->totals.samples++;
    recorder->totals.whole += stack.end == STACK_WHOLE && !call_stack_has_guess(&stack);
    if (!process || !process->handle || recorder->settings->sampling.event)
        return;
    const struct observed_sample observed = {process->handle,
                                             process->space,
                                             process->runtime,
                                             snapshot,
                                             &built.native,
                                             built.hints,
                                             recorder->totals.rounds == 1};
    if (!recorder->settings->targets.machine_wide)
        contention_sample(recorder->contention, &observed, &stack);
    wait_observer_sample(recorder->observer, &observed);
}

static void begin_round(struct recorder *recorder, int64_t time)
{
    struct pace_break pause = pace_add_round(&recorder->pace, time);
    if (pause.length)
        wait_observer_resume(recorder->observer, pause);
    if (++recorder->totals.rounds == DUMP_FEWEST_ROUNDS)
        recorder->first_round_length = clock_monotonic() - recorder->start;
    else
        recorder->unwatched += pause.length;
    contention_begin_round(recorder->contention);
}

static void handle(struct recorder *recorder, const struct queue_item *item, const char *text)
{
    switch (item->kind) {
    case ITEM_WARNING:
        message_warning("%.*s", (int)item->text_length, text);
        return;
    case ITEM_PROCESS:
        add_process(recorder, item, mem_strndup(text, item->text_length));
        return;
    case ITEM_TEXT:
        break;
    case ITEM_START:
        recorder->start = clock_monotonic();
        break;
    case ITEM_SEGMENT:
        end_segment(recorder);
        begin_segment(recorder);
        break;
    case ITEM_ROUND:
        begin_round(recorder, item->round_time);
        break;
    case ITEM_PROCESS_END:
        remove_process(recorder, item->process.pid);
        break;
    case ITEM_THREAD:
        roster_set_thread(&recorder->roster, item->thread.pid, item->thread.tid,
                          mem_strndup(text, item->text_length));
        break;
    case ITEM_THREAD_END:
        wait_observer_thread_gone(recorder->observer, item->thread.tid);
        contention_thread_gone(recorder->contention, item->thread.tid);
        roster_remove_thread(&recorder->roster, item->thread.tid);
        break;
    case ITEM_MAPPING:
        add_mapping(recorder, item->mapping);
        break;
    case ITEM_LISTING:
        add_listing(recorder, item->listing.pid, item->listing.mappings);
        break;
    case ITEM_SAMPLE:
    case ITEM_SYSCALL_STACK:
        if (!recorder->error)
            write_snapshot(recorder, item);
        break;
    case ITEM_END:
        end_segment(recorder);
        recorder->ended = true;
        break;
    }
    buffer_append(&recorder->text, text, item->text_length);
}

static bool dump_has_seen_enough(const struct recorder *recorder, int64_t now)
{
    int64_t duration = recorder->settings->sampling.duration;
    int64_t overtime = now - recorder->start - (duration ? duration : DUMP_GLANCE);
    int64_t beyond = overtime - recorder->unwatched;
    if (recorder->totals.rounds < DUMP_FEWEST_ROUNDS)
        return false;
    /* On a machine that is slow enough, the breaks never end. */
    if (overtime - recorder->first_round_length > DUMP_LONGEST_WITH_BREAKS)
        return true;
    if (beyond < 0 || !pace_is_current(&recorder->pace, clock_to_unix(now)))
        return false;
    /* A running thread's first sample can come rounds later. */
    return beyond - recorder->first_round_length > DUMP_LONGEST_EXTENSION ||
           (!roster_has_unsampled_thread(&recorder->roster) && !recorder->runtimes.wants_more &&
            !wait_observer_wants_more(recorder->observer));
}

static void tick(struct recorder *recorder, int64_t now)
{
    const struct hang_settings *hang = &recorder->settings->hang;
    recorder->next_tick = now + (hang->dump ? DUMP_TICK : FLUSH_INTERVAL);
    if (!recorder->start)
        return;
    wait_observer_tick(recorder->observer, clock_to_unix(now), false);
    tick_runtimes(recorder, clock_to_unix(now), false);
    int64_t hung_since = recorder->runtimes.hung_since;
    /* Those looks can take so long that the threads have moved on, in rounds yet to be read. */
    if (hang->until_hang && pace_is_current(&recorder->pace, clock_unix()) &&
        (wait_observer_found_hang(recorder->observer) ||
         (hung_since && clock_to_unix(now) - hung_since >= hang->until_hang))) {
        output_keep(recorder->output);
        recorder->control->found_hang = true;
        control_request_end(recorder->control);
    } else if (hang->dump && !hang->until_hang && dump_has_seen_enough(recorder, now)) {
        control_request_end(recorder->control);
    }
    if (now >= recorder->next_poll)
        poll_spaces(recorder);
    /* Ticks come a little late, so flushing at the next one could take twice as long. The viewer of
     * --dump reads debug files while we sample. */
    if (hang->dump || now + FLUSH_INTERVAL / 2 >= recorder->next_flush)
        flush(recorder);
}

static void receive(struct recorder *recorder)
{
    const struct batch *batch = pipeline_receive(recorder->pipeline, recorder->next_tick);
    ARRAY_FOR_EACH(item, &batch->items) {
        if (recorder->ended)
            break;
        handle(recorder, item, item->text_length ? batch->text.data + item->text_start : "");
        if (recorder->text.length >= FLUSH_SIZE)
            flush(recorder);
    }
    if (!recorder->ended && batch->has_samples)
        contention_find_holders(recorder->contention);
    recorder->control->stacks = recorder->totals.samples;
    recorder->control->whole_stacks = recorder->totals.whole;
    int64_t now = clock_monotonic();
    if (!recorder->ended && now >= recorder->next_tick)
        tick(recorder, now);
}

struct error *recorder_run(const struct recorder_host *host)
{
    const struct settings *settings = host->settings;
    struct recorder recorder = {.settings = settings,
                                .pipeline = host->pipeline,
                                .output = host->output,
                                .control = host->control,
                                .method = host->method,
                                .pace.interval = settings->sampling.interval};
    struct record_sink sink = {accept_record, &recorder};
    recorder.runtime_names.sink = sink;
    recorder.modules = module_cache_create(&settings->output, sink);
    recorder.stacks = stack_builder_create(settings, host->pipeline, host->stop_blocked);
    recorder.observer = wait_observer_create(
        &(struct wait_observer_host){settings, sink, watch_process, &recorder});
    recorder.contention = contention_create(sink);

    write_header(&recorder);
    while (!recorder.ended)
        receive(&recorder);
    if (!recorder.error && recorder.start)
        recorder.error = output_finish(host->output);

    wait_observer_destroy(recorder.observer);
    contention_destroy(recorder.contention);
    stack_builder_destroy(recorder.stacks);
    kernel_names_deinit(&recorder.kernel_names);
    roster_deinit(&recorder.roster);
    runtime_names_deinit(&recorder.runtime_names);
    module_cache_destroy(recorder.modules);
    buffer_deinit(&recorder.text);
    return recorder.error;
}
