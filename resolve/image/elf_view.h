/* An Elf handle whose sections are bytes that are already in memory. Through one, libdw reads what
 * it could not by itself (zstd sections, one unit of a .dwp), decompresses nothing that is not
 * needed, and sees no link that it would follow to another file. */
#pragma once

#include "resolve/image/image.h"

struct view_section {
    const char *name;
    struct cursor bytes; /* must outlive the view; an empty section is left out */
};

struct elf_view;

/* With the machine and word size of `model`. NULL if every section is empty. */
struct elf_view *elf_view_create(const struct image *model, const struct view_section *sections,
                                 size_t count);
/* Both accept NULL. */
void elf_view_destroy(struct elf_view *view);
Elf *elf_view_handle(const struct elf_view *view);
