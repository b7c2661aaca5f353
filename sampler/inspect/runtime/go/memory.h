/* The target's memory through a cache, since a runtime's small structures lie close together. */
#pragma once

#include "sampler/target/target.h"

enum { GO_WORD = 8, GO_PAGE = 8192 };

/* A zeroed one with a target is empty. */
struct go_memory {
    const struct target *target;
    struct cached_page *pages;
    uint32_t generation;
};

void go_memory_deinit(struct go_memory *memory);
/* Later reads show the target as it is from now on. */
void go_memory_refresh(struct go_memory *memory);
/* Up to the end of the address's page, valid until the next read. NULL if it cannot be read. */
const uint8_t *go_memory_peek(struct go_memory *memory, uint64_t address, size_t *size);
bool go_memory_read(struct go_memory *memory, uint64_t address, void *out, size_t size);
/* Of at most 8 bytes. 0 if it cannot be read. */
uint64_t go_read_number(struct go_memory *memory, uint64_t address, size_t size);

static inline uint64_t go_read_word(struct go_memory *memory, uint64_t address)
{
    return go_read_number(memory, address, GO_WORD);
}

static inline uint64_t go_word_in(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}
