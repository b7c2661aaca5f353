#include "sampler/target/space/region.h"

#include "base/clock.h"

enum { SEGMENT_BITS = 64 };

static struct region *allocate(struct module_cache *cache, const struct region *model)
{
    size_t path_size = strlen(model->mapping.path) + 1;
    struct region *region = mem_alloc(sizeof *region + path_size);
    *region = *model;
    region->id = ++cache->last_region_id;
    region->listed.path = NULL;
    region->mapping.path = memcpy(region->path, model->mapping.path, path_size);
    return region;
}

struct region *region_create(struct module_cache *cache, const struct mapper *mapper,
                             const struct mapping *mapping, struct bytes build_id)
{
    struct region *region =
        allocate(cache, &(struct region){.mapping = *mapping, .listed = *mapping});
    struct module *module = locate_module(cache, mapper, mapping, build_id, &region->bias);
    if (module) {
        region->module = module;
        region->has_witness = module_is_loaded_at(module, mapper->process, region->bias);
        build_id = (struct bytes){module->build_id, module->build_id_size};
    }
    if (build_id.size && build_id.size <= sizeof region->build_id) {
        memcpy(region->build_id, build_id.data, build_id.size);
        region->build_id_size = build_id.size;
    }
    return region;
}

struct region *region_create_part(struct module_cache *cache, const struct region *whole,
                                  const struct region *origin, uint64_t start, uint64_t end)
{
    struct region part = origin ? *origin : (struct region){.mapping.path = ""};
    if (origin) {
        module_share(cache, part.module);
        image_address_to_offset(part.module->image, start - part.bias, &part.mapping.offset);
        part.mapping.offset += part.module->key.elf_offset;
    }
    part.mapping.start = start;
    part.mapping.end = end;
    part.mapping.readable = whole->mapping.readable;
    part.mapping.writable = whole->mapping.writable;
    part.mapping.executable = true;
    part.listed = whole->listed;
    part.first_seen = whole->first_seen;
    part.last_seen = whole->last_seen;
    part.is_posted = whole->is_posted;
    part.is_moved = origin != NULL;
    return allocate(cache, &part);
}

struct region *region_copy(struct module_cache *cache, const struct region *region)
{
    struct region *copy = allocate(cache, region);
    copy->sent = copy->sampled = false;
    copy->segments_sent = 0;
    if (copy->module)
        module_share(cache, copy->module);
    return copy;
}

void region_destroy(struct module_cache *cache, struct region *region)
{
    module_release(cache, region->module);
    free(region);
}

void region_send(struct module_cache *cache, pid_t pid, const struct region *region,
                 const struct mapping *mapping)
{
    struct module *module = region->module;
    struct mapping_record record = {.time = clock_unix(),
                                    .pid = pid,
                                    .mapping = *mapping,
                                    .build_id = {region->build_id, region->build_id_size},
                                    .has_bias = module != NULL,
                                    .bias = module ? region->bias : 0};
    if (module) {
        record.elf_offset = module->key.elf_offset;
        record.copy = cache->store && mapping_has_file(mapping) ? module_copy_number(module) : 0;
    }
    if (module && !module->build_id_size) {
        record.file_size = image_info(module->image)->file_size;
        record.file_time = module->key.modified;
    }
    if (module && !mapping_has_file(mapping) && module->build_id_size && !module->image_sent) {
        struct image_record image = {record.build_id,
                                     {image_contents(module->image), module->key.size}};
        module_cache_send(cache, &(struct record){RECORD_IMAGE, .image = image});
        module->image_sent = true;
    }
    module_cache_send(cache, &(struct record){RECORD_MAPPING, .mapping = record});
}

bool region_data_mapping(const struct region *region, uint64_t address, struct mapping *mapping,
                         unsigned *segment)
{
    if (!region->module)
        return false;
    const struct image *image = region->module->image;
    const struct image_segment *found = image_segment_at(image, address - region->bias);
    if (!found || found->executable || found - image_info(image)->segments >= SEGMENT_BITS)
        return false;
    /* The kernel shows most of .bss as anonymous. This one mapping covers it with .data. */
    const uint64_t page_mask = ~(uint64_t)(SMALLEST_PAGE - 1);
    *segment = (unsigned)(found - image_info(image)->segments);
    *mapping = region->mapping;
    mapping->start = (region->bias + found->address) & page_mask;
    mapping->end =
        (region->bias + found->address + found->memory_size + SMALLEST_PAGE - 1) & page_mask;
    mapping->offset = region->module->key.elf_offset + (found->offset & page_mask);
    mapping->writable = found->writable;
    mapping->executable = false;
    return true;
}
