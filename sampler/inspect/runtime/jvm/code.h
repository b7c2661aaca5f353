/* What is at an address in the JVM's generated code. */
#pragma once

#include "sampler/inspect/runtime/jvm/nmethod.h"

enum jvm_code_kind {
    CODE_NONE,
    CODE_INTERPRETER,
    CODE_COMPILED,
    CODE_STUB,
    CODE_CALL_STUB,      /* where the JVM has called Java code */
    CODE_UPCALL,         /* where foreign code has */
    CODE_RETURN_BARRIER, /* the rest of a virtual thread's frames are on the heap */
};

enum { WHOLE_FRAME = -1, UNKNOWN_FRAME = -2 };

struct jvm_site {
    struct jvm_site_key {
        uint64_t pc, is_return;
    } key;
    enum jvm_code_kind kind;
    uint64_t blob;
    uint32_t frame_size; /* in bytes, with the return address; 0 when it is not fixed */

    /* Of compiled code. */
    uint32_t compile_id;
    struct frame_array frames;
    bool is_described;   /* a call of Java code may return here */
    bool is_deoptimised; /* the frame holds its real pc, `original_pc` bytes up */
    uint32_t original_pc;
    /* In a prologue or epilogue, the bytes below the return address; or, while that is in the link
     * register, below the caller's stack pointer. */
    int32_t pushed;
    bool link_is_live;
    int64_t first_read; /* a Unix time */
    bool has_replaced;  /* other code was seen here before */

    /* In the interpreter's code for entering a method, the address at which its frame is
     * linked to its caller's, or the end of that code; else 0. */
    uint64_t frame_start;
    UT_hash_handle hh;
};

/* A zeroed one with its methods is empty. */
struct jvm_code {
    struct jvm_methods methods;
    struct decoder *decoder;
    struct jvm_site *sites;
};

void jvm_code_deinit(struct jvm_code *code);
/* Before each stack, with its Unix time. Sites that were found earlier are no longer valid. */
void jvm_code_begin(struct jvm_code *code, int64_t sample_time);
/* After it. If a collection has started meanwhile, forgets what was read, and returns false. */
bool jvm_code_end(struct jvm_code *code);
struct decoder *jvm_code_decoder(struct jvm_code *code);
/* Never NULL. */
const struct jvm_site *jvm_site_at(struct jvm_code *code, uint64_t pc, bool is_return);
