/* Names of C++ and Rust functions that fit on a line. With -v they stay whole. */
#pragma once

#include "base/buffer.h"
#include "report/model/profile.h"

/* A long name loses its template arguments, and then its parameters. */
void append_short_name(struct buffer *out, const char *name);
/* As frame_label. */
void short_frame_label(const struct profile *profile, const struct profile_frame *frame,
                       struct buffer *out);
