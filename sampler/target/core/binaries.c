#include "sampler/target/core/binaries.h"

#include "base/intern.h"
#include "resolve/image/debug_file.h"
#include "resolve/image/store.h"

#include <sys/param.h>

enum { SEGMENT_LIMIT = 64, NOTE_LIMIT = 64 };

static size_t read_memory(const void *core, uint64_t address, void *out, size_t size)
{
    return core_file_read(core, address, out, size);
}

/* The notes lie in the first segment, and so are as far from the header as in the file. */
static void read_build_id(struct core_binary *binary, struct elf_source source)
{
    ARRAY_FOR_EACH(segment, &binary->headers.segments) {
        Elf64_Phdr rest = *segment;
        struct elf_note note;
        for (int i = 0; segment->p_type == PT_NOTE && i < NOTE_LIMIT &&
                        elf_note_next(source, &rest, &note) == NOTE_READ;
             i++) {
            if (note.type != NT_GNU_BUILD_ID || strcmp(note.owner, "GNU") != 0 || note.size < 2 ||
                note.size > sizeof binary->id ||
                !elf_source_read(source, note.offset, binary->id, note.size))
                continue;
            binary->id_size = note.size;
            binary->build_id = build_id_from_bytes(binary->id, binary->id_size);
            return;
        }
    }
}

static struct core_binary identify(const struct core_file *core, const struct mapping *file)
{
    struct core_binary binary = {.path = file->path, .deleted = file->deleted, .root = -1};
    struct elf_source source = {read_memory, core, file->start};
    char magic[SELFMAG];
    if (file->offset || !elf_source_read(source, 0, magic, SELFMAG))
        return binary;
    binary.is_data = memcmp(magic, ELFMAG, SELFMAG) != 0;
    binary.header_address = file->start;
    DESTROY(error) struct error *error = elf_headers_read(source, SEGMENT_LIMIT, &binary.headers);
    if (error)
        binary.headers.segments.count = 0;
    read_build_id(&binary, source);
    return binary;
}

static void binary_deinit(struct core_binary *binary)
{
    elf_headers_deinit(&binary->headers);
    ARRAY_DEINIT(&binary->code);
    image_destroy(binary->image);
    free(binary->build_id);
    free(binary->rejection);
}

/* A path can have stood for one file after another. */
static bool is_another_file(const struct core_binary *known, const struct core_binary *next)
{
    return known->deleted != next->deleted ||
           (next->build_id && (!known->build_id || strcmp(known->build_id, next->build_id) != 0));
}

void core_binaries_init(struct core_binaries *binaries, const struct core_file *core)
{
    *binaries =
        (struct core_binaries){.of_file = mem_zalloc(core->files.count + 1, sizeof(size_t))};
    CLEANUP(interner_deinit) struct interner paths = {0};
    CLEANUP_FREE size_t *latest = mem_zalloc(core->files.count + 1, sizeof *latest);
    size_t program = SIZE_MAX;
    for (size_t i = 0; i < core->files.count; i++) {
        const struct mapping *file = &core->files.items[i];
        bool is_new;
        size_t *index = &latest[intern(&paths, file->path, strlen(file->path), &is_new)];
        struct core_binary next = identify(core, file);
        if (is_new || is_another_file(&binaries->list.items[*index], &next)) {
            *index = binaries->list.count;
            ARRAY_PUSH(&binaries->list, next);
        } else {
            binary_deinit(&next);
        }
        binaries->of_file[i] = *index;
        struct core_binary *binary = &binaries->list.items[*index];
        const struct core_segment *segment = core_file_segment(core, file->start);
        binary->may_be_code |= !binary->is_data && (!segment || segment->flags & PF_X);
        if (segment && segment->flags & PF_X)
            ARRAY_PUSH(&binary->code, *file);
        if (core->program_headers >= file->start && core->program_headers < file->end)
            program = *index;
    }
    binaries->program = program == SIZE_MAX ? NULL : &binaries->list.items[program];
}

void core_binaries_deinit(struct core_binaries *binaries)
{
    ARRAY_FOR_EACH(binary, &binaries->list)
        binary_deinit(binary);
    ARRAY_DEINIT(&binaries->list);
    free(binaries->of_file);
}

