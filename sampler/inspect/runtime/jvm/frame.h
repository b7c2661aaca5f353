/* The step from a frame of generated code to its caller. */
#pragma once

#include "sampler/inspect/runtime/jvm/code.h"

/* One pass up one stack. */
struct jvm_walk {
    struct jvm *vm;
    struct jvm_code *code;
    const struct snapshot *snapshot;
    bool may_read_live_stack;
    bool lacked_stack; /* a slot was neither copied nor readable */
};

struct jvm_frame {
    uint64_t pc, sp, fp; /* sp is as the frame's own code has it, whatever its callee added */

    /* Set by jvm_frame_identify. */
    const struct jvm_site *site;
    const struct jvm_method *method; /* of an interpreted one */
    uint32_t index;                  /* of its bytecode */
};

/* The slots of an interpreted frame, in words from its frame pointer. */
enum { SLOT_RETURN = 1, SLOT_SENDER_SP = -1, SLOT_METHOD = -3 };

/* 0 when it is not to be had. */
uint64_t jvm_stack_word(struct jvm_walk *walk, uint64_t address, int slot);
uint64_t jvm_unsigned(const struct jvm *vm, uint64_t return_address);

/* For a frame that has made a call. False if it makes no sense. */
bool jvm_frame_identify(struct jvm_walk *walk, struct jvm_frame *frame);
/* The Java frames that an identified frame stands for, if any. */
void jvm_frame_append(struct jvm_walk *walk, const struct jvm_frame *frame,
                      struct frame_array *frames);
/* Whether an identified frame is one from which the JVM or foreign code has called Java code. */
bool jvm_frame_is_entry(const struct jvm_frame *frame);
/* From an identified frame that is no entry, to its caller, which is identified too. */
bool jvm_frame_step(struct jvm_walk *walk, const struct jvm_frame *frame, struct jvm_frame *caller);
/* Identifies a frame that may be none, and checks that its next few callers make sense. */
bool jvm_frame_is_sound(struct jvm_walk *walk, struct jvm_frame *frame);
/* Finds the lowest sound frame whose return address is in the words from `sp` on. */
bool jvm_frame_search(struct jvm_walk *walk, uint64_t sp, uint64_t fp, struct jvm_frame *frame);
/* The last Java frame, as a thread notes it in a JavaFrameAnchor when it leaves Java code. */
bool jvm_frame_from_anchor(struct jvm_walk *walk, uint64_t sp, uint64_t pc, uint64_t fp,
                           struct jvm_frame *frame);

/* For a thread that was interrupted in generated code, where its frame may be half made. Gives the
 * innermost frame, and says whether its caller was found. With `is_return`, the frame has called
 * native code. */
bool jvm_frame_interrupted(struct jvm_walk *walk, const struct registers *registers, bool is_return,
                           struct jvm_frame *frame, struct jvm_frame *caller);
