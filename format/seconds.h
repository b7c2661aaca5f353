/* Nanoseconds written as seconds. */
#pragma once

#include "base/buffer.h"

/* Exactly, with no trailing zeros. */
void seconds_write(int64_t nanoseconds, struct buffer *out);
/* Cut to six decimals, all of which are written. */
void seconds_write_microseconds(int64_t nanoseconds, struct buffer *out);
