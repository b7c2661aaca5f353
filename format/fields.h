/* The "key=value ..." part of a structured comment, by its kind's schema. */
#pragma once

#include "base/arena.h"
#include "format/schema.h"

/* Each field has a space before it. */
void fields_write(const struct record *record, struct buffer *out);

/* Fills in a record of the given kind. The text is changed in place, and the record borrows from it
 * and from the arena. */
MUST_CHECK struct error *fields_parse(enum record_kind kind, char *text, struct arena *arena,
                                      struct record *record);
