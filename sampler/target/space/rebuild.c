#include "sampler/target/space/rebuild.h"

#include <elf.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* How far a linker may move a segment from its place in the file. */
    SEGMENT_SHIFT_LIMIT = 4 << 20,
    SEGMENT_LIMIT = 64,
    DYNAMIC_SIZE_LIMIT = 64 << 10,
    IMAGE_SIZE_LIMIT = 512 << 20,
};

struct source {
    const struct target *process;
    bool resident_only;
};

struct layout {
    bool is_64_bit;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    size_t count;
    uint64_t table_offset, bias, elf_offset;
};

static bool may_read(const struct source *source, uint64_t address, uint64_t size)
{
    return !source->resident_only || target_is_resident(source->process, address, size);
}

static bool read_all(const struct source *source, uint64_t address, void *out, size_t size)
{
    return may_read(source, address, size) &&
           target_read_memory(source->process, address, out, size) == size;
}

static Elf64_Phdr widen(const uint8_t *bytes, bool is_64_bit)
{
    Elf64_Phdr wide;
    Elf32_Phdr narrow;
    if (is_64_bit) {
        memcpy(&wide, bytes, sizeof wide);
        return wide;
    }
    memcpy(&narrow, bytes, sizeof narrow);
    return (Elf64_Phdr){.p_type = narrow.p_type,
                        .p_flags = narrow.p_flags,
                        .p_offset = narrow.p_offset,
                        .p_vaddr = narrow.p_vaddr,
                        .p_filesz = narrow.p_filesz};
}

static bool read_layout(const struct source *source, uint64_t address, struct layout *layout)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (!read_all(source, address, &header, sizeof header) ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    bool wide = layout->is_64_bit = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
    layout->count = wide ? header.wide.e_phnum : header.narrow.e_phnum;
    size_t entry_size = wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    size_t size = layout->count * entry_size;
    uint64_t offset = layout->table_offset = wide ? header.wide.e_phoff : header.narrow.e_phoff;
    uint8_t table[sizeof layout->segments];
    if (layout->count > SEGMENT_LIMIT || !read_all(source, address + offset, table, size))
        return false;
    bool has_header = false;
    for (size_t i = 0; i < layout->count; i++) {
        Elf64_Phdr segment = layout->segments[i] = widen(table + i * entry_size, wide);
        if (segment.p_type == PT_LOAD && segment.p_offset == 0 && !has_header) {
            layout->bias = address - segment.p_vaddr;
            has_header = true;
        }
    }
    return has_header;
}

/* Sets elf_offset. */
static bool explains_mapping(struct layout *layout, const struct mapping *mapping)
{
    uint64_t address = mapping->start - layout->bias, page = (uint64_t)getpagesize();
    for (const Elf64_Phdr *segment = layout->segments; segment < layout->segments + layout->count;
         segment++) {
        uint64_t offset = address - segment->p_vaddr + segment->p_offset;
        if (segment->p_type == PT_LOAD && !!(segment->p_flags & PF_X) == mapping->executable &&
            address >= segment->p_vaddr - segment->p_vaddr % page &&
            address < segment->p_vaddr + segment->p_filesz && offset <= mapping->offset) {
            layout->elf_offset = mapping->offset - offset;
            return true;
        }
    }
    return false;
}

/* In an archive the header is nearer than the mapping's offset says. */
static bool find_layout(const struct source *source, const struct mapping *mapping,
                        struct layout *layout)
{
    uint64_t expected = mapping->start - mapping->offset;
    for (uint64_t back = 0; back < SEGMENT_SHIFT_LIMIT; back += SMALLEST_PAGE) {
        if (!read_layout(source, expected - back, layout))
            continue;
        if (explains_mapping(layout, mapping) && !layout->elf_offset)
            return true;
        break;
    }
    for (uint64_t back = 0; !mapping->shared && back < MIN(mapping->offset, SEGMENT_SHIFT_LIMIT);
         back += SMALLEST_PAGE) {
        if (read_layout(source, mapping->start - back, layout))
            return explains_mapping(layout, mapping);
    }
    return false;
}

