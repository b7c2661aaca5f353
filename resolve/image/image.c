#include "base/clock.h"
#include "base/guarded_file.h"
#include "resolve/image/elf_view.h"
#include "resolve/image/internal.h"
#include "resolve/image/store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

struct cursor image_file_bytes(const struct image *image, uint64_t offset, uint64_t size)
{
    struct cursor file = {.next = image->contents, .left = image->info.file_size};
    file = cursor_from(file, offset);
    return cursor_take(&file, size);
}

static void read_build_id(struct image *image, struct cursor notes, uint64_t alignment)
{
    uint64_t mask = alignment == 8 ? 7 : 3;
    size_t total = notes.left;
    while (notes.left && !image->info.build_id) {
        uint64_t name_size = cursor_unsigned(&notes, 4), size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        struct cursor name = cursor_take(&notes, name_size);
        cursor_take(&notes, (notes.left - total) & mask);
        struct cursor id = cursor_take(&notes, size);
        cursor_take(&notes, (notes.left - total) & mask);
        if (type != NT_GNU_BUILD_ID || name.left != 4 || memcmp(name.next, "GNU", 4) != 0 ||
            id.left < 2 || id.left > IMAGE_BUILD_ID_LIMIT)
            continue;
        CLEANUP_FREE char *text = build_id_from_bytes(id.next, id.left);
        image->info.build_id = arena_strdup(&image->arena, text);
        image->build_id_bytes = id;
    }
}

static void read_sections(struct image *image, const GElf_Ehdr *header)
{
    if (header->e_shoff &&
        image_file_bytes(image, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize)
            .failed)
        image->info.cut = true;
    if (elf_getshdrstrndx(image->elf, &image->section_names) != 0)
        image->section_names = 0;
    GElf_Shdr section;
    for (Elf_Scn *scn = NULL;
         (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &section);) {
        if (section.sh_type == SHT_NOTE)
            read_build_id(image, image_raw_section(image, &section), section.sh_addralign);
        if (section.sh_type == SHT_NOBITS && (section.sh_flags & SHF_EXECINSTR))
            image->info.debug_only = true;
    }
}

static int compare_segments(const void *left, const void *right)
{
    const struct image_segment *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

static void read_segments(struct image *image)
{
    size_t count = 0;
    if (elf_getphdrnum(image->elf, &count) != 0)
        return;
    GElf_Phdr header;
    for (int i = 0; i < UINT16_MAX && (size_t)i < count && gelf_getphdr(image->elf, i, &header);
         i++) {
        struct cursor bytes = image_file_bytes(image, header.p_offset, header.p_filesz);
        if (header.p_type == PT_NOTE)
            read_build_id(image, bytes, header.p_align);
        if (header.p_type != PT_LOAD)
            continue;
        if (bytes.failed && header.p_filesz && !image->info.debug_only)
            image->info.cut = true;
        ARRAY_PUSH(&image->segments,
                   (struct image_segment){header.p_vaddr, header.p_memsz, header.p_offset,
                                          header.p_filesz, header.p_flags & PF_W,
                                          header.p_flags & PF_X});
    }
    ARRAY_SORT(&image->segments, compare_segments);
    image->info.segments = image->segments.items;
    image->info.segment_count = image->segments.count;
}

/* Takes over the contents: a mapping of `file` or, with NULL, an allocation. */
static struct error *open_contents(uint8_t *contents, size_t size, const struct stat *file,
                                   const char *name, struct image **result)
{
    DESTROY(image) struct image *image = mem_zalloc(1, sizeof *image);
    image->contents = contents;
    image->mapped = file != NULL;
    image->info.modified = file ? ns_from_timespec(file->st_mtim) : 0;
    image->info.file_size = size;
    image->info.name = arena_strdup(&image->arena, name);
    if (size < SELFMAG || memcmp(contents, ELFMAG, SELFMAG) != 0)
        return error_create("%s: not an ELF file", name);
    elf_version(EV_CURRENT);
    image->elf = elf_memory((char *)contents, size);
    GElf_Ehdr header;
    if (!image->elf || !gelf_getehdr(image->elf, &header))
        return error_create("%s: its ELF header is damaged or cut short", name);
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_create("%s: big-endian ELF files are not supported", name);
    image->info.elf_machine = header.e_machine;
    image->info.elf_type = header.e_type;
    image->info.word_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    image->info.entry = header.e_entry;
    /* libelf reads tables in place, which needs them aligned. */
    if ((header.e_phoff | header.e_shoff) % 4)
        return error_create("%s: its ELF header is damaged", name);
    read_sections(image, &header);
    read_segments(image);
    if (header.e_type == ET_REL)
        object_file_place_sections(image);
    image_seal(image);
    *result = TAKE(image);
    return NULL;
}

static struct error *map_part(int fd, uint64_t offset, uint64_t size_limit, const char *name,
                              struct image **image)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno(errno, "%s", name);
    if (!S_ISREG(status.st_mode) || status.st_size < SELFMAG ||
        offset > (uint64_t)status.st_size - SELFMAG)
        return error_create("%s: not an ELF file", name);
    size_t size = MIN((uint64_t)status.st_size - offset, size_limit);
    image_survive_truncation();
    void *contents =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, (off_t)offset);
    if (contents == MAP_FAILED)
        return error_from_errno(errno, "%s", name);
    return open_contents(contents, size, &status, name, image);
}

struct error *image_from_fd(int fd, const char *name, struct image **image)
{
    return map_part(fd, 0, UINT64_MAX, name, image);
}

