/* Where a thread is, as far as that can be compared with a thread of another host: the program's
 * frames, and the one call into a library that it made. */
#pragma once

#include "report/model/profile.h"

struct place {
    uint32_t stack;
    uint32_t depth;   /* of its innermost frame */
    const char *call; /* into a communication library, at that depth; or NULL */
    bool moves;       /* so lines say nothing */
};

typedef ARRAY(const struct profile_frame *) frame_list;

struct place place_of_stack(const struct profile *profile, uint32_t stack, bool moves);
/* The functions that most samples of these buckets have in common. There is at least one. */
struct place place_of_buckets(const struct profile *profile, uint32_t *buckets, size_t count);
/* Replaces the list by its frames, outermost first. A run of a library's is one. */
void place_list_frames(const struct profile *profile, struct place place, frame_list *frames);
bool place_frames_are_equal(const struct profile *profile, const struct profile_frame *one,
                            const struct profile_frame *other, bool moves);

/* A zeroed one is empty. */
struct place_numbers {
    struct interner keys;
};

void place_numbers_deinit(struct place_numbers *numbers);
/* Dense, and equal for places that read the same, even in different builds of a program. */
uint32_t place_number(struct place_numbers *numbers, const struct profile *profile,
                      struct place place);
