#include "resolve/build_index.h"

#include "resolve/image/image.h"

#include <fts.h>

static void add_file(struct build_index *index, const char *path)
{
    DESTROY(image) struct image *image = NULL;
    DESTROY(error) struct error *error = image_from_path(path, &image);
    if (!error && image_info(image)->build_id)
        ARRAY_PUSH(&index->files,
                   (struct indexed_build){
                       arena_strdup(&index->strings, image_info(image)->build_id),
                       arena_strdup(&index->strings, path), image_info(image)->debug_only});
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

bool build_index_add(struct build_index *index, const char *directory)
{
    FTS *walk = fts_open((char *[]){(char *)directory, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, compare_names);
    if (!walk)
        return true;
    size_t count = 0;
    const FTSENT *entry;
    while ((entry = fts_read(walk)) && count < BUILD_INDEX_ENTRY_LIMIT) {
        count += entry->fts_info != FTS_DP;
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            add_file(index, entry->fts_path);
    }
    bool whole = !entry;
    fts_close(walk);
    return whole;
}

void build_index_deinit(struct build_index *index)
{
    arena_deinit(&index->strings);
    ARRAY_DEINIT(&index->files);
}
