#include "report/model/load.h"

#include "base/message.h"
#include "base/text.h"
#include "format/reader.h"
#include "report/import/exec_filter.h"
#include "report/import/import.h"

#include <elf.h>
#include <inttypes.h>
#include <sys/stat.h>

static const struct importer *const importers[] = {
    &pprof_importer, &perf_script_importer, &strace_importer, &ctf_importer, &folded_importer};

enum { HEAD_SIZE = 64 * 1024, RECORDS_PER_PROGRESS = 1024, RECORDS_PREVIEWED = 2000 };

struct loader {
    const struct load_request *request;
    struct builder *builder;
    struct exec_filter *exec_filter;
    struct record_sink sink; /* the builder, or the filter before it */
    const char *path;
    uint64_t records, traces_seen;
    bool importer_locates;
};

static void loader_deinit(struct loader *loader)
{
    if (loader->exec_filter)
        exec_filter_destroy(loader->exec_filter);
    builder_destroy(loader->builder);
    message_status_clear();
}

static void count_record(struct loader *loader)
{
    if (++loader->records % RECORDS_PER_PROGRESS == 0 && loader->request->show_progress)
        message_status("reading %s: %" PRIu64 " records", loader->path, loader->records);
}

static struct error *accept_record(void *context, const struct record *record)
{
    struct loader *loader = context;
    count_record(loader);
    struct error *error = builder_add(loader->builder, record, NULL);
    return loader->importer_locates ? error : error_context(error, "%s", loader->path);
}

static struct error *read_recording(struct loader *loader, struct lines *lines)
{
    const struct load_request *request = loader->request;
    bool lazy = !request->builder.sample_records && !loader->exec_filter;
    unsigned flags = (lazy ? READER_LAZY_STACKS : 0U) |
                     (request->builder.sample_records ? 0U : READER_SKIP_REGISTERS);
    DESTROY(reader) struct reader *reader = reader_create(lines, flags);
    for (;;) {
        const struct record *record;
        TRY(reader_next(reader, &record));
        if (!record)
            break;
        if (loader->exec_filter) {
            TRY(loader->sink.accept(loader->sink.context, record));
            continue;
        }
        count_record(loader);
        TRY(reader_locate(reader, builder_add(loader->builder, record, lazy ? reader : NULL)));
    }
    for (size_t i = 0; reader_warning(reader, i); i++)
        message_warning("%s", reader_warning(reader, i));
    return NULL;
}

static const struct importer *find_importer(const struct import_source *source)
{
    for (size_t i = 0; i < COUNT_OF(importers); i++) {
        if (importers[i]->recognize(source))
            return importers[i];
    }
    return NULL;
}

static struct error *describe_unknown(const struct import_source *source, size_t head_size)
{
    const char *name = source->lines ? lines_name(source->lines) : source->paths[0];
    if (source->is_directory)
        return error_create("%s: a folder with no LTTng trace and no strace logs in it", name);
    Elf32_Ehdr header = {0}; /* its type is in the same place in 64 bits */
    memcpy(&header, source->head, head_size < sizeof header ? head_size : sizeof header);
    if (text_starts_with(source->head, ELFMAG) && header.e_type == ET_CORE)
        return error_create("%s: a core file, not a recording; run: psample --dump --core %s (-o "
                            "core.smp saves one)",
                            name, source->paths[0]);
    if (text_starts_with(source->head, ELFMAG))
        return error_create("%s: a program, not a recording; psample makes one", name);
    if (text_starts_with(source->head, "PERFILE"))
        return error_create("%s: a file of perf's; run: perf script -i %s | psample-report -", name,
                            source->paths[0]);
    size_t line = 1;
    const char *text = source->head;
    if (strlen(text) < head_size) {
        for (; *text; text++)
            line += *text == '\n';
        return error_create("%s:%zu: a NUL byte: this is not text, or it is damaged", name, line);
    }
    for (; *text && strchr("\r\n \t", *text); text++)
        line += *text == '\n';
    size_t length = strcspn(text, "\r\n");
    return error_create("%s:%zu: neither a recording nor an strace log, folded stacks, "
                        "perf script text or pprof: it starts with \"%.*s\"",
                        name, line, length < 40 ? (int)length : 40, text);
}

static struct error *load_input(struct loader *loader, struct import_source *source)
{
    const char *path = source->paths[0];
    struct stat status;
    source->is_directory = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    DESTROY(lines) struct lines *lines = NULL;
    DESTROY(error)
    struct error *open_error = source->is_directory ? NULL : lines_open(path, &lines);
    loader->path = lines ? lines_name(lines) : path;
    TRY(builder_begin_input(loader->builder, loader->path));
    size_t head_size = 0;
    if (lines) {
        bool is_recording;
        TRY(reader_recognises(lines, &is_recording));
        if (is_recording)
            return read_recording(loader, lines);
        TRY(lines_peek(lines, HEAD_SIZE, &source->head, &head_size));
        source->lines = lines;
    }
    const struct importer *importer = find_importer(source);
    loader->importer_locates = importer && importer->locates_errors;
    if (importer)
        return importer->run(source, &loader->sink);
    return open_error ? TAKE(open_error) : describe_unknown(source, head_size);
}

/* Names are looked up as samples are read, so every path to a binary should be known by then. Most
 * mappings are at the start of a recording. */
static struct error *preview_mappings(struct loader *loader, const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return NULL;
    DESTROY(lines) struct lines *lines = NULL;
    bool is_recording;
    TRY(lines_open(path, &lines));
    TRY(reader_recognises(lines, &is_recording));
    DESTROY(reader)
    struct reader *reader = reader_create(lines, READER_LAZY_STACKS | READER_SKIP_REGISTERS);
    for (int i = 0; is_recording && i < RECORDS_PREVIEWED; i++) {
        const struct record *record;
        TRY(reader_next(reader, &record));
        if (!record)
            break;
        if (record->kind == RECORD_MAPPING)
            builder_preview_mapping(loader->builder, &record->mapping);
    }
    return NULL;
}

struct error *load_profile(const struct load_request *request, struct profile *profile)
{
    CLEANUP(loader_deinit)
    struct loader loader = {.request = request,
                            .builder = builder_create(profile, &request->builder)};
    const struct record_sink to_builder = {accept_record, &loader};
    loader.sink = to_builder;
    if (request->settings->exec_name) {
        loader.exec_filter = exec_filter_create(request->settings->exec_name, &to_builder);
        loader.sink = *exec_filter_sink(loader.exec_filter);
    }
    for (size_t i = 0; request->path_count > 1 && i < request->path_count; i++)
        error_destroy(preview_mappings(&loader, request->paths[i])); /* it will come again */
    for (size_t next = 0; next < request->path_count;) {
        struct import_source source = {
            .settings = request->settings,
            .paths = request->paths + next,
            .path_count = request->path_count - next,
            .paths_used = 1,
            .head = "",
            .traces_seen = &loader.traces_seen,
        };
        struct error *error = load_input(&loader, &source);
        loader.path = source.paths[0];
        TRY(error);
        next += source.paths_used;
    }
    uint64_t skipped = request->settings->skip_traces;
    if (loader.traces_seen && loader.traces_seen <= skipped)
        return error_create("--skip %" PRIu64 " leaves out every trace: the input has %" PRIu64,
                            skipped, loader.traces_seen);
    if (loader.exec_filter)
        TRY(exec_filter_finish(loader.exec_filter));
    if (!request->builder.live && !profile->recordings.count)
        return error_create("%s: nothing is recorded in it", loader.path);
    return error_context(builder_finish(loader.builder), "%s", loader.path);
}
