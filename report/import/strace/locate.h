/* Tells strace's lines from the program's own output, which shares stderr with them. */
#pragma once

#include "report/import/strace/line.h"

/* What the lines so far have had in common. A zeroed one has seen none. */
struct strace_style {
    bool known;
    bool pid_column;
    enum strace_clock clock;
};

void strace_style_learn(struct strace_style *style, const struct strace_prefix *prefix);

/* Takes out what terminals and web pages add, and strace never means: colour codes, no-break spaces
 * and spaces at the end. Returns the new length. */
size_t strace_clean_text(char *text, size_t length);

/* Reads a line of strace, which may follow output that did not end in a newline. The ending of a
 * call is left unread. */
bool strace_locate_line(const struct strace_style *style, const char *text, const char *end,
                        struct strace_line *line);

/* Whether a pid or a time shows that the line is strace's. */
static inline bool strace_has_prefix(const struct strace_line *line)
{
    return line->prefix.tid || line->prefix.clock != STRACE_NO_CLOCK;
}

/* What a write to the terminal put after its own arguments: write(2, "hi", 2hi) = 2. */
struct strace_echo {
    const char *start; /* where the arguments end */
    uint64_t size;     /* of the write; 0 when unknown */
    bool runs_on;      /* past the end of the line */
};

/* For a line whose ending is unread. The buffer is scratch space. */
bool strace_find_echo(const struct strace_line *line, struct buffer *scratch,
                      struct strace_echo *echo);
/* For an open line: cuts off what follows the arguments that are printed before the call blocks. */
void strace_trim_blocked_call(struct strace_line *line);
