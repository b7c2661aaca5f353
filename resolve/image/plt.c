#include "resolve/image/plt.h"

#include "resolve/image/internal.h"
#include "resolve/image/processor.h"

struct plt {
    ARRAY(struct plt_entry) entries;
    struct range_index by_slot;
};

static void read_entries(struct image *image, const struct processor *processor, const char *name,
                         struct plt *plt)
{
    GElf_Shdr header, got;
    if (!image_section(image, name, &header))
        return;
    if (!image_section(image, ".got.plt", &got) && !image_section(image, ".got", &got))
        got.sh_addr = 0;
    /* Entries are of full or half size, and sh_entsize does not always say which. */
    size_t full = processor->plt_entry_size, half = full / 2;
    struct cursor code = image_raw_section(image, &header);
    for (size_t offset = 0; offset + half <= code.left; offset += half) {
        uint64_t address = header.sh_addr + offset;
        uint64_t slot =
            processor->plt_slot(processor, cursor_from(code, offset), address, got.sh_addr);
        if (!slot)
            continue;
        bool is_half = offset + full > code.left ||
                       processor->plt_slot(processor, cursor_from(code, offset + half),
                                           address + half, got.sh_addr);
        range_index_add(&plt->by_slot, slot, slot + 1, (uint32_t)plt->entries.count);
        ARRAY_PUSH(&plt->entries,
                   (struct plt_entry){.address = address, .size = is_half ? half : full});
        offset += is_half ? 0 : half;
    }
}

static void name_entries(struct image *image, Elf_Scn *table, const GElf_Shdr *header,
                         struct plt *plt)
{
    Elf_Scn *symbols = elf_getscn(image->elf, header->sh_link);
    Elf_Data *relocations = elf_getdata(table, NULL);
    GElf_Shdr symbols_header;
    GElf_Rela relocation;
    for (int i = 0; image_relocation(relocations, i, &relocation); i++) {
        const struct indexed_range *slot = range_index_find(&plt->by_slot, relocation.r_offset);
        if (!slot)
            continue;
        struct plt_entry *entry = &plt->entries.items[slot->value];
        int index = (int)GELF_R_SYM(relocation.r_info);
        GElf_Sym symbol;
        if (index && gelf_getshdr(symbols, &symbols_header) &&
            gelf_getsym(elf_getdata(symbols, NULL), index, &symbol)) {
            entry->name = elf_strptr(image->elf, symbols_header.sh_link, symbol.st_name);
        } else if (header->sh_type == SHT_RELA) {
            entry->chooser = (uint64_t)relocation.r_addend;
        } else {
            struct cursor stored = image_cursor_at(image, relocation.r_offset);
            entry->chooser = cursor_unsigned(&stored, image->info.word_size);
        }
    }
}

void plt_for_each(struct image *image, void (*visit)(void *context, const struct plt_entry *entry),
                  void *context)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};
    const struct processor *processor = processor_for(image->info.elf_machine);
    struct plt plt = {0};
    for (size_t i = 0; processor && i < COUNT_OF(sections); i++)
        read_entries(image, processor, sections[i], &plt);
    range_index_sort(&plt.by_slot);
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL;
         plt.entries.count && (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);)
        if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
            (header.sh_flags & SHF_ALLOC))
            name_entries(image, scn, &header, &plt);
    ARRAY_FOR_EACH(entry, &plt.entries)
        if (entry->name || entry->chooser)
            visit(context, entry);
    ARRAY_DEINIT(&plt.entries);
    range_index_deinit(&plt.by_slot);
}
