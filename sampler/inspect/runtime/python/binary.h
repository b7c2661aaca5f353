/* What the ELF file that holds an interpreter says of it. */
#pragma once

#include "base/array.h"
#include "resolve/image/image.h"

struct code_range {
    uint64_t start, end;
};

/* Addresses are the process's. */
struct python_binary {
    char version[24];
    unsigned minor;      /* 0 for a major version other than 3 */
    const char *problem; /* why it cannot be read, whatever its version; or NULL */
    uint64_t runtime;    /* _PyRuntime */
    uint64_t bias;
    struct code_range code;
    /* _PyEval_EvalFrameDefault, and the part of it that the compiler took to be cold. */
    struct code_range evaluator[2];
    /* Where the file also holds a program that embeds it: that program's code. */
    ARRAY(struct code_range) foreign;
};

/* False, and quickly, if there is no interpreter in it. */
bool python_binary_read(struct python_binary *binary, struct image *image, uint64_t bias);
void python_binary_deinit(struct python_binary *binary);

/* Whether a file is named as an interpreter or its library is. */
bool python_file_is_named_so(const char *path);
bool python_binary_owns(const struct python_binary *binary, uint64_t address);
bool python_binary_evaluates_at(const struct python_binary *binary, uint64_t address);
