/* Turns the events of one trace into records. */
#pragma once

#include "base/array.h"
#include "report/import/ctf/event.h"

struct ctf_cpu {
    uint64_t cpu_period; /* changes whenever its thread may have gone elsewhere */
    int64_t lossy_until;
};

/* Start with the first two members, and the rest zero. */
struct ctf_trace {
    struct tasks tasks;
    const char *name;
    char *host, *kernel;
    bool started;
    int64_t begin, end;
    ARRAY(struct ctf_cpu) cpus;
    uint64_t cpu_periods;
    uint64_t epoch; /* counts the places where events were lost */
    int64_t lossy_until;
    uint64_t syscall_events, threadless_events, losses, lost_events, lost_packets;
    struct buffer result;
};

void ctf_trace_deinit(struct ctf_trace *trace);
/* The event's current thread must be filled in, if it can be known. */
void ctf_trace_add(struct ctf_trace *trace, const struct ctf_event *event);
MUST_CHECK struct error *ctf_trace_finish(struct ctf_trace *trace);

/* Reads the decoder's next trace, which is in this directory. */
MUST_CHECK struct error *ctf_read_trace(struct ctf_decoder *decoder, const char *directory,
                                        const struct record_sink *sink);
