/* Code objects: their names, lines and handlers. */
#pragma once

#include "base/hash.h"
#include "format/record_sampling.h"
#include "sampler/inspect/runtime/python/objects.h"
#include "sampler/target/heap_stack.h"
enum { CODE_IS_COROUTINE = 0x80 };

struct python_code {
    uint64_t address;
    char *name, *file;
    const char *library_file; /* within `file`: "asyncio/events.py"; NULL for the program's own */
    uint32_t first_line, flags;
    int64_t size, first_traceable; /* in bytes; from 3.11 */
    struct buffer lines;

    uint64_t parts[4]; /* the addresses of what was read, to tell when it is another object */
    int64_t first_read, trusted_until, checked;
    unsigned sightings; /* in samples that came with its names */
    bool has_replaced;  /* other code was seen at its address */
    bool is_gone;       /* only its names are known */
    /* The last frame that was made of it. */
    bool has_frame;
    int64_t frame_offset;
    struct stack_frame frame;
    UT_hash_handle hh;
};

/* A zeroed one is empty. */
struct code_cache {
    struct python_code *codes;
    size_t bytes;
};

void code_cache_deinit(struct code_cache *cache);
/* Empties a cache that has grown large, so no code may be in use. */
void code_cache_trim(struct code_cache *cache);
/* What is at the address, as of this Unix time or later. NULL if that is no code object. */
struct python_code *code_cache_find(struct code_cache *cache, struct python_heap *heap,
                                    uint64_t address, int64_t since);

/* Whether a copy had these very names. That is the evidence by which code comes to have lasted. */
bool code_has_names(struct python_code *code, const struct python_heap *heap,
                    const struct heap_stack *stack, const struct heap_names *names);
/* Stands for code that was freed after its names were copied. NULL if the cache is full. */
struct python_code *code_cache_find_gone(struct code_cache *cache, const struct heap_stack *stack,
                                         const struct heap_names *names);

/* What follows the folder of the standard library; NULL for a file outside it. */
const char *code_library_file(const char *file);

/* Offsets are in bytes from the first instruction, and negative before it. The line is 0 for an
 * instruction that has none. */
uint32_t code_line(const struct python_layout *layout, const struct python_code *code,
                   int64_t offset);
/* From 3.11: how many slots of the value stack outlast an exception at this instruction. */
size_t code_handler_depth(struct python_heap *heap, const struct python_code *code, int64_t offset);
/* Whether it has a global or an attribute of this name. */
bool code_uses_name(struct python_heap *heap, uint64_t code, const char *name);
