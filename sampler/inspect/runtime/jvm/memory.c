#include "sampler/inspect/runtime/jvm/memory.h"

#include <sys/param.h>

static const struct jvm_line *line_at(struct jvm_memory *memory, uint64_t start)
{
    uint64_t number = start / JVM_LINE_SIZE;
    struct jvm_line *line = &memory->lines[(number ^ number >> 9 ^ number >> 18) % JVM_LINE_COUNT];
    if (line->address != start || line->generation != memory->generation) {
        line->address = start;
        line->generation = memory->generation;
        line->size = target_read_memory(memory->target, start, line->bytes, JVM_LINE_SIZE);
    }
    return line;
}

bool jvm_memory_read(struct jvm_memory *memory, uint64_t address, void *out, size_t size)
{
    if (address < SMALLEST_PAGE || address > INT64_MAX)
        return false;
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % JVM_LINE_SIZE;
        const struct jvm_line *line = line_at(memory, address + done - offset);
        if (line->size <= offset)
            return false;
        size_t part = MIN(size - done, line->size - offset);
        memcpy((uint8_t *)out + done, line->bytes + offset, part);
        done += part;
    }
    return true;
}

uint64_t jvm_memory_number(struct jvm_memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return jvm_memory_read(memory, address, &value, size) ? value : 0;
}

char *jvm_memory_string(struct jvm_memory *memory, uint64_t address, char *out, size_t size)
{
    enum { STEP = 32 };
    size_t length = 0;
    while (length < size - 1) {
        size_t part = MIN(STEP - (address + length) % STEP, size - 1 - length);
        if (!jvm_memory_read(memory, address + length, out + length, part))
            break;
        if (memchr(out + length, 0, part))
            return out;
        length += part;
    }
    out[length] = '\0';
    return out;
}

uint8_t jvm_stream_byte(struct jvm_stream *stream)
{
    uint8_t byte = 0;
    stream->failed = stream->failed || stream->next >= stream->end ||
                     !jvm_memory_read(stream->memory, stream->next++, &byte, 1);
    return byte;
}

/* Pack200's UNSIGNED5: a high byte says that another follows, which counts 64 times as much. */
uint32_t jvm_stream_unsigned(struct jvm_stream *stream)
{
    enum { FIRST_HIGH_BYTE = 192, LONGEST = 5, BITS_PER_BYTE = 6 };
    uint32_t sum = 0;
    for (unsigned i = 0; i < LONGEST; i++) {
        uint32_t byte = jvm_stream_byte(stream);
        stream->failed |= stream->avoids_zero && !byte;
        sum += (byte - stream->avoids_zero) << BITS_PER_BYTE * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return stream->failed ? 0 : sum;
}

int32_t jvm_stream_signed(struct jvm_stream *stream)
{
    uint32_t value = jvm_stream_unsigned(stream);
    return (int32_t)(value >> 1 ^ (0 - (value & 1)));
}
