#include "tests/support/reread.h"

#include "format/writer.h"
#include "tests/support/test.h"

/* Takes the lines. */
static struct reread reread(struct lines *lines)
{
    struct reader *reader = reader_create(lines, 0);
    struct buffer text = {0};
    struct reread result = {0};
    DESTROY(error) struct error *error = NULL;
    for (const struct record *record; !(error = reader_next(reader, &record)) && record;) {
        record_write(record, &text);
        result.record_count++;
    }
    const char *warning = reader_warning(reader, 0);
    result.text = test_own(buffer_take(&text));
    result.error = test_format("%s", error ? error->message : "");
    result.warning = test_format("%s", warning ? warning : "");
    reader_destroy(reader);
    lines_destroy(lines);
    return result;
}

struct reread reread_bytes(const void *bytes, size_t size)
{
    return reread(lines_from_memory("in", bytes, size));
}

struct reread reread_text(const char *text)
{
    return reread_bytes(text, strlen(text));
}

struct reread reread_file(const char *path)
{
    struct lines *lines;
    struct error *error = lines_open(path, &lines);
    if (error)
        test_fail("%s", error->message);
    return reread(lines);
}
