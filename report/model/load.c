#include "report/model/load.h"

#include "base/message.h"
#include "base/text.h"
#include "format/reader.h"
#include "report/import/exec_filter.h"
#include "report/import/import.h"
#include "report/model/mixed_output.h"

#include <dirent.h>
#include <elf.h>
#include <inttypes.h>
#include <sys/stat.h>

static const struct importer *const importers[] = {
    &pprof_importer, &perf_script_importer, &strace_importer, &ctf_importer, &folded_importer};

enum { HEAD_SIZE = 64 * 1024, RECORDS_PER_PROGRESS = 1024, RECORDS_PREVIEWED = 2000 };
/* Many hosts have the same paths, and a preview takes half as long as the reading. */
enum { PREVIEWS_WITH_NOTHING_NEW = 32 };

struct loader {
    const struct load_request *request;
    struct profile *profile;
    struct builder *builder;
    struct exec_filter *exec_filter;
    struct record_sink sink; /* the builder, or the filter before it */
    const char *path, *first_host;
    uint64_t records, traces_seen;
    size_t idle_previews;
    bool importer_locates;
    ARRAY(char *) paths; /* with the recordings of a folder in its place */
};

static void loader_deinit(struct loader *loader)
{
    if (loader->exec_filter)
        exec_filter_destroy(loader->exec_filter);
    ARRAY_FOR_EACH(path, &loader->paths)
        free(*path);
    ARRAY_DEINIT(&loader->paths);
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

/* After one of several inputs. Takes the error, and returns it unless the others are to be judged
 * all the same. */
static struct error *excuse(struct loader *loader, struct error *error, size_t recordings_before)
{
    struct profile *profile = loader->profile;
    if (!loader->request->skips_damage || builder_is_muddled(loader->builder) ||
        (error && error->exit_status == EXIT_USAGE))
        return error;
    if (!error && profile->recordings.count == recordings_before)
        error = error_create("%s: nothing is recorded in it", loader->path);
    if (error)
        ARRAY_PUSH(&profile->unread, intern_string(&profile->strings, error->message));
    error_destroy(error);
    return NULL;
}

static struct error *read_mixed_output(struct loader *loader, struct lines *lines)
{
    struct profile *profile = loader->profile;
    CLEANUP(mixed_output_deinit) struct mixed_output mixed = {0};
    TRY(mixed_output_read(&mixed, lines));
    ARRAY_FOR_EACH(line, &mixed.other_lines)
        message_warning("%s", *line);
    if (mixed.other_count > mixed.other_lines.count)
        message_warning("%s: and %" PRIu64 " more lines that belong to no recording",
                        lines_name(lines), mixed.other_count - mixed.other_lines.count);
    ARRAY_FOR_EACH(each, &mixed.recordings) {
        size_t before = profile->recordings.count;
        DESTROY(lines)
        struct lines *own =
            lines_from_memory(each->name, buffer_string(&each->bytes), each->bytes.length);
        loader->path = intern_string(&profile->strings, each->name);
        TRY(builder_begin_input(loader->builder, loader->path));
        TRY(excuse(loader, read_recording(loader, own), before));
    }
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
        return error_create(
            "%s: a folder with no LTTng trace and no strace logs in it, and no recording", name);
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
        if (mixed_output_recognises(source->head))
            return read_mixed_output(loader, lines);
        source->lines = lines;
    }
    const struct importer *importer = find_importer(source);
    loader->importer_locates = importer && importer->locates_errors;
    if (importer)
        return importer->run(source, &loader->sink);
    return open_error ? TAKE(open_error) : describe_unknown(source, head_size);
}

/* A view that streams has to name the first host before it has met the second. */
static void preview_host(struct loader *loader, const char *name)
{
    name = intern_string(&loader->profile->strings, name);
    loader->profile->awaits_hosts |= loader->first_host && loader->first_host != name;
    loader->first_host = loader->first_host ? loader->first_host : name;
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
        size_t known = loader->profile->strings.entries.count;
        if (record->kind == RECORD_MAPPING)
            builder_preview_mapping(loader->builder, &record->mapping);
        if (loader->profile->strings.entries.count > known)
            loader->idle_previews = 0;
        if (record->kind == RECORD_HEADER && record->header.host)
            preview_host(loader, record->header.host);
    }
    return NULL;
}

