/* One ELF file: its identity, its segments and its bytes. An "address" here is always an ELF
 * address, as in the file's own headers: runtime address minus load bias. An image is for one
 * thread at a time, and whatever it returns lives as long as it does. */
#pragma once

#include "base/error.h"
#include "resolve/image/cursor.h"

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

enum { IMAGE_BUILD_ID_LIMIT = 64 }; /* bytes; a longer note counts as none */

struct image;

struct image_segment {
    uint64_t address, memory_size, offset, file_size;
    bool writable, executable;
};

struct image_info {
    const char *name;     /* as given when it was opened */
    const char *build_id; /* lower-case hex; NULL for none */
    unsigned elf_machine; /* EM_X86_64 and so on */
    unsigned elf_type;    /* ET_EXEC, ET_DYN, ET_REL */
    unsigned word_size;
    uint64_t entry;
    uint64_t file_size;
    int64_t modified;                     /* Unix nanoseconds; 0 for bytes in memory */
    bool cut;                             /* its headers point past its end */
    bool debug_only;                      /* a separate debug file: it has no code */
    const struct image_segment *segments; /* PT_LOAD, by address */
    size_t segment_count;
};

/* The descriptor stays the caller's and may be closed at once. `name` is for messages. The file is
 * mapped, and a handler of SIGBUS is installed: if the file is cut later, what is gone reads as
 * zeros, in any thread that does not block that signal. */
MUST_CHECK struct error *image_from_fd(int fd, const char *name, struct image **image);
/* The same for an ELF file that lies whole inside another, such as an archive, at an offset that is
 * a multiple of the page size. Offsets in the image count from there. */
MUST_CHECK struct error *image_from_member(int fd, uint64_t offset, const char *name,
                                           struct image **image);
/* Never opens a FIFO or a device, and gives up on a file system that does not answer. */
MUST_CHECK struct error *image_from_path(const char *path, struct image **image);
/* Copies the bytes. */
MUST_CHECK struct error *image_from_memory(const void *bytes, size_t size, const char *name,
                                           struct image **image);
/* Takes bytes from malloc, even if it fails. */
MUST_CHECK struct error *image_from_allocation(void *bytes, size_t size, const char *name,
                                               struct image **image);
/* Accepts NULL. End any Dwarf made from it first. */
void image_destroy(struct image *image);
DEFINE_DESTROY(image)

const struct image_info *image_info(const struct image *image);
/* Whether the file has been cut, or overwritten by another build, since it was opened. */
bool image_has_changed(const struct image *image);
Elf *image_elf(struct image *image);
/* Handles to give to dwarf_begin_elf, which can then read sections compressed with zstd and opens
 * no other file. The first has what names and lines need, and .debug_frame; the second has only
 * .debug_frame, and so is much cheaper. NULL if the file has no such sections. */
Elf *image_dwarf_elf(struct image *image);
Elf *image_debug_frame_elf(struct image *image);
/* The whole file, of image_info()->file_size bytes. */
const uint8_t *image_contents(const struct image *image);

/* NULL if there is none. `header` may be NULL. */
Elf_Scn *image_section(const struct image *image, const char *name, GElf_Shdr *header);
/* Whether the file holds bytes for a debug section such as ".debug_info", compressed or not. */
bool image_has_debug_section(const struct image *image, const char *name);
/* A section's bytes, decompressed, and in an object file relocated. Empty if there are none, or if
 * they are damaged; then image_damage says so. */
struct cursor image_section_bytes(struct image *image, const char *name);
/* What was found wrong with a section so far, or NULL. */
const char *image_damage(const struct image *image);

/* The load bias, from one mapping of the file. Segments can share a page of the file (lld), so
 * `executable` tells them apart. False if no segment is mapped from that offset. */
bool image_load_bias(const struct image *image, uint64_t start, uint64_t offset, bool executable,
                     uint64_t *bias);

/* Whether an executable segment can be mapped from that offset. */
bool image_has_code_at_offset(const struct image *image, uint64_t offset);

const struct image_segment *image_segment_at(const struct image *image, uint64_t address);
bool image_address_to_offset(const struct image *image, uint64_t address, uint64_t *offset);
/* The file's bytes from an address to the end of its segment. NULL if it has none there, as in
 * .bss and in a separate debug file. */
const uint8_t *image_bytes_at(const struct image *image, uint64_t address, size_t *size);

/* The bounds of the .eh_frame entry that covers an address. */
bool image_function_bounds(struct image *image, uint64_t address, uint64_t *start, uint64_t *end);
/* The code that runs if an exception comes out of the call that covers an address; 0 for none. */
uint64_t image_landing_pad(struct image *image, uint64_t call);
/* The same from a function's language-specific data area, which is loaded at `address`. */
uint64_t call_sites_landing_pad(struct cursor bytes, uint64_t address, size_t word_size,
                                uint64_t function, uint64_t call);
