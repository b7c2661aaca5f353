/* What HotSpot's generated code and frames are like on one machine. None of it is exported. */
#pragma once

#include "sampler/inspect/runtime/jvm/frame.h"

/* The search for the caller of a frame that may be half made. */
struct jvm_interruption {
    struct jvm_walk *walk;
    uint64_t registers[REGISTER_LIMIT]; /* 0 for those that are not known */
    struct jvm_frame *frame, *caller;
};

struct jvm_machine {
    enum machine machine;
    unsigned oldest_version;
    unsigned instruction_alignment;
    /* In words from the frame pointer: of an interpreted frame, and of the call stub's. */
    int bytecode_slot, locals_slot, call_wrapper_slot;
    /* An interpreted frame keeps the stack pointer below the room for its operands, and lends what
     * it does not use of that to an interpreted callee. */
    bool lends_operand_room;
    /* Its rules also hold where native code returns to, and are surer there than a search. */
    bool has_rules_for_returns;
    /* The generational ZGC has the address at this bit, and inverts the colour; or 0. */
    unsigned z_address_shift;

    bool (*follows_call)(struct jvm *vm, uint64_t pc);
    /* Whether an instruction that has debug information is a poll for a safepoint. */
    bool (*is_poll)(const uint8_t *code, const struct instruction *instruction);
    /* A site's `frame_start`, in the interpreter's code for entering a method; 0 for none. */
    uint64_t (*find_frame_start)(struct jvm *vm, struct jvm_range codelet);
    /* Sets `pushed` and `link_is_live` of a site in compiled code, which was entered at `entry`. */
    void (*measure_frame)(struct jvm *vm, uint64_t entry, struct jvm_site *site);

    /* Each gives the caller of a frame in such code. The first also sets the frame's method. */
    bool (*from_interpreter)(const struct jvm_interruption *at);
    bool (*from_compiled)(const struct jvm_interruption *at);
    bool (*from_stub)(const struct jvm_interruption *at);
};

extern const struct jvm_machine jvm_x86_64, jvm_aarch64;

/* interrupted.c. These take the caller if the frames beyond it make sense. */
bool jvm_propose(const struct jvm_interruption *at, uint64_t pc, uint64_t sp, uint64_t fp);
/* The caller's frame pointer is at `link`, and the return address above it. */
bool jvm_propose_link_at(const struct jvm_interruption *at, uint64_t link);
/* For an interpreted frame that is whole. `place` may be its position in the bytecode. */
bool jvm_leave_interpreted(const struct jvm_interruption *at, uint64_t place);
