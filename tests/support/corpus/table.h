/* The rows of the tables in fixtures/corpus/, whose README describes the columns. */
#pragma once

#include "base/array.h"
#include "tests/support/test.h"

/* A column that holds "-" is NULL. */
struct corpus_row {
    const char *name, *source, *build, *arguments, *flags;
    const char *verdict, *certainty, *lines, *core, *says, *miss;
};

struct corpus_rows {
    struct corpus_row *items;
    size_t count;
};

/* Those that `wanted` accepts, and whose name matches the glob in CORPUS_FILTER if that is set. */
struct corpus_rows corpus_read(bool (*wanted)(const struct corpus_row *row));

bool corpus_row_is_healthy(const struct corpus_row *row);
bool corpus_row_needs_only_compilers(const struct corpus_row *row);
