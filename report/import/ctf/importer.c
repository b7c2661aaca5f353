#include "base/intern.h"
#include "base/message.h"
#include "base/text.h"
#include "report/import/ctf/trace.h"
#include "report/import/selection.h"

#include <fts.h>
#include <libgen.h>
#include <sys/stat.h>

static bool holds_trace(const char *directory)
{
    CLEANUP_FREE char *path = mem_format("%s/metadata", directory);
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static int compare_names(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

struct trace_search {
    FTS *tree;
    struct interner entered; /* links may lead to one folder many times */
};

static void search_init(struct trace_search *search, const char *directory)
{
    CLEANUP_FREE char *root = mem_strdup(directory);
    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/'; length--)
        root[length - 1] = '\0';
    *search = (struct trace_search){
        .tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, compare_names)};
}

static void search_deinit(struct trace_search *search)
{
    if (search->tree)
        fts_close(search->tree);
    interner_deinit(&search->entered);
}

/* The next trace in order of name, valid until the next call, or NULL. */
static const char *search_next(struct trace_search *search)
{
    for (FTSENT *entry; search->tree && (entry = fts_read(search->tree));) {
        if (entry->fts_info == FTS_DNR)
            message_warning("%s: %s", entry->fts_path, strerror(entry->fts_errno));
        if (entry->fts_info != FTS_D)
            continue;
        uint64_t identity[] = {entry->fts_statp->st_dev, entry->fts_statp->st_ino};
        bool is_trace = holds_trace(entry->fts_path), is_new = false;
        if (!is_trace)
            intern(&search->entered, identity, sizeof identity, &is_new);
        if (!is_new)
            fts_set(search->tree, entry, FTS_SKIP);
        if (is_trace)
            return entry->fts_path;
    }
    return NULL;
}

/* In text, or in packets that start with a magic number in either byte order. */
static bool is_metadata(const struct import_source *source)
{
    const char *head = source->head;
    return strcmp(text_base_name(source->paths[0]), "metadata") == 0 &&
           (text_starts_with(head, "/* CTF") || text_starts_with(head, "\x57\x1d\xd1\x75") ||
            text_starts_with(head, "\x75\xd1\x1d\x57"));
}

static bool recognize(const struct import_source *source)
{
    if (!source->is_directory)
        return is_metadata(source);
    CLEANUP(search_deinit) struct trace_search search;
    search_init(&search, source->paths[0]);
    return search_next(&search) != NULL;
}

static struct error *run(struct import_source *source, const struct record_sink *sink)
{
    CLEANUP(arena_deinit) struct arena names = {0};
    CLEANUP_ARRAY ARRAY(char *) directories = {0};
    CLEANUP(search_deinit) struct trace_search search;
    char *root = arena_strdup(&names, source->paths[0]);
    search_init(&search, source->is_directory ? root : dirname(root));
    for (const char *directory; (directory = search_next(&search));)
        if (import_takes_trace(source))
            ARRAY_PUSH(&directories, arena_strdup(&names, directory));
    CLEANUP(ctf_decoder_deinit) struct ctf_decoder decoder;
    TRY(ctf_decoder_init(&decoder, directories.items, directories.count));
    ARRAY_FOR_EACH(directory, &directories)
        TRY(ctf_read_trace(&decoder, *directory, sink));
    return NULL;
}

const struct importer ctf_importer = {"a folder of LTTng traces", recognize, run, false};
