/* Where the text of a recording goes. Used on the recording thread only. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

#include <stdatomic.h>

struct output;

/* Checks that the recording can be written, but leaves an existing file as it is until the first
 * output_write. Once *give_up is set, a reader that stalls for a second is an error. */
MUST_CHECK struct error *output_create(const struct settings *settings, const atomic_bool *give_up,
                                       struct output **created);
/* Also sends everything, uncompressed, to a descriptor, which it takes. */
void output_add_copy(struct output *output, int fd);

/* Whole lines, handed to the kernel before it returns: a kill after it loses none of them. */
MUST_CHECK struct error *output_write(struct output *output, const char *text, size_t size);

/* How often the recording is to start afresh, for --rotate and --until-hang; 0 for never. */
int64_t output_segment_length(const struct settings *settings);
/* What follows is a recording of its own, from its header on. */
MUST_CHECK struct error *output_next_segment(struct output *output);
/* --until-hang keeps recent segments in memory, and writes them only if this is called. */
void output_keep(struct output *output);

MUST_CHECK struct error *output_finish(struct output *output);
/* The file that is being written, for messages. NULL for none: with stdout, and until output_keep.
 */
const char *output_path(const struct output *output);
void output_destroy(struct output *output);
DEFINE_DESTROY(output)
