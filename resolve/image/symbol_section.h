/* Finds .symtab or .dynsym, the latter even in a file with no section headers. */
#pragma once

#include "resolve/image/image.h"

struct symbol_section {
    Elf_Data *symbols; /* NULL for none */
    struct cursor names;
    bool is_dynamic;
    bool has_sections; /* so that st_shndx means something */
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. */
struct symbol_section symbol_section_find(struct image *image, unsigned type);
