#include "format/writer.h"
#include "report/import/exec_filter.h"
#include "report/import/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writing a record reads all its strings. */
static struct error *check_record(void *text, const struct record *record)
{
    if (record->kind == RECORD_SYSCALL &&
        (record->syscall.time < 0 || record->syscall.duration < -1 || !*record->syscall.name))
        abort();
    ((struct buffer *)text)->length = 0;
    record_write(record, text);
    return NULL;
}

static struct error *import(const uint8_t *data, size_t size, const struct record_sink *sink)
{
    DESTROY(lines) struct lines *lines = lines_from_memory("log", data, size);
    char name[] = "log", *path = name;
    uint64_t traces_seen = 0;
    struct import_source source = {.settings = &(struct report_settings){.max_traces = 1},
                                   .paths = &path,
                                   .path_count = 1,
                                   .lines = lines,
                                   .traces_seen = &traces_seen};
    size_t head_size;
    TRY(lines_peek(lines, size, &source.head, &head_size));
    return strace_importer.recognize(&source) ? strace_importer.run(&source, sink) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct record_sink sink = {check_record, &text};
    DESTROY(exec_filter) struct exec_filter *filter = exec_filter_create("app", &sink);
    error_destroy(import(data, size, size % 2 ? exec_filter_sink(filter) : &sink));
    return 0;
}
