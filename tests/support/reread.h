/* Reading a recording, and writing down what was read. */
#pragma once

#include "format/reader.h"

struct reread {
    char *text;            /* the records, as the writer puts them */
    size_t record_count;   /* before any error */
    char *error, *warning; /* "" for none */
};

/* The input is named "in". */
struct reread reread_bytes(const void *bytes, size_t size);
struct reread reread_text(const char *text);
struct reread reread_file(const char *path);
