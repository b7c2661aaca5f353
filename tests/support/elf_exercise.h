/* Asks the resolver everything about bytes that may or may not be an ELF file. In a header, because
 * the fuzz target shares it and links no test support. */
#pragma once

#include "resolve/resolver.h"

struct elf_exercise {
    size_t named, lines; /* frames */
    bool complained;
};

static inline void exercise_address(struct resolved_module *module, uint64_t address,
                                    struct elf_exercise *result)
{
    struct resolution resolution;
    uint64_t unused;
    module_call_site(module, address, &unused);
    module_data_symbol(module, address, &unused);
    module_resolve(module, address, &resolution);
    for (size_t i = 0; i < resolution.frame_count; i++) {
        const struct source_frame *frame = &resolution.frames[i];
        result->named += frame->function && strlen(frame->function) > 1;
        result->lines += frame->file && strlen(frame->file) > 1 && frame->line;
    }
}

static inline struct elf_exercise exercise_elf(const void *bytes, size_t size)
{
    enum { ADDRESSES = 100, SEGMENTS = 8 };
    DESTROY(resolver)
    struct resolver *resolver = resolver_create(&(struct resolver_settings){.no_debuginfod = true});
    struct resolved_module *module = resolver_module(
        resolver,
        &(struct module_identity){.path = "[test]", .contents = bytes, .contents_size = size});
    struct elf_exercise result = {0};
    struct image *image = module_image(module);
    for (size_t i = 0; image && i < image_info(image)->segment_count && i < SEGMENTS; i++) {
        const struct image_segment *segment = &image_info(image)->segments[i];
        uint64_t bias;
        module_load_bias(module, 0x10000, segment->offset, segment->executable, &bias);
        for (uint64_t step = 0; step < (segment->executable ? ADDRESSES : 1); step++)
            exercise_address(module, segment->address + segment->memory_size * step / ADDRESSES,
                             &result);
    }
    exercise_address(module, 1, &result); /* an object file has no segments */
    result.complained = module_status(module)->problem;
    return result;
}
