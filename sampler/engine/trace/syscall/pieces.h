/* What the kernel program copies of a call while it is made, and how it is told what to copy. The
 * kernel program includes this too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ARGUMENT_ELEMENT_LIMIT = 32, /* the most elements of an array that are shown */
    EXEC_ARGUMENT_LIMIT = 256,
    SOCKET_ADDRESS_LIMIT = 128,
    STRING_LIMIT = 4096,
};

/* What an argument leads to. `next` is the argument after it. */
enum copy_form {
    COPY_NOTHING,
    COPY_DESCRIPTOR,
    COPY_DESCRIPTOR_PAIR,
    COPY_STRING,
    COPY_STRINGS,
    COPY_BYTES,    /* `size` of them */
    COPY_RETURNED, /* as many elements of `size` bytes as the call returns */
    COPY_RETURNED_STRING,
    COPY_DATA,            /* `next` bytes, within --buffers */
    COPY_ADDRESS,         /* `next` bytes */
    COPY_WRITTEN_ADDRESS, /* as many bytes as `next` points to */
    COPY_VECTORS,
    COPY_MESSAGE,
    COPY_POLL_LIST,
    COPY_DESCRIPTOR_SET,
};

enum piece_kind {
    PIECE_MEMORY, /* the key is its address */
    PIECE_REREAD, /* the same, for a page that was absent at entry and that the call brought in */
    PIECE_STACK,
    PIECE_REGISTERS,  /* the kernel's struct pt_regs */
    PIECE_DESCRIPTOR, /* the key is its number; a struct file_piece, or empty if there is none */
    PIECE_EXECUTABLE, /* a struct file_piece */
    PIECE_EXEC_PATH,
    PIECE_THREAD_NAME,
    PIECE_MAPPING,     /* a struct mapping_piece */
    PIECE_MAPPED_FILE, /* a struct file_piece, with the key of its mapping */
};

/* Its bytes follow, padded to a multiple of 8. */
struct piece {
    uint64_t key;
    uint32_t kind, size;
};

/* Names follow, each with its NUL, from the file's own up to the root. */
struct file_piece {
    uint64_t inode;       /* only with a file_system */
    uint32_t file_system; /* its magic number, if it makes up its files' names; else 0 */
    uint32_t is_deleted;
};

struct mapping_piece {
    uint64_t start, end, page_offset, inode, flags;
    uint32_t device, is_vdso;
};

static inline uint32_t piece_length(uint32_t size)
{
    return (uint32_t)sizeof(struct piece) + ((size + 7) & ~7U);
}
