/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#include "resolve/image/internal.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

struct frame_section {
    struct cursor bytes;
    uint64_t address;
    size_t word_size;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_unsigned(cursor, word_size);
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        return cursor_leb128(cursor, encoding & DW_EH_PE_signed);
    case DW_EH_PE_udata2:
        return cursor_unsigned(cursor, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_unsigned(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_unsigned(cursor, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_unsigned(cursor, 4);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_unsigned(cursor, 8);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static uint64_t read_pointer(const struct frame_section *section, struct cursor *cursor,
                             uint8_t encoding)
{
    uint64_t place = section->address + (uint64_t)(cursor->next - section->bytes.next);
    uint64_t value = read_number(cursor, encoding, section->word_size);
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        value += place;
    return section->word_size == 4 ? (uint32_t)value : value;
}

static uint8_t address_encoding(const Dwarf_CIE *cie, size_t word_size)
{
    struct cursor data = {.next = cie->augmentation_data, .left = cie->augmentation_data_size};
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_byte(&data);
        if (*letter == 'L')
            cursor_byte(&data);
        if (*letter == 'P')
            read_number(&data, cursor_byte(&data), word_size);
    }
    return DW_EH_PE_absptr;
}

static struct frame_section bytes_from(const struct image *image, uint64_t address)
{
    struct frame_section section = {.address = address, .word_size = image->info.word_size};
    section.bytes.next = image_bytes_at(image, address, &section.bytes.left);
    return section;
}

static struct frame_section find_frame_section(const struct image *image)
{
    GElf_Shdr header;
    if (image_section(image, ".eh_frame", &header))
        return (struct frame_section){image_raw_section(image, &header), header.sh_addr,
                                      image->info.word_size};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type != PT_GNU_EH_FRAME)
            continue;
        struct frame_section table = bytes_from(image, segment.p_vaddr);
        struct cursor pointer = cursor_from(table.bytes, 4);
        if (!pointer.failed)
            return bytes_from(image, read_pointer(&table, &pointer, table.bytes.next[1]));
    }
    return (struct frame_section){0};
}

static void read_functions(struct image *image)
{
    struct frame_section section = find_frame_section(image);
    Elf_Data data = {.d_buf = (void *)section.bytes.next, .d_size = section.bytes.left};
    Dwarf_CFI_Entry entry, cie;
    Dwarf_Off cie_offset = (Dwarf_Off)-1, unused;
    uint8_t encoding = DW_EH_PE_absptr;
    for (Dwarf_Off offset = 0; data.d_size && dwarf_next_cfi(image->contents, &data, true, offset,
                                                             &offset, &entry) == 0;) {
        if (dwarf_cfi_cie_p(&entry))
            continue;
        if (entry.fde.CIE_pointer != cie_offset) {
            if (entry.fde.CIE_pointer >= data.d_size ||
                dwarf_next_cfi(image->contents, &data, true, entry.fde.CIE_pointer, &unused,
                               &cie) ||
                !dwarf_cfi_cie_p(&cie))
                continue;
            cie_offset = entry.fde.CIE_pointer;
            encoding = address_encoding(&cie.cie, section.word_size);
        }
        struct cursor fields = {.next = entry.fde.start,
                                .left = (size_t)(entry.fde.end - entry.fde.start)};
        uint64_t start = read_pointer(&section, &fields, encoding);
        uint64_t size = read_number(&fields, encoding, section.word_size);
        if (!fields.failed && start)
            range_index_add(&image->functions, start, start + size, 0);
    }
    range_index_sort(&image->functions);
}

bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
    if (!image->functions_read && image->info.elf_type != ET_REL)
        read_functions(image);
    image->functions_read = true;
    const struct indexed_range *function = range_index_find(&image->functions, address);
    if (!function)
        return false;
    *start = function->start;
    *end = function->end;
    return true;
}
