/* What follows "E: " on a sample's line. */
#pragma once

#include "base/error.h"
#include "format/record_sampling.h"

void sample_write(const struct sample_record *sample, struct buffer *out);

/* Fills in all but the stack, which it hands over as text for stack_parse. That lies in `text` or
 * in `scratch`, and ends in a NUL. */
MUST_CHECK struct error *sample_parse(const char *text, size_t length, bool skip_registers,
                                      struct sample_record *sample, struct buffer *scratch,
                                      struct bytes *stack_text);
