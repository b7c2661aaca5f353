/* What a launcher prints when many hosts write their recordings to stdout: the tagged lines of
 * --collect in any order, or plain lines behind a prefix that is each host's own. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "format/lines.h"

struct mixed_recording {
    char *name; /* the input's, and which of its recordings this is */
    struct buffer bytes;
};

/* A zeroed one is empty. */
struct mixed_output {
    ARRAY(struct mixed_recording) recordings; /* each as far as it is whole */
    ARRAY(char *) other_lines;                /* the first few, such as a launcher's complaints */
    uint64_t other_count;
};

/* From the start of the text. */
bool mixed_output_recognises(const char *head);
MUST_CHECK struct error *mixed_output_read(struct mixed_output *mixed, struct lines *lines);
void mixed_output_deinit(struct mixed_output *mixed);
