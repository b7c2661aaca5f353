/* The text of source files, and the one place that decides which files a report may show. */
#pragma once

#include "base/buffer.h"
#include "report/view/view.h"

enum source_audience {
    /* Any text file that a binary on this machine names. A name that came inside the recording
     * could be that of a key or a password file, so it is treated as for SOURCE_FOR_OTHERS. */
    SOURCE_FOR_USER,
    /* For what is made to be passed on: only files whose name, after links, is that of a compiled
     * language's source. */
    SOURCE_FOR_OTHERS,
};

struct source_text {
    ARRAY(const char *) lines; /* with no line ends; none when there is a problem */
    const char *problem;       /* why there is no text: "source not found"; otherwise NULL */
    bool newer;                /* than the binary, so its lines may have moved */
    struct buffer contents;
};

/* Looks under each --source-map that fits, then where the resolver does. */
void source_text_init(struct source_text *text, const struct view_context *context, uint32_t module,
                      const char *path, enum source_audience audience);
void source_text_deinit(struct source_text *text);

/* Appends a line made safe for a terminal, with its tabs. Lines count from 1; one that the text
 * does not have appends nothing. */
void source_text_append_line(const struct source_text *text, uint64_t line, struct buffer *out);
