/* Relocatable files (.o, .ko), whose debug sections hold no addresses until they are relocated. */
#include "resolve/image/internal.h"
#include "resolve/image/processor.h"

void object_file_place_sections(struct image *image)
{
    uint64_t next = 0;
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
        if (!(header.sh_flags & SHF_ALLOC))
            continue;
        header.sh_addr = next;
        next += header.sh_size;
        gelf_update_shdr(scn, &header);
    }
}

bool image_relocation(Elf_Data *table, int index, GElf_Rela *relocation)
{
    if (table && table->d_type == ELF_T_RELA)
        return gelf_getrela(table, index, relocation);
    GElf_Rel plain;
    if (!gelf_getrel(table, index, &plain))
        return false;
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
    return true;
}

static void apply_table(struct image *image, Elf_Data *table, Elf_Data *symbols, uint8_t *bytes,
                        size_t size)
{
    const struct processor *processor = processor_for(image->info.elf_machine);
    GElf_Rela relocation;
    for (int i = 0; processor && image_relocation(table, i, &relocation); i++) {
        size_t width = processor->absolute_relocation_size(GELF_R_TYPE(relocation.r_info));
        GElf_Sym symbol;
        GElf_Shdr defining_section;
        if (!width || width > size || relocation.r_offset > size - width ||
            !gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) ||
            !gelf_getshdr(elf_getscn(image->elf, symbol.st_shndx), &defining_section))
            continue;
        struct cursor place = {.next = bytes + relocation.r_offset, .left = width};
        uint64_t addend = table->d_type == ELF_T_RELA ? (uint64_t)relocation.r_addend
                                                      : cursor_unsigned(&place, width);
        uint64_t value = htole64(defining_section.sh_addr + symbol.st_value + addend);
        memcpy(bytes + relocation.r_offset, &value, width);
    }
}

void object_file_relocate(struct image *image, size_t section, uint8_t *bytes, size_t size)
{
    GElf_Shdr header;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);)
        if ((header.sh_type == SHT_RELA || header.sh_type == SHT_REL) && header.sh_info == section)
            apply_table(image, elf_getdata(scn, NULL),
                        elf_getdata(elf_getscn(image->elf, header.sh_link), NULL), bytes, size);
}
