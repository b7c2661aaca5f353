/* The program headers and notes of an ELF file that may be cut, huge or only in a core's memory,
 * where libelf would want all of it in a file. */
#pragma once

#include "base/array.h"
#include "base/error.h"

#include <elf.h>
#include <stdbool.h>

struct elf_source {
    /* Returns how many bytes it could read. */
    size_t (*read)(const void *context, uint64_t position, void *out, size_t size);
    const void *context;
    uint64_t start; /* the position of the ELF header */
};

struct elf_headers {
    unsigned type, machine, word_size;
    ARRAY(Elf64_Phdr) segments;
};

/* Refuses more than `limit` program headers. */
MUST_CHECK struct error *elf_headers_read(struct elf_source source, size_t limit,
                                          struct elf_headers *headers);
void elf_headers_deinit(struct elf_headers *headers);

struct elf_note {
    char owner[8]; /* empty for a longer one */
    uint32_t type;
    uint64_t offset, size; /* of its contents */
};

enum note_outcome { NOTE_READ, NOTES_ENDED, NOTES_CUT, NOTES_DAMAGED };

/* Takes the first note off what is left of a PT_NOTE segment. */
enum note_outcome elf_note_next(struct elf_source source, Elf64_Phdr *rest, struct elf_note *note);

static inline bool elf_source_read(struct elf_source source, uint64_t offset, void *out,
                                   size_t size)
{
    return source.read(source.context, source.start + offset, out, size) == size;
}
