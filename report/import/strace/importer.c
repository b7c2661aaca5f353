#include "report/import/selection.h"
#include "report/import/strace/file_set.h"

#include <sys/stat.h>

/* The program's own output may come first, when strace traced only a few calls. */
enum { HEAD_SIZE = 256 << 10 };

static bool is_surely_strace(const char *text, const char *end, struct strace_line *line)
{
    if (!strace_locate_line(&(struct strace_style){0}, text, end, line))
        return false;
    if (line->kind != STRACE_CALL)
        return true;
    bool ended = strace_parse_ending(line), has_time = line->prefix.clock != STRACE_NO_CLOCK;
    return strace_is_known_call(line->name) ? ended || has_time : ended && has_time;
}

/* Finds the first line that can only be strace's. */
static bool find_strace_line(const char *head, struct strace_prefix *prefix)
{
    CLEANUP_FREE char *copy = mem_strndup(head, HEAD_SIZE);
    char *position = NULL;
    bool attached = false;
    for (char *text = strtok_r(copy, "\r\n", &position); text;
         text = strtok_r(NULL, "\r\n", &position)) {
        struct strace_line line;
        char *end = text + strace_clean_text(text, strlen(text));
        if (is_surely_strace(text, end, &line)) {
            *prefix = line.prefix;
            return true;
        }
        attached |= strace_parse_attachment(text, end, &line) != NULL;
    }
    *prefix = (struct strace_prefix){0};
    return attached;
}

static bool file_has_strace_line(const char *path, struct strace_prefix *prefix)
{
    DESTROY(lines) struct lines *lines = NULL;
    const char *head;
    size_t size;
    DESTROY(error) struct error *error = lines_open(path, &lines);
    return !error && !(error = lines_peek(lines, HEAD_SIZE, &head, &size)) &&
           find_strace_line(head, prefix);
}

static bool recognize(const struct import_source *source)
{
    struct strace_prefix prefix;
    if (source->lines)
        return find_strace_line(source->head, &prefix);
    CLEANUP(strace_paths_deinit) struct strace_paths found = {0};
    strace_paths_find(&found, source->paths[0], source->is_directory);
    ARRAY_FOR_EACH(path, &found.paths)
        if (file_has_strace_line(*path, &prefix))
            return true;
    return false;
}

/* How many of the paths, from the first, are one -ff set. Logs that name their threads are not. */
static size_t set_length(char *const *paths, size_t count)
{
    size_t length = 1;
    struct stat status;
    while (length < count && strace_paths_share_prefix(paths[0], paths[length]) &&
           stat(paths[length], &status) == 0 && S_ISREG(status.st_mode))
        length++;
    struct strace_prefix prefix;
    if (length == 1 || stat(paths[0], &status) != 0 || !S_ISREG(status.st_mode))
        return 1;
    return file_has_strace_line(paths[0], &prefix) && prefix.tid ? 1 : length;
}

/* Opens the path if lines is NULL. */
static struct error *import_file(const char *path, struct lines *lines,
                                 const struct record_sink *sink)
{
    DESTROY(lines) struct lines *opened = NULL;
    if (!lines) {
        TRY(lines_open(path, &opened));
        lines = opened;
    }
    size_t prefix_length;
    CLEANUP(strace_log_deinit)
    struct strace_log log = {.tasks = {.sink = sink}, .name = lines_name(lines)};
    TRY(strace_read_file(&log, lines, strace_path_thread(path, &prefix_length)));
    if (lines_stream_was_cut(lines))
        tasks_send_note(&log.tasks, "cut", 1, "%s: the compressed data stops short", log.name);
    return strace_log_finish(&log);
}

static struct error *import_set(char *const *paths, size_t count, const struct record_sink *sink)
{
    size_t prefix_length = 0;
    strace_path_thread(paths[0], &prefix_length);
    CLEANUP_FREE char *name = mem_format("%.*s.*", (int)prefix_length, paths[0]);
    CLEANUP(strace_log_deinit) struct strace_log log = {.tasks = {.sink = sink}, .name = name};
    TRY(strace_read_set(&log, paths, count));
    return strace_log_finish(&log);
}

static struct error *import_found(const struct import_source *source,
                                  const struct record_sink *sink)
{
    CLEANUP(strace_paths_deinit) struct strace_paths found = {0};
    strace_paths_find(&found, source->paths[0], source->is_directory);
    for (size_t first = 0, count; first < found.paths.count; first += count) {
        char *const *paths = found.paths.items + first;
        struct strace_prefix prefix;
        count = set_length(paths, found.paths.count - first);
        bool is_strace = false;
        for (size_t i = 0; i < count && !is_strace; i++)
            is_strace = file_has_strace_line(paths[i], &prefix);
        if (is_strace && import_takes_trace(source))
            TRY(count > 1 ? import_set(paths, count, sink) : import_file(paths[0], NULL, sink));
    }
    return NULL;
}

static struct error *run(struct import_source *source, const struct record_sink *sink)
{
    if (!source->lines)
        return import_found(source, sink);
    source->paths_used = set_length(source->paths, source->path_count);
    if (!import_takes_trace(source))
        return NULL;
    if (source->paths_used > 1)
        return import_set(source->paths, source->paths_used, sink);
    return import_file(source->paths[0], source->lines, sink);
}

const struct importer strace_importer = {"an strace log", recognize, run, false};
