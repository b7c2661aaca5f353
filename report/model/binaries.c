#include "report/model/binaries.h"

#include "base/text.h"
#include "report/model/limits.h"
#include "resolve/image/store.h"
#include "resolve/resolver.h"

#include <inttypes.h>

/* A recovered frame has a location of its own, so that it is marked in every view. */
enum location_variant { ON_STACK, RECOVERED };

struct binary {
    uint64_t size;
    int64_t modified;
    uint64_t elf_offset, copy;
    const char *archive; /* with an elf_offset, the path of the file that holds it */
    struct bytes contents;
    const char *found_path; /* another recording's path for it, where it really is */
    struct resolved_module *resolved;
    bool asked; /* the resolver has looked for its files */
};

/* An interned key, so it has no padding. */
struct placement {
    uint64_t start, offset, bias;
    uint32_t module;
    uint16_t has_bias, executable;
};

struct carried_site {
    uint64_t address;
    bool no_call;
    size_t first_frame, frame_count;
};

struct carried_module {
    const char *source, *problem;
};

void binaries_deinit(struct binaries *binaries)
{
    ARRAY_DEINIT(&binaries->by_module);
    ARRAY_DEINIT(&binaries->biases);
    ARRAY_DEINIT(&binaries->bias_known);
    ARRAY_DEINIT(&binaries->carried_sites);
    ARRAY_DEINIT(&binaries->carried_modules);
    ARRAY_DEINIT(&binaries->carried_frames);
    ARRAY_DEINIT(&binaries->scratch);
    ARRAY_DEINIT(&binaries->site_locations);
    tail_frames_deinit(&binaries->tails);
    interner_deinit(&binaries->placement_keys);
    interner_deinit(&binaries->site_keys);
    interner_deinit(&binaries->carried_keys);
    interner_deinit(&binaries->carried_module_keys);
}

static struct binary *binary_of(struct binaries *binaries, uint32_t module)
{
    ARRAY_EXTEND_TO(&binaries->by_module, (size_t)module + 1);
    return &binaries->by_module.items[module];
}

