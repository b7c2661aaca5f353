/* Whatever the reader accepts, the writer writes in a form that reads back unchanged. */
#include "format/reader.h"
#include "format/writer.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool rewrite(const void *data, size_t size, unsigned flags, struct buffer *out)
{
    DESTROY(lines) struct lines *lines = lines_from_memory("input", data, size);
    DESTROY(reader) struct reader *reader = reader_create(lines, flags);
    bool recognised;
    DESTROY(error) struct error *error = reader_recognises(lines, &recognised);
    for (const struct record *next; !error && !(error = reader_next(reader, &next)) && next;) {
        struct record record = *next;
        if (record.kind == RECORD_SAMPLE && flags & READER_LAZY_STACKS)
            error = reader_expand_stack(reader, &record.sample.stack);
        if (record.kind == RECORD_THREAD && record.thread.tid < 0)
            continue; /* no T: line can say that */
        if (!error && out->length < (1 << 20))
            record_write(&record, out);
    }
    return !error;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer first = {0};
    CLEANUP(buffer_deinit) struct buffer second = {0};
    rewrite(data, size, size % 4, &first);
    buffer_string(&first);
    if (!rewrite(first.data, first.length, 0, &second) ||
        strcmp(first.data, buffer_string(&second)) != 0)
        abort();
    return 0;
}
