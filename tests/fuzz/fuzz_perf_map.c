/* A perf map that is read twice: half written, and then whole. */
#include "base/file.h"
#include "sampler/target/space/perf_map.h"

#include <assert.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error *check(void *context, const struct record *record)
{
    const struct code_name_record *name = &record->code_name;
    assert(record->kind == RECORD_CODE_NAME && name->start + name->size > name->start);
    assert(name->name[0] && !strchr(name->name, '\n'));
    uint64_t *digest = context;
    *digest = *digest * 31 + name->start + hash_bytes(name->name, strlen(name->name));
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t digest = 0;
    struct module_cache cache = {.sink = {check, &digest}};
    CLEANUP(perf_map_deinit)
    struct perf_map map = {.place.root = -1, .fd = memfd_create("map", MFD_CLOEXEC)};
    if (!file_write_all(map.fd, data, size / 2))
        abort();
    perf_map_send(&map, 1, &cache);
    if (!file_write_all(map.fd, data + size / 2, size - size / 2))
        abort();
    perf_map_send(&map, 1, &cache);

    uint64_t in_two_parts = digest;
    digest = 0;
    perf_map_rewind(&map);
    perf_map_send(&map, 1, &cache);
    assert(digest == in_two_parts);
    return 0;
}
