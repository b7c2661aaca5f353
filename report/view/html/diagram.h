/* The page's picture of who waits for whom, whether threads or tasks. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/verdict.h"
#include "report/model/profile.h"
#include "report/text/json.h"

/* Something that waits, or is waited for. */
struct diagram_party {
    struct buffer name, group_name;        /* alone, and before "and 3 more" */
    struct buffer object, wait;            /* what it waits for, and a sentence about that */
    const struct profile_frame *own_frame; /* may be NULL */
    uint32_t stack;                        /* may be PROFILE_NONE */
    uint32_t depth;                        /* of its first frame that is worth showing */
    uint32_t thread;                       /* the page's index, or PROFILE_NONE */
    ARRAY(uint32_t) holders;               /* other parties */
    enum verdict verdict;
    bool holders_inferred;
    bool is_cause;     /* chains of waits end here */
    bool stands_alone; /* it is drawn even with no arrow */
};

typedef ARRAY(struct diagram_party) diagram_parties;

void diagram_parties_deinit(diagram_parties *parties);
/* Writes "nodes", "edges" and "omitted". Parties that queue alike are one node. */
void diagram_write(struct json *json, const struct profile *profile, diagram_parties *parties);
