/* Syscall arguments as text, in strace's manner. The memory behind them may hold anything. */
#pragma once

#include "format/machine.h"
#include "sampler/engine/trace/syscall/constants.h"
#include "sampler/engine/trace/syscall/copies.h"
#include "sampler/engine/trace/syscall/descriptors.h"
#include "sampler/target/live/process.h"

#include <string.h>

/* One argument of one call, and where its text goes. */
struct argument {
    const struct target *process; /* NULL when its memory cannot be read */
    const struct copies *copies;  /* if set, memory and descriptors are read from these alone */
    pid_t tid;
    unsigned word_size;
    struct descriptor_cache *descriptors;
    size_t data_limit;      /* the bytes of a data buffer to show */
    const uint64_t *values; /* all of the call's arguments */
    unsigned index;
    uint64_t value;
    int64_t result; /* negative until the call has succeeded */
    struct buffer *out;
};

struct argument_type {
    const char *name;
    /* Appends nothing for an argument that the call does not use. */
    void (*format)(const struct argument *argument);
    bool is_output; /* to be read when the call has returned */
    /* What `format` reads, for the kernel program to copy. */
    enum copy_form form;
    uint8_t size;
    bool may_be_overwritten; /* an input, by the call itself */
};

/* NULL for an unknown name. */
const struct argument_type *argument_type_find(const char *name);

/* For the files that define types. Each list ends with a NULL name. */
extern const struct argument_type structure_argument_types[], socket_argument_types[];

bool argument_read(const struct argument *argument, uint64_t address, void *out, size_t size);
/* Reads the target's longs or pointers, without their signs. */
bool argument_read_words(const struct argument *argument, uint64_t address, uint64_t *words,
                         size_t count);
/* Reads what the argument points to. If it cannot, it shows the pointer and returns false. */
bool argument_fetch(const struct argument *argument, void *out, size_t size);
void argument_format_pointer(const struct argument *argument);
void argument_append_descriptor(const struct argument *argument, int fd);
void argument_append_signal(int number, struct buffer *out);
/* As a C string, with its quotes. */
void argument_append_quoted(const char *bytes, size_t size, struct buffer *out);
/* An array of struct iovec, of which the first `filled` bytes are worth showing. */
void argument_append_vectors(const struct argument *argument, uint64_t address, uint64_t count,
                             uint64_t filled);
/* A string in the target, up to PATH_MAX. False if it cannot be read. */
bool argument_read_string(const struct argument *argument, uint64_t address, struct buffer *out);
