/* Copies what the decoders of ../../syscall/ will ask for. No read may fault a page in. */
#pragma once

#include "sampler/engine/trace/tracepoints/kernel/files.h"

enum { PAGES_LIMIT = 34, SET_LIMIT = 1024 };

static __always_inline uint64_t smaller(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

/* As far as the end of the page. */
SEPARATE copy_within_page(struct draft *draft, uint64_t address, uint64_t end)
{
    if (!draft)
        return false;
    struct piece *piece = piece_begin(draft);
    uint64_t size = smaller(end - address, PAGE - address % PAGE);
    PIN(size);
    if (size > PAGE || bpf_probe_read_user(piece + 1, (uint32_t)size, (void *)address)) {
        draft->met_absent_page = true;
        return false;
    }
    piece_end(draft, draft->memory_kind, address, (uint32_t)size);
    return true;
}

/* Goes on past an absent page, such as that of a large array on a stack. */
SEPARATE copy_bytes(struct draft *draft, uint64_t address, uint64_t size)
{
    uint64_t end = address + size;
    for (int i = 0; i < PAGES_LIMIT && address >= PAGE && address < end; i++) {
        copy_within_page(draft, address, end);
        address = (address | (PAGE - 1)) + 1;
    }
    return 0;
}

SEPARATE copy_string(struct draft *draft, uint64_t address)
{
    if (!draft || address < PAGE)
        return 0;
    long size = bpf_probe_read_user_str(piece_begin(draft) + 1, STRING_LIMIT + 1, (void *)address);
    /* Some kernels do not count the NUL of an empty string. */
    if (size >= 0)
        piece_end(draft, draft->memory_kind, address,
                  size ? (uint32_t)smaller((uint64_t)size, STRING_LIMIT) : 1);
    else
        draft->met_absent_page = true;
    return 0;
}

/* Element `index` of an array of longs or pointers; 0 if it cannot be read. */
static __always_inline uint64_t read_word(const struct draft *draft, uint64_t array, uint64_t index)
{
    uint64_t word = 0;
    if (draft->word_size == sizeof word)
        bpf_probe_read_user(&word, sizeof word, (uint64_t *)array + index);
    else
        bpf_probe_read_user(&word, sizeof(uint32_t), (uint32_t *)array + index);
    return word;
}

/* -1 if it cannot be read. */
static __always_inline int read_int(uint64_t address)
{
    int value;
    return address < PAGE || bpf_probe_read_user(&value, sizeof value, (void *)address) ? -1
                                                                                        : value;
}

/* False at the end of the list. */
SEPARATE copy_listed_string(struct draft *draft, uint64_t list, uint64_t index)
{
    if (!draft)
        return false;
    uint64_t string = read_word(draft, list, index);
    copy_string(draft, string);
    return string != 0;
}

SEPARATE copy_strings(struct draft *draft, uint64_t list)
{
    if (!draft)
        return 0;
    uint64_t count = 0;
    while (count < EXEC_ARGUMENT_LIMIT && copy_listed_string(draft, list, count))
        count++;
    PIN(count);
    return copy_bytes(draft, list, (count + 1) * draft->word_size);
}

/* Takes what it copies off the result. */
SEPARATE copy_vector_data(struct draft *draft, uint64_t vectors, uint64_t index)
{
    if (!draft)
        return 0;
    uint64_t size = smaller(read_word(draft, vectors, 2 * index + 1), (uint64_t)draft->result);
    if (draft->result > 0)
        draft->result -= (int64_t)size;
    return copy_bytes(draft, read_word(draft, vectors, 2 * index),
                      smaller(size, settings.data_limit));
}

SEPARATE copy_vectors(struct draft *draft, uint64_t vectors, uint64_t count)
{
    if (!draft)
        return 0;
    int64_t result = draft->result;
    copy_bytes(draft, vectors, smaller(count, ARGUMENT_ELEMENT_LIMIT) * 2 * draft->word_size);
    for (uint64_t i = 0; settings.data_limit && i < ARGUMENT_ELEMENT_LIMIT; i++) {
        PIN(count);
        if (i >= count)
            break;
        copy_vector_data(draft, vectors, i);
    }
    draft->result = result;
    return 0;
}

static __always_inline void copy_message(struct draft *draft, uint64_t header)
{
    enum { NAME, NAME_LENGTH, VECTORS, VECTOR_COUNT, CONTROL, CONTROL_LENGTH, FIELD_COUNT };
    copy_bytes(draft, header, (uint64_t)FIELD_COUNT * draft->word_size);
    copy_bytes(draft, read_word(draft, header, NAME),
               smaller((uint32_t)read_word(draft, header, NAME_LENGTH), SOCKET_ADDRESS_LIMIT));
    copy_vectors(draft, read_word(draft, header, VECTORS), read_word(draft, header, VECTOR_COUNT));
}

/* Elements of `size` bytes that each start with a descriptor. */
SEPARATE copy_descriptor_list(struct draft *draft, uint64_t list, uint64_t count, uint64_t size)
{
    uint64_t end = list + smaller(count, ARGUMENT_ELEMENT_LIMIT) * size;
    copy_bytes(draft, list, end - list);
    for (int i = 0; i < ARGUMENT_ELEMENT_LIMIT && list < end; i++, list += size)
        copy_descriptor(draft, read_int(list));
    return 0;
}

/* Returns how many it found. */
SEPARATE copy_descriptor_byte(struct draft *draft, uint64_t set, uint32_t index)
{
    uint8_t bits = 0;
    bpf_probe_read_user(&bits, sizeof bits, (uint8_t *)set + index);
    for (uint32_t bit = 0; bits && bit < 8; bit++)
        copy_descriptor(draft, (int)(index * 8 + bit) | ((bits >> bit & 1) - 1));
    return __builtin_popcount(bits);
}

SEPARATE copy_descriptor_set(struct draft *draft, uint64_t set, uint64_t count)
{
    uint64_t size = (smaller(count, SET_LIMIT) + 7) / 8;
    int found = 0;
    copy_bytes(draft, set, size);
    for (uint32_t i = 0; set >= PAGE && i < SET_LIMIT / 8 && found < ARGUMENT_ELEMENT_LIMIT; i++) {
        if (i >= size)
            break;
        found += copy_descriptor_byte(draft, set, i);
    }
    return 0;
}

/* draft->result is -1 before the call has returned, and so limits nothing. */
static __always_inline int copy_argument(struct draft *draft, uint32_t form, uint64_t size,
                                         uint64_t value, uint64_t next)
{
    uint64_t result = (uint64_t)draft->result;
    switch (form) {
    case COPY_DESCRIPTOR:
        return copy_descriptor(draft, (int)value);
    case COPY_DESCRIPTOR_PAIR:
        return copy_descriptor_list(draft, value, 2, size);
    case COPY_STRING:
        return copy_string(draft, value);
    case COPY_STRINGS:
        return copy_strings(draft, value);
    case COPY_BYTES:
        return copy_bytes(draft, value, size);
    case COPY_RETURNED:
        return copy_bytes(draft, value, smaller(result, ARGUMENT_ELEMENT_LIMIT) * size);
    case COPY_RETURNED_STRING:
        return copy_bytes(draft, value, smaller(result, STRING_LIMIT));
    case COPY_DATA:
        return copy_bytes(draft, value, smaller(smaller(next, result), settings.data_limit));
    case COPY_ADDRESS:
        return copy_bytes(draft, value, smaller((uint32_t)next, SOCKET_ADDRESS_LIMIT));
    case COPY_WRITTEN_ADDRESS:
        copy_bytes(draft, next, sizeof(uint32_t));
        return copy_bytes(draft, value, smaller((uint32_t)read_int(next), SOCKET_ADDRESS_LIMIT));
    case COPY_VECTORS:
        return copy_vectors(draft, value, (uint32_t)next);
    case COPY_MESSAGE:
        copy_message(draft, value);
        return 0;
    case COPY_POLL_LIST:
        return copy_descriptor_list(draft, value, (uint32_t)next, size);
    case COPY_DESCRIPTOR_SET:
        return copy_descriptor_set(draft, value, (uint32_t)draft->arguments[0]);
    default:
        return 0;
    }
}
