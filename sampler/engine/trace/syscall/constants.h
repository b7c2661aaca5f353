/* Names for the flags and constants in syscall arguments. */
#pragma once

#include "base/buffer.h"

struct constant {
    uint64_t value;
    const char *name;
};

/* An argument is one choice under choice_mask, joined with any number of flags. */
struct constant_set {
    const char *name; /* as in a signature */
    uint64_t choice_mask;
    const struct constant *choices, *flags; /* each ends with a NULL name, or is NULL */
};

/* NULL for an unknown name. */
const struct constant_set *constant_set_find(const char *name);
/* "O_RDONLY|O_CLOEXEC". Bits with no name are hex. */
void constant_set_format(const struct constant_set *set, uint64_t value, struct buffer *out);
/* The same by the name of a set that exists. */
void constant_format(const char *set_name, uint64_t value, struct buffer *out);
/* "0x1f", or "0". */
void constant_format_hex(uint64_t value, struct buffer *out);
