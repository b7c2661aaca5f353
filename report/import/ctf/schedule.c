/* Gives each event its thread. An event waits here when the answer lies ahead: a CPU's first thread
 * is named when it is switched out, and the processes at the start by a state dump soon after. */
#include "report/import/ctf/trace.h"

enum { WAITING_BYTES_LIMIT = 8 << 20 };

struct waiting_event {
    struct ctf_event *event;
    bool threadless;
    uint64_t earlier; /* the number of the CPU's threadless event before this one, or 0 */
};

struct running {
    bool known;
    struct ctf_thread thread;
    uint64_t latest_threadless;
};

struct cpu_schedule {
    struct ctf_trace *trace;
    ARRAY(struct running) cpus;
    ARRAY(struct waiting_event) waiting; /* events are numbered from 1 */
    uint64_t dropped;                    /* from the front of the array */
    size_t first, waiting_bytes;
    bool state_known;
};

static void schedule_deinit(struct cpu_schedule *schedule)
{
    for (size_t i = schedule->first; i < schedule->waiting.count; i++)
        free(schedule->waiting.items[i].event);
    ARRAY_DEINIT(&schedule->waiting);
    ARRAY_DEINIT(&schedule->cpus);
}

/* The CPU's threadless events were this thread's; with a tid of 0, nobody will know. */
static void settle(struct cpu_schedule *schedule, struct running *cpu,
                   const struct ctf_thread *thread)
{
    for (uint64_t number = cpu->latest_threadless; number > schedule->dropped + schedule->first;) {
        struct waiting_event *item = &schedule->waiting.items[number - schedule->dropped - 1];
        item->event->current = *thread;
        item->threadless = false;
        number = item->earlier;
    }
    cpu->latest_threadless = 0;
}

static void observe(struct cpu_schedule *schedule, struct running *cpu,
                    const struct ctf_event *event)
{
    switch (event->kind) {
    case CTF_SWITCH:
    case CTF_FORK:
    case CTF_THREAD_EXIT:
    case CTF_EXEC:
        settle(schedule, cpu,
               event->kind == CTF_EXEC && event->other.tid ? &event->other : &event->subject);
        cpu->known = true;
        cpu->thread = event->kind == CTF_SWITCH ? event->other : event->subject;
        break;
    case CTF_LOST_EVENTS:
    case CTF_LOST_PACKETS:
    case CTF_LOSS_EDGE:
        settle(schedule, cpu, &(struct ctf_thread){0});
        cpu->known = false;
        break;
    case CTF_STATE_END:
        schedule->state_known = true;
        break;
    default:
        break;
    }
}

static void release(struct cpu_schedule *schedule, bool at_end)
{
    for (; schedule->first < schedule->waiting.count; schedule->first++) {
        struct waiting_event *item = &schedule->waiting.items[schedule->first];
        if (!at_end && schedule->waiting_bytes < WAITING_BYTES_LIMIT &&
            (item->threadless || !schedule->state_known))
            break;
        schedule->state_known = true;
        ctf_trace_add(schedule->trace, item->event);
        schedule->waiting_bytes -= item->event->size;
        free(item->event);
    }
    size_t left = schedule->waiting.count - schedule->first;
    if (!schedule->first || left > schedule->first)
        return;
    memmove(schedule->waiting.items, schedule->waiting.items + schedule->first,
            left * sizeof *schedule->waiting.items);
    schedule->dropped += schedule->first;
    schedule->waiting.count = left;
    schedule->first = 0;
}

static void add(struct cpu_schedule *schedule, struct ctf_event *event)
{
    if (event->kind == CTF_STATE && !schedule->state_known) {
        ctf_trace_add(schedule->trace, event);
        free(event);
        return;
    }
    ARRAY_EXTEND_TO(&schedule->cpus, (size_t)event->cpu + 1);
    struct running *cpu = &schedule->cpus.items[event->cpu];
    observe(schedule, cpu, event);
    struct waiting_event item = {.event = event};
    bool needs_thread =
        !event->has_context &&
        (event->kind == CTF_ENTRY || event->kind == CTF_RETURN || event->kind == CTF_SIGNAL);
    if (needs_thread && cpu->known) {
        event->current = cpu->thread;
    } else if (needs_thread) {
        item.threadless = true;
        item.earlier = cpu->latest_threadless;
        cpu->latest_threadless = schedule->dropped + schedule->waiting.count + 1;
    }
    ARRAY_PUSH(&schedule->waiting, item);
    schedule->waiting_bytes += event->size;
    release(schedule, false);
}

struct error *ctf_read_trace(struct ctf_decoder *decoder, const char *directory,
                             const struct record_sink *sink)
{
    CLEANUP(ctf_trace_deinit) struct ctf_trace trace = {.tasks = {.sink = sink}, .name = directory};
    CLEANUP(schedule_deinit) struct cpu_schedule schedule = {.trace = &trace};
    while (!trace.tasks.error) {
        struct ctf_event *event;
        TRY(error_context(ctf_decoder_next(decoder, &event), "%s", directory));
        if (!event)
            break;
        add(&schedule, event);
    }
    release(&schedule, true);
    return ctf_trace_finish(&trace);
}