static bool is_address_tag(uint64_t tag)
{
    return tag == DT_HASH || tag == DT_GNU_HASH || tag == DT_STRTAB || tag == DT_SYMTAB ||
           tag == DT_PLTGOT || tag == DT_JMPREL || tag == DT_RELA || tag == DT_REL ||
           tag == DT_VERSYM;
}

/* glibc adds the bias to these entries in place, and musl does not. */
static void undo_relocation(const struct layout *layout, char *entries, size_t size)
{
    size_t word = layout->is_64_bit ? 8 : 4;
    for (size_t at = 0; at + 2 * word <= size; at += 2 * word) {
        uint64_t tag = 0, value = 0;
        memcpy(&tag, entries + at, word);
        memcpy(&value, entries + at + word, word);
        if (is_address_tag(tag) && value >= layout->bias)
            value -= layout->bias;
        else if (tag == DT_DEBUG)
            value = 0;
        memcpy(entries + at + word, &value, word);
    }
}

static void drop_sections(const struct layout *layout, char *header)
{
    if (layout->is_64_bit) {
        Elf64_Ehdr *wide = (Elf64_Ehdr *)header;
        wide->e_shoff = wide->e_shnum = wide->e_shstrndx = 0;
    } else {
        Elf32_Ehdr *narrow = (Elf32_Ehdr *)header;
        narrow->e_shoff = narrow->e_shnum = narrow->e_shstrndx = 0;
    }
}

static bool is_copied(const Elf64_Phdr *segment)
{
    return (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W)) ||
           segment->p_type == PT_DYNAMIC;
}

/* A header can claim anything, so each segment must at least end in memory that is there. */
static enum rebuild_outcome measure(const struct source *source, const struct layout *layout,
                                    size_t *size)
{
    uint64_t claimed = 0;
    *size = SMALLEST_PAGE;
    for (const Elf64_Phdr *segment = layout->segments; segment < layout->segments + layout->count;
         segment++) {
        if ((segment->p_type != PT_LOAD && !is_copied(segment)) || !segment->p_filesz)
            continue;
        char last;
        if (!source->resident_only &&
            !read_all(source, layout->bias + segment->p_vaddr + segment->p_filesz - 1, &last, 1))
            return REBUILD_FAILED;
        if (segment->p_offset > IMAGE_SIZE_LIMIT || segment->p_filesz > IMAGE_SIZE_LIMIT)
            return REBUILD_TOO_LARGE;
        claimed += segment->p_filesz;
        *size = MAX(*size, segment->p_offset + segment->p_filesz);
    }
    if (*size > claimed + layout->count * SEGMENT_SHIFT_LIMIT)
        return REBUILD_FAILED;
    return MAX(*size, claimed) > IMAGE_SIZE_LIMIT ? REBUILD_TOO_LARGE : REBUILD_DONE;
}

/* Pages of zeros are not written, and so take no memory. */
static enum rebuild_outcome copy_segment(const struct source *source, uint64_t address,
                                         const Elf64_Phdr *segment, size_t memory_limit,
                                         struct rebuilt_image *image)
{
    static const char zeros[SMALLEST_PAGE];
    char page[SMALLEST_PAGE];
    for (size_t done = 0, size; done < segment->p_filesz; done += size) {
        size = MIN(SMALLEST_PAGE - (address + done) % SMALLEST_PAGE, segment->p_filesz - done);
        if (!may_read(source, address + done, size))
            continue;
        if (target_read_memory(source->process, address + done, page, size) != size)
            return REBUILD_FAILED;
        if (memcmp(page, zeros, size) == 0)
            continue;
        image->used += SMALLEST_PAGE;
        if (image->used > memory_limit)
            return REBUILD_TOO_LARGE;
        memcpy(image->bytes + segment->p_offset + done, page, size);
    }
    return REBUILD_DONE;
}

