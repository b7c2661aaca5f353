/* What the importer needs from the events of an LTTng kernel trace. */
#pragma once

#include "base/error.h"
#include "report/import/tasks.h"

enum ctf_kind {
    CTF_BEGIN,       /* name is the host, and text the kernel */
    CTF_ENTRY,       /* name, text, path of an exec, and value: the flags of a clone */
    CTF_RETURN,      /* name, or "" in old traces; text; value is the result */
    CTF_SIGNAL,      /* value is its number; text */
    CTF_SWITCH,      /* from subject to other */
    CTF_FORK,        /* subject made other */
    CTF_EXEC,        /* subject, which was other; path */
    CTF_THREAD_EXIT, /* subject */
    CTF_STATE,       /* subject existed at the start; other.pid is its parent */
    CTF_STATE_END,
    CTF_LOST_EVENTS,  /* value of them, or 0 if unknown, somewhere from time to until */
    CTF_LOST_PACKETS, /* the same */
    CTF_LOSS_EDGE,    /* a packet boundary within such a range: where the lost events were */
    CTF_FAILURE,      /* text */
    CTF_END,
};

/* An id of 0 is unknown, or the idle task. */
struct ctf_thread {
    pid_t tid, pid;
    char name[TASK_NAME_SIZE];
};

/* Has no pointers, so that it can go through a pipe. */
struct ctf_event {
    uint32_t size; /* with the strings */
    enum ctf_kind kind;
    uint32_t cpu; /* dense, from 0 */
    bool has_context;
    pid_t parent;              /* from the context */
    struct ctf_thread current; /* from the context, or later from the scheduler */
    struct ctf_thread subject, other;
    int64_t time, until, value;
    uint32_t text_offset, path_offset;
    char name[]; /* then the text and the path */
};

static inline const char *ctf_event_text(const struct ctf_event *event)
{
    return event->name + event->text_offset;
}

static inline const char *ctf_event_path(const struct ctf_event *event)
{
    return event->name + event->path_offset;
}

/* Writes the trace's events in order of time, ending with CTF_END or CTF_FAILURE. It loads
 * libbabeltrace2 for good, so call it in a process of its own. */
void ctf_decode(const char *directory, FILE *out);

/* Decodes each trace in a process of its own: the library aborts on some damaged traces, and all
 * the memory that it took is returned when the trace ends. */
struct ctf_decoder {
    pid_t pid;
    FILE *in;
    size_t traces_left;
};

MUST_CHECK struct error *ctf_decoder_init(struct ctf_decoder *decoder, char *const *directories,
                                          size_t count);
void ctf_decoder_deinit(struct ctf_decoder *decoder);
/* The caller frees the event, which is NULL at the end of each trace. */
MUST_CHECK struct error *ctf_decoder_next(struct ctf_decoder *decoder, struct ctf_event **event);
