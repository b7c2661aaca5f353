#include "sampler/space/rebuild.h"

#include <elf.h>
#include <stddef.h>
#include <string.h>

enum {
    PAGE = 4096,
    /* How far a linker may move a segment from its place in the file. */
    HEADER_SEARCH_PAGES = 1024,
    SEGMENT_LIMIT = 64,
    IMAGE_SIZE_LIMIT = 512 << 20,
};

struct layout {
    bool is_64_bit;
    Elf64_Phdr segments[SEGMENT_LIMIT];
    size_t count;
    uint64_t bias;
};

static uint64_t page_of(uint64_t address)
{
    return address & ~(uint64_t)(PAGE - 1);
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

static bool read_layout(const struct proc_process *process, uint64_t address, struct layout *layout)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (proc_read_memory(process, address, &header, sizeof header) != sizeof header ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    bool wide = layout->is_64_bit = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
    layout->count = wide ? header.wide.e_phnum : header.narrow.e_phnum;
    size_t entry_size = wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    size_t size = layout->count * entry_size;
    uint64_t offset = wide ? header.wide.e_phoff : header.narrow.e_phoff;
    uint8_t table[sizeof layout->segments];
    if (layout->count > SEGMENT_LIMIT ||
        proc_read_memory(process, address + offset, table, size) != size)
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

static bool explains_mapping(const struct layout *layout, const struct mapping *mapping)
{
    for (const Elf64_Phdr *segment = layout->segments; segment < layout->segments + layout->count;
         segment++) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            mapping->offset >= page_of(segment->p_offset) &&
            mapping->offset < segment->p_offset + segment->p_filesz &&
            layout->bias + segment->p_vaddr - segment->p_offset == mapping->start - mapping->offset)
            return true;
    }
    return false;
}

static bool find_layout(const struct proc_process *process, const struct mapping *mapping,
                        struct layout *layout)
{
    for (uint64_t page = 0; page < HEADER_SEARCH_PAGES; page++) {
        if (read_layout(process, mapping->start - mapping->offset - page * PAGE, layout))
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

bool rebuild_image(const struct proc_process *process, const struct mapping *mapping,
                   struct buffer *out)
{
    struct layout layout;
    if (!find_layout(process, mapping, &layout))
        return false;
    const Elf64_Phdr *end = layout.segments + layout.count;
    size_t size = sizeof(Elf64_Ehdr);
    for (const Elf64_Phdr *segment = layout.segments; segment < end; segment++) {
        if (segment->p_offset > IMAGE_SIZE_LIMIT || segment->p_filesz > IMAGE_SIZE_LIMIT)
            return false;
        if (segment->p_offset + segment->p_filesz > size)
            size = segment->p_offset + segment->p_filesz;
    }
    char *image = memset(buffer_reserve(out, size), 0, size);
    for (const Elf64_Phdr *segment = layout.segments; segment < end; segment++) {
        bool is_constant = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);
        if (!is_constant && segment->p_type != PT_DYNAMIC)
            continue;
        if (proc_read_memory(process, layout.bias + segment->p_vaddr, image + segment->p_offset,
                             segment->p_filesz) != segment->p_filesz)
            return false;
        if (segment->p_type == PT_DYNAMIC)
            undo_relocation(&layout, image + segment->p_offset, segment->p_filesz);
    }
    drop_sections(&layout, image);
    out->length = size;
    return true;
}