static uint32_t file_module(struct binaries *binaries, const struct mapping_record *record)
{
    CLEANUP(buffer_deinit) struct buffer hex = {0};
    for (size_t i = 0; i < record->build_id.size; i++) {
        uint8_t byte = record->build_id.data[i];
        buffer_append(&hex, (char[]){"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]},
                      2);
    }
    struct profile *profile = binaries->catalog->profile;
    size_t known = profile->modules.count;
    CLEANUP_FREE char *path = member_path(record->mapping.path, record->elf_offset);
    uint32_t module = catalog_module(binaries->catalog, MODULE_FILE, path, buffer_string(&hex),
                                     record->file_size, record->file_time);
    struct binary *binary = binary_of(binaries, module);
    binary->size = record->file_size;
    binary->modified = record->file_time;
    if (module >= known) {
        binary->copy = record->copy;
        binary->elf_offset = record->elf_offset;
        if (record->elf_offset)
            binary->archive = intern_string(&profile->strings, record->mapping.path);
    }
    return module;
}

void binaries_add_image(struct binaries *binaries, const struct image_record *image)
{
    const struct mapping_record vdso = {.mapping.path = "[vdso]", .build_id = image->build_id};
    struct binary *binary = binary_of(binaries, file_module(binaries, &vdso));
    if (binary->contents.size || !image->contents.size)
        return;
    binary->contents.data = arena_copy(&binaries->catalog->profile->storage, image->contents.data,
                                       image->contents.size);
    binary->contents.size = image->contents.size;
}

struct error *binaries_add_symbol(struct binaries *binaries, const struct symbol_record *symbol)
{
    struct interner *strings = &binaries->catalog->profile->strings;
    const uint64_t key[] = {(uintptr_t)intern_string(strings, symbol->module), symbol->offset,
                            symbol->is_return};
    uint32_t id = intern(&binaries->carried_keys, key, sizeof key, NULL);
    ARRAY_EXTEND_TO(&binaries->carried_sites, (size_t)id + 1);
    struct carried_site *site = &binaries->carried_sites.items[id];
    if (binaries->open_site_plus_one != id + 1)
        *site = (struct carried_site){symbol->address, symbol->no_call,
                                      binaries->carried_frames.count, 0};
    if (++site->frame_count > INLINE_DEPTH_LIMIT)
        return error_create("more than %d inlined frames at one address", INLINE_DEPTH_LIMIT);
    ARRAY_PUSH(&binaries->carried_frames,
               (struct named_frame){
                   .function = intern_string(strings, symbol->function),
                   .function_address = symbol->address,
                   .unnamed = symbol->unnamed,
                   .file = intern_string(strings, symbol->file),
                   .declaration_file = intern_string(strings, symbol->declaration_file),
                   .line = symbol->line,
                   .declaration_line = symbol->declaration_line,
               });
    if (symbol->tail_caller)
        tail_frames_add_symbol(binaries, symbol);
    binaries->open_site_plus_one = symbol->inlined ? id + 1 : 0;
    return NULL;
}

void binaries_add_source(struct binaries *binaries, const struct symbol_source_record *source)
{
    if (!source->module)
        return;
    struct interner *strings = &binaries->catalog->profile->strings;
    uint32_t id =
        intern(&binaries->carried_module_keys, source->module, strlen(source->module), NULL);
    ARRAY_EXTEND_TO(&binaries->carried_modules, (size_t)id + 1);
    binaries->carried_modules.items[id] = (struct carried_module){
        intern_string(strings, source->source), intern_string(strings, source->problem)};
}

static bool holds_build(const char *path, const char *build_id)
{
    DESTROY(image) struct image *image = NULL;
    DESTROY(error) struct error *error = image_from_path(path, &image);
    const char *found = error ? NULL : image_info(image)->build_id;
    return found && strcmp(found, build_id) == 0;
}

void binaries_offer_path(struct binaries *binaries, const struct mapping_record *record)
{
    if (!record->build_id.size || record->elf_offset || !mapping_has_file(&record->mapping))
        return;
    struct profile *profile = binaries->catalog->profile;
    const char *path = intern_string(&profile->strings, record->mapping.path);
    uint32_t index = file_module(binaries, record);
    const struct profile_module *module = &profile->modules.items[index];
    struct binary *binary = binary_of(binaries, index);
    if (path == module->path || binary->found_path)
        return;
    if (!binary->archive && holds_build(module->path, module->build_id))
        binary->found_path = module->path;
    else if (holds_build(path, module->build_id))
        binary->found_path = path;
}

/* Opens nothing. NULL for a special mapping that is in no file. */
static struct resolved_module *resolver_handle(struct binaries *binaries, uint32_t index)
{
    const struct profile_module *module = &binaries->catalog->profile->modules.items[index];
    struct binary *binary = binary_of(binaries, index);
    if (!binary->resolved &&
        (module->path[0] == '/' || module->build_id[0] || binary->contents.size)) {
        const struct module_identity identity = {
            .path = binary->found_path ?: binary->archive ?: module->path,
            .offset = binary->found_path ? 0 : binary->elf_offset,
            .copy = binary->copy,
            .build_id = module->build_id,
            .size = binary->size,
            .modified = binary->modified,
            .contents = binary->contents.data,
            .contents_size = binary->contents.size,
        };
        binary->resolved = resolver_module(binaries->resolver, &identity);
    }
    return binary->resolved;
}

/* The C library is in nearly every stack, and its debug file takes long to inflate. */
static void read_ahead(struct binaries *binaries, uint32_t index)
{
    const struct profile_module *module = &binaries->catalog->profile->modules.items[index];
    struct resolved_module *resolved =
        text_starts_with(module->name, "libc.so") ? resolver_handle(binaries, index) : NULL;
    if (resolved)
        module_read_ahead(resolved);
}

uint32_t binaries_place(struct binaries *binaries, const struct mapping_record *record,
                        enum machine machine)
{
    const struct mapping *mapping = &record->mapping;
    bool is_special = text_starts_with(mapping->path, "[v"); /* [vdso], [vsyscall] */
    if (!mapping_has_file(mapping) && !is_special && !record->build_id.size)
        return PROFILE_NONE;
    const struct placement placement = {
        .start = mapping->start,
        /* Old kernels give the vdso's address as its offset. */
        .offset = is_special ? 0 : mapping->offset - record->elf_offset,
        .bias = record->bias,
        .module = file_module(binaries, record),
        .has_bias = record->has_bias,
        .executable = mapping->executable,
    };
    if (machine != MACHINE_UNKNOWN)
        binaries->catalog->profile->modules.items[placement.module].machine = machine;
    /* A build may first have been seen where it cannot be opened, as in a memfd. */
    if (!binary_of(binaries, placement.module)->resolved)
        binaries_offer_path(binaries, record);
    if (binaries->reads_ahead)
        read_ahead(binaries, placement.module);
    return intern(&binaries->placement_keys, &placement, sizeof placement, NULL);
}

static uint64_t load_bias(struct binaries *binaries, uint32_t id, struct resolved_module *resolved)
{
    const struct placement *placement = binaries->placement_keys.entries.items[id].bytes;
    if (placement->has_bias)
        return placement->bias;
    ARRAY_EXTEND_TO(&binaries->biases, (size_t)id + 1);
    ARRAY_EXTEND_TO(&binaries->bias_known, (size_t)id + 1);
    uint64_t *bias = &binaries->biases.items[id];
    if (!binaries->bias_known.items[id]) {
        binaries->bias_known.items[id] = true;
        if (!resolved || !module_load_bias(resolved, placement->start, placement->offset,
                                           placement->executable, bias))
            *bias = placement->start - placement->offset;
    }
    return *bias;
}

static uint32_t resolve_location(struct binaries *binaries, uint32_t module,
                                 struct resolved_module *resolved, uint64_t address,
                                 enum location_variant variant)
{
    uint32_t known = catalog_find_location(binaries->catalog, module, address, variant);
    if (known != INTERN_NONE)
        return known;
    static const struct source_frame unknown;
    struct resolution resolution = {.frames = &unknown, .frame_count = 1};
    if (resolved)
        module_resolve(resolved, address, &resolution);
    binaries->scratch.count = 0;
    for (size_t i = 0; i < resolution.frame_count; i++) {
        const struct source_frame *frame = &resolution.frames[i];
        if (i >= INLINE_DEPTH_LIMIT - 1 && i + 1 < resolution.frame_count)
            continue;
        ARRAY_PUSH(
            &binaries->scratch,
            (struct named_frame){
                .function = frame->function,
                .function_address = resolution.function_end ? resolution.function_start : address,
                .file = frame->file,
                .declaration_file = frame->declaration_file,
                .line = frame->line,
                .declaration_line = frame->declaration_line,
            });
    }
    uint32_t location = catalog_location(binaries->catalog, module, address, variant,
                                         binaries->scratch.items, binaries->scratch.count);
    if (resolved)
        tail_frames_note_function(&binaries->tails, location, resolution.function_start);
    return location;
}

static bool fill_carried_site(struct binaries *binaries, uint32_t index, struct profile_site *site,
                              enum location_variant variant)
{
    struct profile_module *module = &binaries->catalog->profile->modules.items[index];
    const uint64_t key[] = {(uintptr_t)profile_module_key(module), site->offset, site->is_return};
    uint32_t id = intern_find(&binaries->carried_keys, key, sizeof key);
    if (id == INTERN_NONE)
        return false;
    const struct carried_site *carried = &binaries->carried_sites.items[id];
    module->carried = true;
    site->no_call = carried->no_call;
    site->location = catalog_location(binaries->catalog, index, carried->address, variant,
                                      &binaries->carried_frames.items[carried->first_frame],
                                      carried->frame_count);
    return true;
}

uint32_t binaries_locate(struct binaries *binaries, uint32_t placement_id, uint64_t address,
                         bool is_return)
{
    struct profile *profile = binaries->catalog->profile;
    const struct placement *placement = binaries->placement_keys.entries.items[placement_id].bytes;
    uint32_t module = placement->module;
    uint64_t offset = address - placement->start + placement->offset;
    const uint64_t key[] = {(uint64_t)module << 1 | is_return, offset};
    bool added;
    uint32_t id = intern(&binaries->site_keys, key, sizeof key, &added);
    if (!added)
        return binaries->site_locations.items[id];

    struct resolved_module *resolved = resolver_handle(binaries, module);
    profile->modules.items[module].resolved = resolved;
    struct profile_site site = {.offset = offset, .is_return = is_return};
    if (!fill_carried_site(binaries, module, &site, ON_STACK)) {
        binary_of(binaries, module)->asked = resolved != NULL;
        uint64_t elf_address = address - load_bias(binaries, placement_id, resolved);
        if (is_return && resolved)
            site.no_call =
                module_call_site(resolved, elf_address, &elf_address) == CALL_SITE_NOT_A_CALL;
        else if (is_return)
            elf_address--;
        site.location = resolve_location(binaries, module, resolved, elf_address, ON_STACK);
    }
    ARRAY_PUSH(&profile->sites, site);
    ARRAY_PUSH(&binaries->site_locations, site.location);
    return site.location;
}

struct resolved_module *binaries_code_module(struct binaries *binaries, uint32_t placement_id)
{
    if (placement_id >= binaries->placement_keys.entries.count)
        return NULL;
    const struct placement *placement = binaries->placement_keys.entries.items[placement_id].bytes;
    return placement->executable ? resolver_handle(binaries, placement->module) : NULL;
}

static void mark_recovered(struct profile *profile, uint32_t index)
{
    const struct profile_location *location = &profile->locations.items[index];
    for (uint32_t i = 0; i < location->frame_count; i++)
        profile->frames.items[location->first_frame + i].recovered = true;
}

bool binaries_locate_tail_call(struct binaries *binaries, struct resolved_module *resolved,
                               uint64_t address, struct profile_site *site)
{
    struct profile *profile = binaries->catalog->profile;
    uint32_t module = 0;
    while (module < binaries->by_module.count &&
           binaries->by_module.items[module].resolved != resolved)
        module++;
    if (module == binaries->by_module.count ||
        !image_address_to_offset(module_image(resolved), address, &site->offset))
        return false;
    profile->modules.items[module].resolved = resolved;
    binary_of(binaries, module)->asked = true;
    site->location = resolve_location(binaries, module, resolved, address, RECOVERED);
    mark_recovered(profile, site->location);
    return true;
}

bool binaries_locate_carried_tail_call(struct binaries *binaries, const char *module_key,
                                       struct profile_site *site)
{
    struct profile *profile = binaries->catalog->profile;
    for (uint32_t module = 0; module < profile->modules.count; module++) {
        if (profile_module_key(&profile->modules.items[module]) == module_key &&
            fill_carried_site(binaries, module, site, RECOVERED)) {
            mark_recovered(profile, site->location);
            return true;
        }
    }
    return false;
}

char *binaries_data_name(struct binaries *binaries, uint32_t placement_id, uint64_t address)
{
    const struct placement *placement = binaries->placement_keys.entries.items[placement_id].bytes;
    struct resolved_module *resolved = resolver_handle(binaries, placement->module);
    if (!resolved)
        return NULL;
    uint64_t offset = 0;
    const char *symbol = module_data_symbol(
        resolved, address - load_bias(binaries, placement_id, resolved), &offset);
    if (!symbol)
        return NULL;
    return offset ? mem_format("%s+0x%" PRIx64, symbol, offset) : mem_strdup(symbol);
}

/* That a file is stripped shows in its frames, and is no fault of the search for it. */
static char *describe_problem(const struct module_status *status)
{
    bool merely_stripped = status->stripped && status->binary_path && !status->mismatched;
    if (status->problem && !merely_stripped)
        return mem_strdup(status->problem);
    if (status->unverified && status->binary_path)
        return mem_format("%s was taken on trust, as the recording has no build-id for it",
                          status->binary_path);
    return NULL;
}

void binaries_finish(struct binaries *binaries)
{
    struct profile *profile = binaries->catalog->profile;
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        struct profile_module *module = &profile->modules.items[i];
        const char *key = profile_module_key(module);
        uint32_t carried = intern_find(&binaries->carried_module_keys, key, strlen(key));
        if (binary_of(binaries, i)->asked) {
            const struct module_status *status = module_status(module->resolved);
            module->names_source = intern_string(&profile->strings, status->source);
            CLEANUP_FREE char *problem = describe_problem(status);
            module->problem = intern_string(&profile->strings, problem);
        } else if (carried != INTERN_NONE) {
            module->names_source = binaries->carried_modules.items[carried].source;
            module->problem = binaries->carried_modules.items[carried].problem;
        }
    }
}
