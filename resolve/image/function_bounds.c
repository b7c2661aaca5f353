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
    return (struct frame_section){image_cursor_at(image, address), address, image->info.word_size};
}

/* .eh_frame, with the sorted table of .eh_frame_hdr if there is one. */
struct frame_tables {
    const uint8_t *ident;
    struct frame_section frames;
    uint64_t table_base;
    struct cursor table; /* pairs of a function's start and its entry, from table_base */
};

static struct frame_tables find_tables(const struct image *image)
{
    struct frame_tables tables = {.ident = image->contents};
    GElf_Phdr segment;
    GElf_Shdr section;
    if (image_program_header(image, PT_GNU_EH_FRAME, &segment)) {
        struct frame_section header = bytes_from(image, segment.p_vaddr);
        struct cursor fields = cursor_from(header.bytes, 1);
        uint8_t pointer_encoding = cursor_byte(&fields), count_encoding = cursor_byte(&fields);
        uint8_t table_encoding = cursor_byte(&fields);
        tables.frames = bytes_from(image, read_pointer(&header, &fields, pointer_encoding));
        tables.table_base = header.address;
        if (table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
            tables.table =
                cursor_take(&fields, 8 * read_number(&fields, count_encoding, header.word_size));
    }
    if (!tables.table.left && image_section(image, ".eh_frame", &section))
        tables.frames = (struct frame_section){image_raw_section(image, &section), section.sh_addr,
                                               image->info.word_size};
    return tables;
}

/* Reads the entry at *offset and moves past it. False at the end. The range is empty for an entry
 * that describes no function. */
static bool read_entry(const struct frame_tables *tables, Dwarf_Off *offset, uint64_t *start,
                       uint64_t *end)
{
    const struct frame_section *frames = &tables->frames;
    Elf_Data data = {.d_buf = (void *)frames->bytes.next, .d_size = frames->bytes.left};
    Dwarf_CFI_Entry entry, cie;
    Dwarf_Off unused;
    *start = *end = 0;
    if (*offset >= data.d_size ||
        dwarf_next_cfi(tables->ident, &data, true, *offset, offset, &entry) != 0)
        return false;
    if (dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= data.d_size ||
        dwarf_next_cfi(tables->ident, &data, true, entry.fde.CIE_pointer, &unused, &cie) != 0 ||
        !dwarf_cfi_cie_p(&cie))
        return true;
    uint8_t encoding = address_encoding(&cie.cie, frames->word_size);
    struct cursor fields = {.next = entry.fde.start,
                            .left = (size_t)(entry.fde.end - entry.fde.start)};
    *start = read_pointer(frames, &fields, encoding);
    *end = *start ? *start + read_number(&fields, encoding, frames->word_size) : 0;
    return true;
}

static uint64_t table_field(const struct frame_tables *tables, size_t index)
{
    struct cursor field = cursor_from(tables->table, 4 * index);
    return tables->table_base + (uint64_t)(int32_t)cursor_unsigned(&field, 4);
}

static void search_table(const struct frame_tables *tables, uint64_t address,
                         struct indexed_range *function)
{
    size_t low = 0, high = tables->table.left / 8;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (table_field(tables, 2 * middle) <= address)
            low = middle;
        else
            high = middle;
    }
    Dwarf_Off offset = table_field(tables, 2 * low + 1) - tables->frames.address;
    read_entry(tables, &offset, &function->start, &function->end);
}

static void search_entries(struct image *image, const struct frame_tables *tables, uint64_t address,
                           struct indexed_range *function)
{
    if (!image->functions_read) {
        uint64_t start, end;
        for (Dwarf_Off offset = 0; read_entry(tables, &offset, &start, &end);)
            range_index_add(&image->functions, start, end, 0);
        range_index_sort(&image->functions);
        image->functions_read = true;
    }
    const struct indexed_range *found = range_index_find(&image->functions, address);
    if (found)
        *function = *found;
}

bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
    if (image->info.elf_type == ET_REL || image->info.debug_only)
        return false;
    struct frame_tables tables =
        image->functions_read ? (struct frame_tables){0} : find_tables(image);
    struct indexed_range function = {0};
    if (tables.table.left)
        search_table(&tables, address, &function);
    else
        search_entries(image, &tables, address, &function);
    if (address < function.start || address >= function.end)
        return false;
    *start = function.start;
    *end = function.end;
    return true;
}
