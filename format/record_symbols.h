/* Names and lines that a recording carries in place of its binaries. */
#pragma once

#include "format/record_sampling.h"

#define SYMBOL_RECORD_KINDS(X)      \
    X(SYMBOL, symbol)               \
    X(SYMBOL_SOURCE, symbol_source) \
    X(DATA_NAME, data_name)         \
    X(SYSCALL_FRAME, syscall_frame)

/* One function at an address of a stack, before the first record that needs it. Those of one
 * address follow each other, innermost first; the last is not inlined. */
struct symbol_record {
    const char *module; /* its build-id in hex, or else its path */
    uint64_t offset;    /* of the stack's address, in the file */
    bool is_return;     /* holds where the address is a return address */
    uint64_t address;   /* the ELF address to report: that of the call, for a return address */
    bool no_call;       /* no call was found before the return address */
    const char *function;
    bool unnamed; /* the function's name is made from its module and address */
    const char *file;
    uint32_t line;
    bool inlined;
    const char *declaration_file; /* of the function */
    uint32_t declaration_line;
    /* With a caller, the address is also that of a tail call, whose frame belongs between these two
     * frames of a stack. Each is a module and an address to report. */
    const char *tail_caller, *tail_callee;
    uint64_t tail_caller_address, tail_callee_address;
    uint32_t tail_position; /* among the tail calls there, from 0 for the innermost */
};

/* Where a module's symbol records came from. */
struct symbol_source_record {
    const char *module; /* as in a symbol record */
    const char *source;
    const char *problem; /* why names are missing; NULL for none */
};

/* A name for an address in static data, before the wait record that needs it. */
struct data_name_record {
    pid_t pid;
    uint64_t address;
    const char *name; /* "ledger_lock", "bank+0x28" */
};

/* A frame that comes already named, as from strace -k. A run of them, innermost first, is the stack
 * of the thread's next syscall record. */
struct syscall_frame_record {
    pid_t pid, tid;
    const char *module;   /* a path; NULL when unknown */
    uint64_t offset;      /* in that file */
    const char *function; /* NULL when unknown */
};