static uint64_t dynamic_value(const struct layout *layout, const uint8_t *entries, size_t size,
                              uint64_t wanted)
{
    size_t word = layout->is_64_bit ? 8 : 4;
    uint64_t tag = 0, value = 0;
    for (size_t at = 0; at + 2 * word <= size && tag != wanted; at += 2 * word) {
        memcpy(&tag, entries + at, word);
        memcpy(&value, entries + at + word, word);
    }
    return tag == wanted ? value : 0;
}

/* .eh_frame is on one side of its index or the other, and the index says which. */
static bool has_whole_unwind_tables(const struct source *source, const struct layout *layout,
                                    const Elf64_Phdr *index)
{
    int32_t words[2];
    if (!read_all(source, layout->bias + index->p_vaddr, words, sizeof words))
        return false;
    uint64_t start = MIN(index->p_vaddr, index->p_vaddr + sizeof *words + (uint64_t)words[1]);
    for (const Elf64_Phdr *segment = layout->segments; segment < layout->segments + layout->count;
         segment++) {
        if (segment->p_type == PT_LOAD && start - segment->p_vaddr < segment->p_filesz)
            return may_read(source, layout->bias + start,
                            segment->p_vaddr + segment->p_filesz - start);
    }
    return false;
}

/* A table with pages missing would give cut names and wrong rules. */
static bool is_table_with_holes(const struct source *source, const struct layout *layout,
                                const Elf64_Phdr *segment, const struct rebuilt_image *image)
{
    if (segment->p_type == PT_GNU_EH_FRAME)
        return !has_whole_unwind_tables(source, layout, segment);
    if (segment->p_type != PT_DYNAMIC || !segment->p_filesz)
        return false;
    const uint8_t *entries = image->bytes + segment->p_offset;
    uint64_t names = dynamic_value(layout, entries, segment->p_filesz, DT_STRTAB);
    uint64_t size = dynamic_value(layout, entries, segment->p_filesz, DT_STRSZ);
    return size > image->size || !may_read(source, layout->bias + names, size);
}

static void drop_tables_with_holes(const struct source *source, const struct layout *layout,
                                   struct rebuilt_image *image)
{
    size_t entry_size = layout->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    for (size_t i = 0; i < layout->count; i++) {
        uint64_t entry = layout->table_offset + i * entry_size;
        if (entry <= image->size - entry_size &&
            is_table_with_holes(source, layout, &layout->segments[i], image))
            memset(image->bytes + entry, 0, entry_size);
    }
}

enum rebuild_outcome rebuild_image(const struct target *process, const struct mapping *mapping,
                                   struct rebuild_limits limits, struct rebuilt_image *out)
{
    const struct source source = {process, limits.resident_only};
    struct layout layout;
    if (!find_layout(&source, mapping, &layout))
        return REBUILD_FAILED;
    struct rebuilt_image image = {.elf_offset = layout.elf_offset};
    enum rebuild_outcome outcome = measure(&source, &layout, &image.size);
    if (outcome != REBUILD_DONE)
        return outcome;
    CLEANUP_FREE uint8_t *bytes = image.bytes = calloc(image.size, 1);
    if (!bytes)
        return REBUILD_TOO_LARGE;
    for (const Elf64_Phdr *segment = layout.segments; segment < layout.segments + layout.count;
         segment++) {
        if (!is_copied(segment) || !segment->p_filesz)
            continue;
        outcome =
            copy_segment(&source, layout.bias + segment->p_vaddr, segment, limits.memory, &image);
        if (outcome != REBUILD_DONE)
            return outcome;
        if (segment->p_type == PT_DYNAMIC)
            undo_relocation(&layout, (char *)bytes + segment->p_offset,
                            MIN(segment->p_filesz, DYNAMIC_SIZE_LIMIT));
    }
    if (limits.resident_only)
        drop_tables_with_holes(&source, &layout, &image);
    drop_sections(&layout, (char *)bytes);
    *out = image;
    out->bytes = TAKE(bytes);
    return REBUILD_DONE;
}
