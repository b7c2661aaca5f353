/* Reads a JVM's structures, which are many, small and close together, with few syscalls. What
 * cannot be read is 0, which leads nowhere as a pointer, so a chain of reads needs one check. */
#pragma once

#include "sampler/target/target.h"

enum { JVM_LINE_SIZE = 1024, JVM_LINE_COUNT = 512 };

struct jvm_memory {
    const struct target *target;
    uint64_t generation;
    struct jvm_line {
        uint64_t address, generation;
        size_t size;
        uint8_t bytes[JVM_LINE_SIZE];
    } lines[JVM_LINE_COUNT];
};

/* Later reads see the target as it is from now on. Call it before the first. */
static inline void jvm_memory_refresh(struct jvm_memory *memory)
{
    memory->generation++;
}

/* False unless all the bytes are there. */
bool jvm_memory_read(struct jvm_memory *memory, uint64_t address, void *out, size_t size);
/* An unsigned number of up to 8 bytes. */
uint64_t jvm_memory_number(struct jvm_memory *memory, uint64_t address, size_t size);
/* A C string, cut to fit. Returns `out`. */
char *jvm_memory_string(struct jvm_memory *memory, uint64_t address, char *out, size_t size);

/* HotSpot's compressed numbers, in which debug information, lines and fields are written. */
struct jvm_stream {
    struct jvm_memory *memory;
    uint64_t next, end;
    bool avoids_zero; /* as from version 20 */
    bool failed;
};

uint8_t jvm_stream_byte(struct jvm_stream *stream);
uint32_t jvm_stream_unsigned(struct jvm_stream *stream);
int32_t jvm_stream_signed(struct jvm_stream *stream);
