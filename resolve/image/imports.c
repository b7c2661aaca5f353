#include "resolve/image/imports.h"

#include "resolve/image/internal.h"

void imports_for_each(struct image *image,
                      void (*visit)(void *context, const struct import *import), void *context)
{
    GElf_Shdr header, symbols_header;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
        Elf_Scn *symbols = elf_getscn(image->elf, header.sh_link);
        if ((header.sh_type != SHT_RELA && header.sh_type != SHT_REL) ||
            !(header.sh_flags & SHF_ALLOC) || !gelf_getshdr(symbols, &symbols_header))
            continue;
        Elf_Data *relocations = elf_getdata(scn, NULL), *table = elf_getdata(symbols, NULL);
        GElf_Rela relocation;
        for (int i = 0; image_relocation(relocations, i, &relocation); i++) {
            int index = (int)GELF_R_SYM(relocation.r_info);
            GElf_Sym symbol;
            /* A variable that is copied into the program is its own slot. */
            if (!index || !gelf_getsym(table, index, &symbol) ||
                symbol.st_value == relocation.r_offset)
                continue;
            bool is_own = symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
            const struct import import = {
                relocation.r_offset, elf_strptr(image->elf, symbols_header.sh_link, symbol.st_name),
                is_own ? symbol.st_value : 0};
            if (import.name)
                visit(context, &import);
        }
    }
}
