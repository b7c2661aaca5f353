/* A compiled method: its code, and the Java frames, inlined ones too, at an address in it. */
#pragma once

#include "resolve/image/decoder.h"
#include "sampler/inspect/runtime/jvm/methods.h"

struct nmethod {
    uint64_t method;
    struct jvm_range code;
    uint64_t entry, osr_entry;
    uint64_t deopt_handlers[2];
    uint64_t points, point_count; /* the addresses that have debug information, in order */
    uint64_t scopes, metadata;
};

void nmethod_read(struct jvm *vm, uint64_t blob, struct nmethod *nmethod);

/* Each appends frames, innermost first. The first is false unless the compiler has described this
 * very address, as it does for every call of Java code. */
bool nmethod_frames_at_point(struct jvm_methods *methods, const struct nmethod *nmethod,
                             uint64_t pc, struct frame_array *frames);
/* For any other address: the frames that the points around it agree on. */
void nmethod_frames_near(struct jvm_methods *methods, struct decoder *decoder,
                         const struct nmethod *nmethod, uint64_t pc, bool is_return,
                         struct frame_array *frames);
