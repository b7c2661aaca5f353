/* Sections by name, and their decompression. */
#include "base/text.h"
#include "resolve/image/elf_view.h"
#include "resolve/image/internal.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

enum { COMPRESSION_ZSTD = 2 }; /* ELFCOMPRESS_ZSTD, which older headers lack */

/* Real debug sections shrink by less than 20 times. */
enum { EXPANSION_LIMIT = 1000, ANY_EXPANSION_SIZE = 16 << 20 };
#define SECTION_SIZE_LIMIT (UINT64_C(16) << 30)

Elf_Scn *image_section(const struct image *image, const char *name, GElf_Shdr *header)
{
    GElf_Shdr unused;
    if (!header)
        header = &unused;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, header);) {
        const char *found = elf_strptr(image->elf, image->section_names, header->sh_name);
        if (found && strcmp(found, name) == 0)
            return scn;
    }
    return NULL;
}

struct cursor image_raw_section(const struct image *image, const GElf_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct cursor){0};
    return image_file_bytes(image, header->sh_offset, header->sh_size);
}

/* Old toolchains mark a compressed .debug_x by calling it .zdebug_x. */
static Elf_Scn *find_either_name(const struct image *image, const char *name, GElf_Shdr *header,
                                 bool *old_style)
{
    Elf_Scn *section = image_section(image, name, header);
    *old_style = !section && text_starts_with(name, ".debug_");
    if (*old_style) {
        CLEANUP_FREE char *old_name = mem_format(".z%s", name + 1);
        section = image_section(image, old_name, header);
    }
    return section && header->sh_type != SHT_NOBITS && header->sh_size ? section : NULL;
}

bool image_has_debug_section(const struct image *image, const char *name)
{
    GElf_Shdr header;
    bool old_style;
    return find_either_name(image, name, &header, &old_style);
}

/* Applies to the whole pages among the bytes. */
static void advise(struct cursor bytes, int advice)
{
    size_t page = (size_t)getpagesize();
    bytes = cursor_from(bytes, -(uintptr_t)bytes.next % page);
    if (bytes.left >= page)
        madvise((void *)bytes.next, bytes.left - bytes.left % page, advice);
}

/* Filling small pages takes as long as inflating, so a huge page is worth it from a third full. */
static void *allocate_inflated(size_t size)
{
    enum { HUGE_PAGE = 2 << 20 };
    size_t huge_size = (size + HUGE_PAGE * 2 / 3) / HUGE_PAGE * HUGE_PAGE;
    if (!huge_size)
        return malloc(size ? size : 1);
    void *bytes;
    if (posix_memalign(&bytes, HUGE_PAGE, size > huge_size ? size : huge_size) != 0)
        return NULL;
    madvise(bytes, huge_size, MADV_HUGEPAGE);
    return bytes;
}

/* Distributions compress all their debug files, and zlib itself takes three times as long. */
static bool inflate_all(struct cursor packed, void *out, size_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        mem_exhausted();
    bool whole = libdeflate_zlib_decompress(inflater, packed.next, packed.left, out, size, NULL) ==
                 LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

/* Returns why it failed, or NULL. */
static const char *decompress(const struct image *image, bool old_style,
                              struct loaded_section *section)
{
    struct cursor packed = section->bytes;
    size_t word = image->info.word_size;
    uint64_t method = ELFCOMPRESS_ZLIB, size;
    if (old_style) {
        cursor_take(&packed, strlen("ZLIB"));
        size = __builtin_bswap64(cursor_unsigned(&packed, 8));
    } else {
        method = (uint32_t)cursor_unsigned(&packed, word);
        size = cursor_unsigned(&packed, word);
        cursor_take(&packed, word);
    }
    if (size > SECTION_SIZE_LIMIT ||
        (size > ANY_EXPANSION_SIZE && size / EXPANSION_LIMIT > packed.left))
        return "claims a size beyond the limit";
    if (method != ELFCOMPRESS_ZLIB && method != COMPRESSION_ZSTD)
        return "is compressed by an unknown method";
    section->allocation = allocate_inflated(size);
    if (!section->allocation)
        return "does not fit in memory";
    section->bytes = (struct cursor){.next = section->allocation, .left = size};
    bool whole = method == COMPRESSION_ZSTD
                     ? ZSTD_decompress(section->allocation, size, packed.next, packed.left) == size
                     : inflate_all(packed, section->allocation, size);
    if (image->mapped && image->info.elf_type != ET_REL)
        advise(packed, MADV_DONTNEED);
    return whole ? NULL : "does not decompress";
}

struct cursor image_section_bytes(struct image *image, const char *name)
{
    GElf_Shdr header;
    bool old_style;
    Elf_Scn *scn = find_either_name(image, name, &header, &old_style);
    if (!scn)
        return (struct cursor){0};
    ARRAY_FOR_EACH(loaded, &image->loaded)
        if (loaded->index == elf_ndxscn(scn))
            return loaded->bytes;

    struct loaded_section section = {elf_ndxscn(scn), image_raw_section(image, &header), NULL};
    const char *failure = NULL;
    if (section.bytes.failed)
        failure = "lies outside the file";
    else if (old_style || (header.sh_flags & SHF_COMPRESSED))
        failure = decompress(image, old_style, &section);
    if (failure) {
        CLEANUP_FREE char *damage = mem_format("section %s %s", name, failure);
        image->damage = arena_strdup(&image->arena, damage);
        section.bytes = (struct cursor){0};
    } else if (image->info.elf_type == ET_REL) {
        if (!section.allocation)
            section.bytes.next = section.allocation =
                mem_copy(section.bytes.next, section.bytes.left);
        object_file_relocate(image, section.index, section.allocation, section.bytes.left);
    }
    ARRAY_PUSH(&image->loaded, section);
    return section.bytes;
}

const char *image_damage(const struct image *image)
{
    return image->damage;
}

Elf *image_dwarf_elf(struct image *image)
{
    struct view_section sections[] = {
        {.name = ".debug_info"},     {.name = ".debug_abbrev"},      {.name = ".debug_str"},
        {.name = ".debug_line_str"}, {.name = ".debug_str_offsets"}, {.name = ".debug_addr"},
        {.name = ".debug_ranges"},   {.name = ".debug_rnglists"},    {.name = ".debug_line"},
        {.name = ".debug_frame"},    {.name = ".debug_types"},
    };
    if (!image->dwarf_view) {
        for (size_t i = 0; i < COUNT_OF(sections); i++) {
            sections[i].bytes = image_section_bytes(image, sections[i].name);
            /* dwz can leave a file of strings alone, which libdw would take for no DWARF. */
            if (!sections[i].bytes.left && strcmp(sections[i].name, ".debug_line") == 0)
                sections[i].bytes = image_section_bytes(image, ".debug_str");
        }
        image->dwarf_view = elf_view_create(image, sections, COUNT_OF(sections));
    }
    return elf_view_handle(image->dwarf_view);
}

Elf *image_debug_frame_elf(struct image *image)
{
    if (!image->frame_view) {
        struct view_section section = {".debug_frame", image_section_bytes(image, ".debug_frame")};
        image->frame_view = elf_view_create(image, &section, 1);
    }
    return elf_view_handle(image->frame_view);
}
