/* The grammar of one line of a strace log. Nothing here changes or keeps the text. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

struct text_span {
    const char *start;
    size_t length;
};

static inline struct text_span span_between(const char *start, const char *end)
{
    return (struct text_span){start, (size_t)(end - start)};
}

static inline bool span_is(struct text_span span, const char *text)
{
    return span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}

enum strace_clock {
    STRACE_NO_CLOCK,
    STRACE_TIME_OF_DAY, /* -t, -tt */
    STRACE_UNIX_TIME,   /* -ttt */
    STRACE_TIME_DELTA,  /* -r */
};

/* What comes before the call, the signal or the exit. */
struct strace_prefix {
    pid_t tid;                /* 0 for none */
    bool pid_column;          /* as with -o; otherwise "[pid N]" */
    struct text_span command; /* -Y */
    enum strace_clock clock;
    bool fractional; /* the time has decimals */
    int64_t time;
};

enum strace_kind {
    STRACE_CALL,    /* name(arguments */
    STRACE_RESUMED, /* <... name resumed>arguments */
    STRACE_SIGNAL,  /* name, and its details in arguments */
    STRACE_STOPPED,
    STRACE_EXIT,       /* value is the status, as from wait */
    STRACE_SUPERSEDED, /* value is the thread that called exec */
    STRACE_ATTACHED,   /* value is the thread; name is " with N threads" or empty */
    STRACE_DETACHED,   /* value is the thread */
};

enum strace_ending {
    STRACE_OPEN, /* the line stops in the middle of the call */
    STRACE_SUSPENDED,
    STRACE_RETURNED,
    STRACE_NEVER_RETURNED, /* "= ?" */
};

struct strace_line {
    struct strace_prefix prefix;
    enum strace_kind kind;
    enum strace_ending ending;
    struct text_span name, arguments, result, error;
    int64_t value;
    int64_t duration;        /* -1 without -T */
    struct text_span frames; /* -k: the lines that follow, each ending in a newline */
};

/* Returns what follows the prefix, which may be empty. */
const char *strace_parse_prefix(const char *text, struct strace_prefix *prefix);

/* Reads all but the ending of a call: its arguments run to the end of the text. */
bool strace_parse_body(const char *text, const char *end, struct strace_line *line);

/* Takes the ending off the end of line->arguments. False, changing nothing, if there is none. */
bool strace_parse_ending(struct strace_line *line);

/* Finds "strace: Process N attached" or "detached" at the end of the text, and returns where it
 * starts, or NULL. */
const char *strace_parse_attachment(const char *text, const char *end, struct strace_line *line);

/* Other messages, dumps of data, and the table that -c prints. */
bool strace_is_commentary(const char *text);

bool strace_is_known_call(struct text_span name);

/* Appends at most `limit` bytes of the C string literal at text, decoded, and returns what follows
 * its closing quote; NULL if it has none. */
const char *strace_unquote(const char *text, const char *end, size_t limit, struct buffer *out);
/* The same for text with no quotes around it. */
void strace_unescape(struct text_span text, size_t limit, struct buffer *out);
