#include "report/model/catalog.h"

#include "base/text.h"
#include "format/reader.h"

#include <inttypes.h>

void catalog_release(struct frame_catalog *catalog)
{
    interner_deinit(&catalog->module_keys);
    interner_deinit(&catalog->function_keys);
    interner_deinit(&catalog->location_keys);
    interner_deinit(&catalog->stack_keys);
}

uint32_t catalog_module(struct frame_catalog *catalog, enum module_kind kind, const char *path,
                        const char *build_id, uint64_t size, int64_t time)
{
    struct profile *profile = catalog->profile;
    path = intern_string(&profile->strings, path);
    build_id = intern_string(&profile->strings, build_id);
    uint64_t key[] = {kind, (uintptr_t)build_id, 0, 0, 0};
    if (!build_id[0]) {
        key[2] = (uintptr_t)path;
        key[3] = size;
        key[4] = (uint64_t)time;
    }
    bool added;
    uint32_t module = intern(&catalog->module_keys, key, sizeof key, &added);
    if (added) {
        const char *name = intern_string(&profile->strings, text_base_name(path));
        ARRAY_PUSH(&profile->modules,
                   (struct profile_module){
                       .kind = kind, .path = path, .name = name, .build_id = build_id});
    }
    return module;
}

static const char *function_name(struct profile *profile, const struct profile_module *module,
                                 const struct named_frame *frame)
{
    if (frame->function && frame->function[0])
        return intern_string(&profile->strings, frame->function);
    CLEANUP_FREE char *name =
        module->kind == MODULE_FILE
            ? mem_format("%s+0x%" PRIx64, module->name, frame->function_address)
            : mem_format("0x%" PRIx64, frame->function_address);
    return intern_string(&profile->strings, name);
}

uint32_t catalog_function(struct frame_catalog *catalog, uint32_t module,
                          const struct named_frame *frame)
{
    struct profile *profile = catalog->profile;
    const char *name = function_name(profile, &profile->modules.items[module], frame);
    /* Static functions can share a name. Units spell one header's folder in many ways. */
    bool is_exact = profile->modules.items[module].kind == MODULE_RUNTIME;
    const char *declared_in = !frame->declaration_file ? ""
                              : is_exact               ? frame->declaration_file
                                                       : text_base_name(frame->declaration_file);
    const uint64_t key[] = {module, (uintptr_t)name,
                            (uintptr_t)intern_string(&profile->strings, declared_in),
                            is_exact ? frame->declaration_line : 0};
    bool added;
    uint32_t function = intern(&catalog->function_keys, key, sizeof key, &added);
    if (added) {
        const char *file = frame->declaration_file ? frame->declaration_file : frame->file;
        ARRAY_PUSH(&profile->functions,
                   (struct profile_function){
                       .name = name,
                       .module = module,
                       .file = intern_string(&profile->strings, file),
                       .line = frame->declaration_line,
                       .declared = frame->declaration_file != NULL,
                       .library = frame->library,
                       .named = frame->function && frame->function[0] && !frame->unnamed,
                   });
    }
    return function;
}

uint32_t catalog_find_location(const struct frame_catalog *catalog, uint32_t module,
                               uint64_t address, uint64_t variant)
{
    const uint64_t key[] = {module, address, variant};
    return intern_find(&catalog->location_keys, key, sizeof key);
}

uint32_t catalog_location(struct frame_catalog *catalog, uint32_t module, uint64_t address,
                          uint64_t variant, const struct named_frame *frames, size_t frame_count)
{
    struct profile *profile = catalog->profile;
    const uint64_t key[] = {module, address, variant};
    bool added;
    uint32_t location = intern(&catalog->location_keys, key, sizeof key, &added);
    if (!added)
        return location;
    ARRAY_PUSH(&profile->locations,
               (struct profile_location){module, address, (uint32_t)profile->frames.count,
                                         (uint32_t)frame_count});
    for (size_t i = 0; i < frame_count; i++) {
        ARRAY_PUSH(&profile->frames, (struct profile_frame){
                                         .location = location,
                                         .function = catalog_function(catalog, module, &frames[i]),
                                         .file = intern_string(&profile->strings, frames[i].file),
                                         .line = frames[i].line,
                                         .inlined = i + 1 < frame_count,
                                     });
    }
    return location;
}

uint32_t catalog_marker(struct frame_catalog *catalog, const char *name)
{
    uint32_t module = catalog_module(catalog, MODULE_MARKER, "", "", 0, 0);
    name = intern_string(&catalog->profile->strings, name);
    const struct named_frame frame = {.function = name, .unnamed = true};
    return catalog_location(catalog, module, 0, (uintptr_t)name, &frame, 1);
}

static uint32_t end_marker(struct frame_catalog *catalog, enum stack_end end, bool has_frames)
{
    if (end == STACK_END_IN_KERNEL)
        return catalog_marker(catalog, "[kernel]");
    const char *what = has_frames ? "incomplete" : "no stack";
    CLEANUP_FREE char *name = end == STACK_END_UNKNOWN
                                  ? mem_format("[%s]", what)
                                  : mem_format("[%s: %s]", what, stack_end_name(end));
    return catalog_marker(catalog, name);
}

static void add_stack(struct profile *profile, const stack_entries *entries, enum stack_end end)
{
    size_t frame_count = 0;
    ARRAY_FOR_EACH(entry, entries)
        frame_count += profile->locations.items[entry->location].frame_count;
    uint32_t *frames = arena_alloc(&profile->storage, frame_count * sizeof *frames), *next = frames;
    ARRAY_FOR_EACH(entry, entries) {
        const struct profile_location *location = &profile->locations.items[entry->location];
        for (uint32_t i = 0; i < location->frame_count; i++)
            *next++ = location->first_frame + i;
    }
    ARRAY_PUSH(&profile->stacks, (struct profile_stack){
                                     .entries = arena_copy(&profile->storage, entries->items,
                                                           entries->count * sizeof *entries->items),
                                     .frames = frames,
                                     .entry_count = (uint32_t)entries->count,
                                     .frame_count = (uint32_t)frame_count,
                                     .end = end,
                                 });
}

/* Inlining multiplies the frames of a stack that was within the reader's limit. */
static bool cut_to_frame_limit(const struct profile *profile, stack_entries *entries)
{
    size_t frame_count = 0;
    for (size_t i = 0; i < entries->count; i++) {
        frame_count += profile->locations.items[entries->items[i].location].frame_count;
        if (frame_count > STACK_FRAME_LIMIT) {
            entries->count = i;
            return true;
        }
    }
    return false;
}

uint32_t catalog_stack(struct frame_catalog *catalog, stack_entries *entries, enum stack_end end)
{
    if (cut_to_frame_limit(catalog->profile, entries))
        end = STACK_END_MAX_FRAMES;
    if (end == STACK_WHOLE && !entries->count)
        end = STACK_END_UNKNOWN;
    if (end != STACK_WHOLE)
        ARRAY_PUSH(entries, (struct stack_entry){end_marker(catalog, end, entries->count > 0), 0});
    bool added;
    uint32_t stack = intern(&catalog->stack_keys, entries->items,
                            entries->count * sizeof *entries->items, &added);
    if (added)
        add_stack(catalog->profile, entries, end);
    return stack;
}
