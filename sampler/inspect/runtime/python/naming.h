/* What the program calls an object: "bank.mu", "locks[2]". */
#pragma once

#include "base/intern.h"
#include "sampler/inspect/runtime/python/frame.h"

enum name_step_kind { BY_GLOBAL, BY_VARIABLE, BY_ATTRIBUTE, BY_INDEX, BY_KEY };

/* The last step on the shortest way from a module's globals to an object. */
struct name_step {
    enum name_step_kind kind;
    uint64_t key;  /* a str, or an index */
    uint64_t from; /* the id of an object, or for a global the dict */
};

/* What can be reached from the globals that were added. A zeroed one is empty. */
struct name_index {
    struct interner objects, roots;
    ARRAY(struct name_step) steps; /* by the id of an object */
};

void name_index_deinit(struct name_index *index);
/* Appends its name in the globals of these frames, or else in the variables of the main thread or
 * task, which are the same for every waiter, or else in these frames. False if none was found. */
bool name_object(struct name_index *index, struct python_heap *heap,
                 const struct python_frames *frames, const struct python_frames *main_frames,
                 uint64_t object, struct buffer *out);