/* Where the last thing ends that the headers describe. */
static uint64_t described_size(const struct image *image)
{
    GElf_Ehdr header;
    GElf_Shdr section;
    gelf_getehdr(image->elf, &header);
    uint64_t size = MAX(header.e_phoff + (uint64_t)header.e_phnum * header.e_phentsize,
                        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize);
    ARRAY_FOR_EACH(segment, &image->segments)
        size = MAX(size, segment->offset + segment->file_size);
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &section);)
        if (section.sh_type != SHT_NOBITS)
            size = MAX(size, section.sh_offset + section.sh_size);
    return MAX(size, sizeof header);
}

struct error *image_from_member(int fd, uint64_t offset, const char *name, struct image **image)
{
    if (!offset)
        return image_from_fd(fd, name, image);
    DESTROY(image) struct image *rest = NULL;
    struct error *error = map_part(fd, offset, UINT64_MAX, name, &rest);
    return rest ? map_part(fd, offset, described_size(rest), name, image) : error;
}

struct error *image_from_path(const char *path, struct image **image)
{
    CLEANUP_FD int fd = guarded_open(file_place_at(AT_FDCWD, path), 0, NULL);
    if (fd < 0)
        return errno == EINVAL || errno == ETIMEDOUT
                   ? error_create("%s: %s", path, guarded_error_text(errno))
                   : error_from_errno(errno, "%s", path);
    return image_from_fd(fd, path, image);
}

struct error *image_from_allocation(void *bytes, size_t size, const char *name,
                                    struct image **image)
{
    return open_contents(bytes, size, NULL, name, image);
}

struct error *image_from_memory(const void *bytes, size_t size, const char *name,
                                struct image **image)
{
    return image_from_allocation(mem_copy(bytes, size), size, name, image);
}

void image_destroy(struct image *image)
{
    if (!image)
        return;
    elf_view_destroy(image->dwarf_view);
    elf_view_destroy(image->frame_view);
    elf_end(image->elf);
    if (image->mapped)
        munmap(image->contents, image->info.file_size);
    else
        free(image->contents);
    ARRAY_FOR_EACH(section, &image->loaded)
        free(section->allocation);
    ARRAY_DEINIT(&image->loaded);
    ARRAY_DEINIT(&image->segments);
    range_index_deinit(&image->functions);
    arena_deinit(&image->arena);
    free(image);
}

const struct image_info *image_info(const struct image *image)
{
    return &image->info;
}

Elf *image_elf(struct image *image)
{
    return image->elf;
}

const uint8_t *image_contents(const struct image *image)
{
    return image->contents;
}

/* How well a segment explains a mapping; 0 if it cannot. */
static int mapping_fit(const struct image *image, const struct image_segment *segment,
                       uint64_t offset, bool executable)
{
    uint64_t first_page = segment->offset - segment->offset % SMALLEST_PAGE;
    /* An aarch64 kernel may have pages of 16 or 64 KiB. Several segments of data can start in one,
     * so for those it is the last resort. */
    for (uint64_t page = 16 << 10; image->info.elf_machine == EM_AARCH64 && page <= 64 << 10;
         page *= 4) {
        if (offset >= first_page || executable != segment->executable ||
            offset != segment->offset - segment->offset % page)
            continue;
        if (!executable)
            return 2;
        first_page = offset;
    }
    if (offset < first_page || offset >= segment->offset + segment->file_size)
        return 0;
    return 1 + (offset == first_page) + 2 * (segment->executable == executable);
}

bool image_load_bias(const struct image *image, uint64_t start, uint64_t offset, bool executable,
                     uint64_t *bias)
{
    int best = 0;
    ARRAY_FOR_EACH(segment, &image->segments) {
        int fit = mapping_fit(image, segment, offset, executable);
        if (fit > best) {
            best = fit;
            *bias = start - (segment->address - segment->offset + offset);
        }
    }
    if (best && image->info.elf_type == ET_EXEC && image_segment_at(image, start))
        *bias = 0;
    return best > 0;
}

bool image_has_code_at_offset(const struct image *image, uint64_t offset)
{
    ARRAY_FOR_EACH(segment, &image->segments)
        if (segment->executable && mapping_fit(image, segment, offset, true))
            return true;
    return false;
}

const struct image_segment *image_segment_at(const struct image *image, uint64_t address)
{
    ARRAY_FOR_EACH(segment, &image->segments)
        if (address >= segment->address && address - segment->address < segment->memory_size)
            return segment;
    return NULL;
}

bool image_address_to_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
    const struct image_segment *segment = image_segment_at(image, address);
    if (!segment || address - segment->address >= segment->file_size)
        return false;
    *offset = address - segment->address + segment->offset;
    return true;
}

const uint8_t *image_bytes_at(const struct image *image, uint64_t address, size_t *size)
{
    uint64_t offset;
    *size = 0;
    if (image->info.debug_only || !image_address_to_offset(image, address, &offset) ||
        offset >= image->info.file_size)
        return NULL;
    const struct image_segment *segment = image_segment_at(image, address);
    uint64_t in_segment = segment->file_size - (address - segment->address);
    uint64_t in_file = image->info.file_size - offset;
    *size = in_segment < in_file ? in_segment : in_file;
    return image->contents + offset;
}

struct cursor image_cursor_at(const struct image *image, uint64_t address)
{
    struct cursor bytes = {0};
    bytes.next = image_bytes_at(image, address, &bytes.left);
    return bytes;
}

bool image_program_header(const struct image *image, unsigned type, GElf_Phdr *header)
{
    for (int i = 0; i < UINT16_MAX && gelf_getphdr(image->elf, i, header); i++)
        if (header->p_type == type)
            return true;
    return false;
}
