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

/* Reads a line of strace that starts where the text does. The ending of a call is left unread. */
bool strace_line_at_start(const struct strace_style *style, const char *text, const char *end,
                          struct strace_line *line);
/* The same, also after output that did not end in a newline. */
bool strace_line_anywhere(const struct strace_style *style, const char *text, const char *end,
                          struct strace_line *line);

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
