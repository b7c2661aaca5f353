#include "tests/support/corpus/table.h"

#include "base/text.h"

#include <fnmatch.h>

static struct corpus_row parse_row(char *line, const char *path, int number)
{
    struct corpus_row row;
    const char **columns[] = {&row.name,  &row.source,  &row.build,     &row.arguments,
                              &row.flags, &row.verdict, &row.certainty, &row.lines,
                              &row.core,  &row.says,    &row.miss};
    if (count_occurrences(line, "\t") != COUNT_OF(columns) - 1)
        test_fail("%s:%d: a row has %zu columns, with a tab between them", path, number,
                  COUNT_OF(columns));
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const char *value = strsep(&line, "\t");
        *columns[i] = strcmp(value, "-") == 0 ? NULL : value;
    }
    if (!row.name || !row.source || !row.verdict)
        test_fail("%s:%d: a row needs a name, a source and a verdict", path, number);
    if (row.miss && !text_starts_with(row.miss, "live: ") &&
        !text_starts_with(row.miss, "core: ") && !text_starts_with(row.miss, "both: ") &&
        !text_starts_with(row.miss, "guest: "))
        test_fail("%s:%d: a miss starts with \"live: \", \"core: \", \"both: \" or \"guest: \"",
                  path, number);
    return row;
}

struct corpus_rows corpus_read(bool (*wanted)(const struct corpus_row *row))
{
    ARRAY(struct corpus_row) rows = {0};
    const char *filter = getenv("CORPUS_FILTER");
    const char *path = source_path("fixtures/corpus/corpus.tsv");
    char *rest = read_text(path);
    for (int number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        if (!line[0] || line[0] == '#')
            continue;
        struct corpus_row row = parse_row(line, path, number);
        ARRAY_FOR_EACH(other, &rows)
            if (strcmp(other->name, row.name) == 0)
                test_fail("%s:%d: a second row named %s", path, number, row.name);
        if (wanted(&row) && (!filter || fnmatch(filter, row.name, 0) == 0))
            ARRAY_PUSH(&rows, row);
    }
    return (struct corpus_rows){test_own(rows.items), rows.count};
}

bool corpus_row_is_healthy(const struct corpus_row *row)
{
    return strcmp(row->verdict, "idle") == 0 || strcmp(row->verdict, "progress") == 0 ||
           strcmp(row->verdict, "idle|progress") == 0;
}

bool corpus_row_needs_only_compilers(const struct corpus_row *row)
{
    bool needs_library =
        row->build && (text_starts_with(row->build, "-l") || strstr(row->build, " -l"));
    return (text_ends_with(row->source, ".c") || text_ends_with(row->source, ".cc")) &&
           !needs_library;
}
