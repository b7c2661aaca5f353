/* An image's fields, for the files that implement image.h. */
#pragma once

#include "base/arena.h"
#include "resolve/image/image.h"
#include "resolve/image/range_index.h"

enum { SMALLEST_PAGE = 4096 };

struct loaded_section {
    size_t index;
    struct cursor bytes;
    void *allocation;
};

struct image {
    struct image_info info;
    uint8_t *contents; /* writable, because libelf edits headers in place */
    bool mapped;
    struct cursor build_id_bytes;
    const void *seal[3];
    Elf *elf;
    size_t section_names;
    struct arena arena;
    ARRAY(struct image_segment) segments;
    ARRAY(struct loaded_section) loaded;
    const char *damage;
    struct elf_view *dwarf_view, *frame_view;
    struct range_index functions;
    bool functions_read;
};

/* A range of the file; failed if it lies outside. */
struct cursor image_file_bytes(const struct image *image, uint64_t offset, uint64_t size);
/* As image_bytes_at. */
struct cursor image_cursor_at(const struct image *image, uint64_t address);
/* The first of this type. */
bool image_program_header(const struct image *image, unsigned type, GElf_Phdr *header);
/* What the file holds for a section, as it is. */
struct cursor image_raw_section(const struct image *image, const GElf_Shdr *header);

/* From here on, what is gone of a mapped file reads as zeros instead of raising SIGBUS. */
void image_survive_truncation(void);
/* Keeps a copy of some bytes that another file, or a cut one, would not have. */
void image_seal(struct image *image);

/* Object files have no addresses: gives their sections some, one after another. */
void object_file_place_sections(struct image *image);
/* Applies an object file's relocations to a section's bytes. */
void object_file_relocate(struct image *image, size_t section, uint8_t *bytes, size_t size);
/* An entry of a table with or without addends. */
bool image_relocation(Elf_Data *table, int index, GElf_Rela *relocation);
