#include "resolve/image/store.h"

#include "base/hash.h"
#include "resolve/image/image.h"

#include <inttypes.h>

char *store_default_directory(void)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && cache[0] == '/')
        return mem_format("%s/psample/store", cache);
    return home && home[0] == '/' ? mem_format("%s/.cache/psample/store", home) : NULL;
}

bool build_id_is_valid(const char *build_id)
{
    size_t length = build_id ? strspn(build_id, "0123456789abcdef") : 0;
    return length >= 4 && length <= 2 * IMAGE_BUILD_ID_LIMIT && length % 2 == 0 &&
           !build_id[length];
}

char *build_id_from_bytes(const uint8_t *bytes, size_t size)
{
    char *text = mem_zalloc(2 * size + 1, 1);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

char *store_key(const char *build_id, const char *path, uint64_t size, int64_t modified)
{
    if (build_id_is_valid(build_id))
        return mem_strdup(build_id);
    return mem_format("file-%016" PRIx64 "-%" PRIu64 "-%" PRId64, hash_bytes(path, strlen(path)),
                      size, modified);
}

char *store_copy_folder(const char *folder, uint64_t copy)
{
    return mem_format("%s/%016" PRIx64, folder, copy);
}

char *member_path(const char *path, uint64_t offset)
{
    return offset ? mem_format("%s@0x%" PRIx64, path, offset) : mem_strdup(path);
}
