/* Where functions start and end, and where their calls land when an exception passes through,
 * according to .eh_frame and the tables that it points to. Stripping leaves both in place. */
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
    if (value && (encoding & 0x70) == DW_EH_PE_pcrel)
        value += place;
    return section->word_size == 4 ? (uint32_t)value : value;
}

struct encodings {
    uint8_t address, call_sites;
};

static struct encodings read_encodings(const Dwarf_CIE *cie, size_t word_size)
{
    struct encodings encodings = {DW_EH_PE_absptr, DW_EH_PE_omit};
    struct cursor data = {.next = cie->augmentation_data, .left = cie->augmentation_data_size};
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            encodings.address = cursor_byte(&data);
        if (*letter == 'L')
            encodings.call_sites = cursor_byte(&data);
        if (*letter == 'P')
            read_number(&data, cursor_byte(&data), word_size);
    }
    return encodings;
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

struct function_entry {
    uint64_t start, end;
    uint64_t call_sites; /* the address of its language-specific data area; 0 for none */
};

/* Reads the entry at *offset and moves past it. False at the end. The range is empty for an entry
 * that describes no function. */
static bool read_entry(const struct frame_tables *tables, Dwarf_Off *offset,
                       struct function_entry *function)
{
    const struct frame_section *frames = &tables->frames;
    Elf_Data data = {.d_buf = (void *)frames->bytes.next, .d_size = frames->bytes.left};
    Dwarf_CFI_Entry entry, cie;
    Dwarf_Off unused;
    *function = (struct function_entry){0};
    if (*offset >= data.d_size ||
        dwarf_next_cfi(tables->ident, &data, true, *offset, offset, &entry) != 0)
        return false;
    if (dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= data.d_size ||
        dwarf_next_cfi(tables->ident, &data, true, entry.fde.CIE_pointer, &unused, &cie) != 0 ||
        !dwarf_cfi_cie_p(&cie))
        return true;
    struct encodings encodings = read_encodings(&cie.cie, frames->word_size);
    struct cursor fields = {.next = entry.fde.start,
                            .left = (size_t)(entry.fde.end - entry.fde.start)};
    function->start = read_pointer(frames, &fields, encodings.address);
    if (!function->start)
        return true;
    function->end = function->start + read_number(&fields, encodings.address, frames->word_size);
    struct cursor augmentation = cursor_take(&fields, cursor_uleb(&fields));
    if (encodings.call_sites != DW_EH_PE_omit && augmentation.left)
        function->call_sites = read_pointer(frames, &augmentation, encodings.call_sites);
    return true;
}

static uint64_t table_field(const struct frame_tables *tables, size_t index)
{
    struct cursor field = cursor_from(tables->table, 4 * index);
    return tables->table_base + (uint64_t)(int32_t)cursor_unsigned(&field, 4);
}

static Dwarf_Off search_table(const struct frame_tables *tables, uint64_t address)
{
    size_t low = 0, high = tables->table.left / 8;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (table_field(tables, 2 * middle) <= address)
            low = middle;
        else
            high = middle;
    }
    return table_field(tables, 2 * low + 1) - tables->frames.address;
}

static Dwarf_Off search_entries(struct image *image, const struct frame_tables *tables,
                                uint64_t address)
{
    if (!image->functions_read) {
        struct function_entry function;
        for (Dwarf_Off offset = 0, next = 0; read_entry(tables, &next, &function); offset = next)
            range_index_add(&image->functions, function.start, function.end, (uint32_t)offset);
        range_index_sort(&image->functions);
        image->functions_read = true;
    }
    const struct indexed_range *found = range_index_find(&image->functions, address);
    return found ? found->value : (Dwarf_Off)-1;
}

static bool find_function(struct image *image, uint64_t address, struct function_entry *function)
{
    if (image->info.elf_type == ET_REL || image->info.debug_only)
        return false;
    struct frame_tables tables = find_tables(image);
    Dwarf_Off offset = tables.table.left ? search_table(&tables, address)
                                         : search_entries(image, &tables, address);
    read_entry(&tables, &offset, function);
    return address >= function->start && address < function->end;
}

bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end)
{
    struct function_entry function;
    if (!find_function(image, address, &function))
        return false;
    *start = function.start;
    *end = function.end;
    return true;
}

uint64_t call_sites_landing_pad(struct cursor bytes, uint64_t address, size_t word_size,
                                uint64_t function, uint64_t call)
{
    const struct frame_section area = {bytes, address, word_size};
    uint8_t base_encoding = cursor_byte(&bytes);
    if (bytes.failed)
        return 0;
    uint64_t base =
        base_encoding == DW_EH_PE_omit ? function : read_pointer(&area, &bytes, base_encoding);
    if (cursor_byte(&bytes) != DW_EH_PE_omit)
        cursor_uleb(&bytes); /* where the types of the catch clauses are */
    uint8_t encoding = cursor_byte(&bytes);
    struct cursor sites = cursor_take(&bytes, cursor_uleb(&bytes));
    while (sites.left) {
        uint64_t start = read_number(&sites, encoding, word_size);
        uint64_t size = read_number(&sites, encoding, word_size);
        uint64_t pad = read_number(&sites, encoding, word_size);
        cursor_uleb(&sites); /* its action */
        if (!sites.failed && call - function - start < size)
            return pad ? base + pad : 0;
    }
    return 0;
}

uint64_t image_landing_pad(struct image *image, uint64_t call)
{
    struct function_entry function;
    if (!find_function(image, call, &function) || !function.call_sites)
        return 0;
    return call_sites_landing_pad(image_cursor_at(image, function.call_sites), function.call_sites,
                                  image->info.word_size, function.start, call);
}