static bool has_same_first_page(const struct core_binary *binary, const struct core_file *core,
                                const struct image *image)
{
    uint8_t page[SMALLEST_PAGE];
    size_t size = MIN(sizeof page, image_info(image)->file_size);
    size = core_file_read(core, binary->header_address, page, size);
    return memcmp(page, image_contents(image), size) == 0;
}

static bool has_code_of_same_size(const struct core_binary *binary, const struct image *image,
                                  uint64_t page)
{
    const struct image_info *info = image_info(image);
    ARRAY_FOR_EACH(code, &binary->code) {
        bool fits = false;
        for (const struct image_segment *segment = info->segments;
             segment < info->segments + info->segment_count; segment++)
            fits |= segment->executable && segment->offset / page == code->offset / page &&
                    roundup(segment->offset + segment->file_size, page) - code->offset ==
                        code->end - code->start;
        if (!fits)
            return false;
    }
    return true;
}

/* NULL if it may be the mapped file. Its build-id has been compared. */
static const char *find_fault(const struct core_binary *binary, const struct core_file *core,
                              const struct image *image)
{
    if (image_info(image)->debug_only)
        return "has debug information but no code";
    if (image_info(image)->cut)
        return "is cut short";
    if (machine_from_elf(image_info(image)->elf_machine) != core->machine)
        return "is for another machine";
    if (binary->build_id)
        return NULL;
    if (binary->header_address)
        return has_same_first_page(binary, core, image) ? NULL
                                                        : ANOTHER_BUILD ": its first page differs";
    return has_code_of_same_size(binary, image, core->page_size) ? NULL
                                                                 : ANOTHER_BUILD
               ": its code has another size";
}

bool core_binary_try(struct core_binary *binary, const struct core_file *core, int root,
                     const char *path)
{
    DESTROY(image)
    struct image *image = debug_file_open(root, path, binary->build_id, &binary->rejection);
    const char *fault = image ? find_fault(binary, core, image) : NULL;
    if (fault && !binary->rejection)
        binary->rejection = mem_format("%s %s", path, fault);
    if (!image || fault)
        return false;
    binary->image = TAKE(image);
    binary->root = root;
    return true;
}

bool core_binary_find(struct core_binary *binary, const struct core_file *core,
                      struct binary_places places)
{
    const char *id = binary->build_id;
    /* With no build-id to go by, a path means one file system, and the file that was not replaced.
     */
    if (!id)
        return !binary->deleted && core_binary_try(binary, core, places.sysroot, binary->path);
    CLEANUP_FREE char *stored =
        places.store ? mem_format("%s/%s/" STORE_EXECUTABLE, places.store, id) : NULL;
    CLEANUP_FREE char *linked = mem_format("/usr/lib/debug/.build-id/%.2s/%s", id, id + 2);
    bool has_root = places.sysroot >= 0;
    return (has_root && core_binary_try(binary, core, places.sysroot, binary->path)) ||
           core_binary_try(binary, core, -1, binary->path) ||
           (stored && core_binary_try(binary, core, -1, stored)) ||
           (has_root && core_binary_try(binary, core, places.sysroot, linked)) ||
           core_binary_try(binary, core, -1, linked);
}

bool core_binary_has_code_at(const struct core_binary *binary, uint64_t offset, uint64_t page)
{
    if (binary->image)
        return image_has_code_at_offset(binary->image, offset);
    ARRAY_FOR_EACH(segment, &binary->headers.segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_offset / page == offset / page)
            return true;
    }
    return false;
}

size_t core_binary_read(const struct core_binary *binary, uint64_t offset, void *out, size_t size)
{
    if (!binary->image)
        return 0;
    const struct image_info *info = image_info(binary->image);
    for (const struct image_segment *segment = info->segments;
         segment < info->segments + info->segment_count; segment++) {
        size_t available;
        uint64_t skipped = offset - segment->offset;
        const uint8_t *bytes =
            !segment->writable && skipped < segment->file_size
                ? image_bytes_at(binary->image, segment->address + skipped, &available)
                : NULL;
        if (bytes) {
            memcpy(out, bytes, MIN(size, available));
            return MIN(size, available);
        }
    }
    return 0;
}
