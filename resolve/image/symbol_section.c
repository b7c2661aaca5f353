#include "resolve/image/symbol_section.h"

#include "resolve/image/internal.h"

static uint64_t dynamic_value(const struct image *image, struct cursor entries, uint64_t wanted)
{
    for (uint64_t tag; (tag = cursor_unsigned(&entries, image->info.word_size)) != DT_NULL;) {
        uint64_t value = cursor_unsigned(&entries, image->info.word_size);
        if (tag == wanted)
            return value;
    }
    return 0;
}

static struct cursor dynamic_table(const struct image *image, struct cursor entries, uint64_t tag)
{
    uint64_t address = dynamic_value(image, entries, tag);
    return address ? image_cursor_at(image, address) : (struct cursor){0};
}

/* Only the hash tables tell how many symbols there are. */
static uint64_t count_symbols(const struct image *image, struct cursor entries)
{
    struct cursor hash = dynamic_table(image, entries, DT_HASH);
    if (hash.left)
        return cursor_unsigned(&hash, 8) >> 32;
    hash = dynamic_table(image, entries, DT_GNU_HASH);
    uint64_t buckets = cursor_unsigned(&hash, 4), first = cursor_unsigned(&hash, 4), last = 0;
    cursor_take(&hash, 4 + cursor_unsigned(&hash, 4) * image->info.word_size);
    for (; buckets && !hash.failed; buckets--) {
        uint64_t chain = cursor_unsigned(&hash, 4);
        last = chain > last ? chain : last;
    }
    cursor_take(&hash, (last - first) * 4);
    while (!(cursor_unsigned(&hash, 4) & 1) && !hash.failed)
        last++;
    return hash.failed ? 0 : last + 1;
}

static struct symbol_section find_through_segments(struct image *image)
{
    GElf_Phdr dynamic;
    if (!image_program_header(image, PT_DYNAMIC, &dynamic))
        return (struct symbol_section){0};
    struct cursor entries = image_cursor_at(image, dynamic.p_vaddr);
    struct cursor symbols = dynamic_table(image, entries, DT_SYMTAB);
    size_t size = count_symbols(image, entries) * gelf_fsize(image->elf, ELF_T_SYM, 1, EV_CURRENT);
    if (!size || size > symbols.left)
        return (struct symbol_section){0};
    return (struct symbol_section){.symbols = elf_getdata_rawchunk(
                                       image->elf, symbols.next - image->contents, size, ELF_T_SYM),
                                   .names = dynamic_table(image, entries, DT_STRTAB)};
}

struct symbol_section symbol_section_find(struct image *image, unsigned type)
{
    GElf_Shdr header, names;
    for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn)) && gelf_getshdr(scn, &header);) {
        if (header.sh_type != type)
            continue;
        struct symbol_section section = {elf_getdata(scn, NULL), .has_sections = true,
                                         .is_dynamic = type == SHT_DYNSYM};
        if (gelf_getshdr(elf_getscn(image->elf, header.sh_link), &names))
            section.names = image_raw_section(image, &names);
        if (section.symbols && section.names.left)
            return section;
        image->damage = "its symbol table cannot be read";
    }
    return type == SHT_DYNSYM ? find_through_segments(image) : (struct symbol_section){0};
}
