/* The unusually long stays of one thread. */
#pragma once

#include "report/model/profile.h"

struct unusual_stay {
    size_t first, count; /* of the thread's spans */
    uint32_t function;   /* PROFILE_NONE for one wait */
    double surprise;
    int64_t usual;
    bool may_be_idle;
};

typedef ARRAY(struct unusual_stay) unusual_stays;

/* Appends them. The spans are in time order, and no two stays overlap. */
void stays_find(unusual_stays *stays, const struct profile *profile,
                const struct profile_span *const *spans, size_t count);
/* As recorded, or else as far as the stack tells. */
struct wait_record span_wait(const struct profile *profile, const struct profile_span *span);
