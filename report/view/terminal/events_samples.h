/* The samples in the events view, with a line for each round that a held one counts in. */
#pragma once

#include "report/view/view.h"

/* A zeroed one is empty. */
struct sample_listing {
    ARRAY(struct held_sample) held;
    ARRAY(uint32_t) held_slots; /* by thread: its place in `held` plus one, or 0 */
    struct round_record round;  /* the open one; its count is 0 if it is filtered out */
    uint32_t recording;
    uint64_t rounds; /* so far in that recording */
};

/* Takes every record of the view. */
void sample_listing_take(struct sample_listing *listing, const struct view_context *context,
                         const struct record *record, const struct record_place *place);
void sample_listing_finish(struct sample_listing *listing, const struct view_context *context);
void sample_listing_deinit(struct sample_listing *listing);

struct short_text event_time(const struct profile *profile, uint32_t thread, int64_t time);
/* "thread 12 (worker) of process 10" */
void event_print_thread(const struct view_context *context, uint32_t index);
/* A line for each frame, with its runtime address if the recorded stack is not NULL. */
void event_print_frames(const struct view_context *context, uint32_t index,
                        const struct call_stack *recorded);