static bool has_recordings_name(const char *name)
{
    return text_ends_with(name, ".smp") || text_ends_with(name, ".smp.gz") ||
           text_ends_with(name, ".smp.zst");
}

static struct error *look_for_recording(const char *path, bool *found)
{
    DESTROY(lines) struct lines *lines = NULL;
    const char *head;
    size_t size;
    TRY(lines_open(path, &lines));
    TRY(lines_peek(lines, HEAD_SIZE, &head, &size));
    *found = !size || text_starts_with(head, "#: header ") || mixed_output_recognises(head);
    return NULL;
}

/* An empty file is what a redirection leaves of a host that could not be reached. */
static void add_folder(struct loader *loader, const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        CLEANUP_FREE struct dirent *entry = entries[i];
        CLEANUP_FREE char *path =
            mem_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", entry->d_name);
        struct stat status;
        if (entry->d_name[0] == '.' || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        bool is_wanted = has_recordings_name(path);
        if (!is_wanted)
            error_destroy(look_for_recording(path, &is_wanted));
        if (is_wanted)
            ARRAY_PUSH(&loader->paths, TAKE(path));
    }
    free(entries);
}

static void list_inputs(struct loader *loader)
{
    const struct load_request *request = loader->request;
    for (size_t i = 0; i < request->path_count; i++) {
        const struct import_source source = {.settings = request->settings,
                                             .paths = request->paths + i,
                                             .path_count = 1,
                                             .is_directory = true,
                                             .head = ""};
        size_t before = loader->paths.count;
        struct stat status;
        if (stat(request->paths[i], &status) == 0 && S_ISDIR(status.st_mode) &&
            !find_importer(&source))
            add_folder(loader, request->paths[i]);
        if (loader->paths.count == before)
            ARRAY_PUSH(&loader->paths, mem_strdup(request->paths[i]));
    }
}

struct error *load_profile(const struct load_request *request, struct profile *profile)
{
    CLEANUP(loader_deinit)
    struct loader loader = {.request = request,
                            .profile = profile,
                            .builder = builder_create(profile, &request->builder)};
    const struct record_sink to_builder = {accept_record, &loader};
    loader.sink = to_builder;
    if (request->settings->exec_name) {
        loader.exec_filter = exec_filter_create(request->settings->exec_name, &to_builder);
        loader.sink = *exec_filter_sink(loader.exec_filter);
    }
    list_inputs(&loader);
    bool has_several = loader.paths.count > 1;
    for (size_t i = 0; has_several && i < loader.paths.count &&
                       loader.idle_previews++ < PREVIEWS_WITH_NOTHING_NEW;
         i++)
        error_destroy(preview_mappings(&loader, loader.paths.items[i])); /* it will come again */
    for (size_t next = 0; next < loader.paths.count;) {
        struct import_source source = {
            .settings = request->settings,
            .paths = loader.paths.items + next,
            .path_count = loader.paths.count - next,
            .paths_used = 1,
            .head = "",
            .traces_seen = &loader.traces_seen,
        };
        size_t before = profile->recordings.count;
        struct error *error = load_input(&loader, &source);
        loader.path = source.paths[0];
        TRY(has_several ? excuse(&loader, error, before) : error);
        next += source.paths_used;
    }
    uint64_t skipped = request->settings->skip_traces;
    if (loader.traces_seen && loader.traces_seen <= skipped)
        return error_create("--skip %" PRIu64 " leaves out every trace: the input has %" PRIu64,
                            skipped, loader.traces_seen);
    if (loader.exec_filter)
        TRY(exec_filter_finish(loader.exec_filter));
    if (!profile->recordings.count && profile->unread.count)
        return error_create("%s", profile->unread.items[0]);
    if (!request->builder.live && !profile->recordings.count)
        return error_create("%s: nothing is recorded in it", loader.path);
    return error_context(builder_finish(loader.builder), "%s", loader.path);
}
