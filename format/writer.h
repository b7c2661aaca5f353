/* Records to text. */
#pragma once

#include "base/buffer.h"
#include "format/record.h"

/* Appends the record's lines. Keeps no state, so any thread may call it. */
void record_write(const struct record *record, struct buffer *out);

/* Ends a totals line, which is thus known to be whole even if its newline gets lost. */
#define TOTALS_ENDING " finished=1"
