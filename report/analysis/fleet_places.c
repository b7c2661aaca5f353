#include "report/analysis/fleet_places.h"

#include "report/analysis/functions.h"
#include "report/analysis/hang_stack.h"
#include "report/model/communication.h"

static bool is_library(const struct profile *profile, const struct profile_frame *frame)
{
    return !profile_frame_is_marker(profile, frame) &&
           (hang_is_library_frame(profile, frame) ||
            function_is_startup_code(profile_function_of(profile, frame)->name));
}

struct place place_of_stack(const struct profile *profile, uint32_t stack, bool moves)
{
    struct communication_call call = communication_call_find(profile, stack);
    return (struct place){stack, call.depth, call.name, moves};
}

static uint32_t function_at(const struct profile *profile, uint32_t bucket, uint32_t height)
{
    uint32_t stack = profile->buckets.items[bucket].activity.stack;
    uint32_t count = profile->stacks.items[stack].frame_count;
    return height < count ? profile_stack_frame(profile, stack, count - 1 - height)->function
                          : PROFILE_NONE;
}

/* The only function that can have more than half of the samples. */
static uint32_t elect_function(const struct profile *profile, const uint32_t *buckets, size_t count,
                               uint32_t height)
{
    uint32_t leader = PROFILE_NONE;
    uint64_t lead = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t function = function_at(profile, buckets[i], height);
        uint64_t samples = profile->buckets.items[buckets[i]].count;
        if (function == leader) {
            lead += samples;
        } else if (samples > lead) {
            leader = function;
            lead = samples - lead;
        } else {
            lead -= samples;
        }
    }
    return leader;
}

struct place place_of_buckets(const struct profile *profile, uint32_t *buckets, size_t count)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all += profile->buckets.items[buckets[i]].count;
    uint32_t stack = profile->buckets.items[buckets[0]].activity.stack, height = 0;
    for (;; height++) {
        uint32_t function = elect_function(profile, buckets, count, height);
        uint64_t samples = 0;
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            if (function_at(profile, buckets[i], height) == function) {
                samples += profile->buckets.items[buckets[i]].count;
                buckets[kept++] = buckets[i];
            }
        }
        if (function == PROFILE_NONE || samples * 3 < all * 2)
            break;
        count = kept;
        stack = profile->buckets.items[buckets[0]].activity.stack;
    }
    struct place place = place_of_stack(profile, stack, true);
    uint32_t depth = profile->stacks.items[stack].frame_count - (height ? height : 1);
    return depth > place.depth ? (struct place){stack, depth, NULL, true} : place;
}

void place_list_frames(const struct profile *profile, struct place place, frame_list *frames)
{
    frames->count = 0;
    bool after_library = true; /* those that start a thread are left out */
    for (uint32_t depth = profile->stacks.items[place.stack].frame_count; depth-- > place.depth;) {
        const struct profile_frame *frame = profile_stack_frame(profile, place.stack, depth);
        bool library = is_library(profile, frame) && !(place.call && depth == place.depth);
        if (!library || !after_library || (depth == place.depth && !frames->count))
            ARRAY_PUSH(frames, frame);
        after_library = library;
    }
}

/* With no line, the address tells two calls in one function apart. */
static uint64_t spot_of(const struct profile *profile, const struct profile_frame *frame)
{
    return is_library(profile, frame) ? 0
           : frame->line              ? frame->line
                                      : profile->locations.items[frame->location].address;
}

bool place_frames_are_equal(const struct profile *profile, const struct profile_frame *one,
                            const struct profile_frame *other, bool moves)
{
    return profile_function_of(profile, one)->name == profile_function_of(profile, other)->name &&
           (moves || spot_of(profile, one) == spot_of(profile, other));
}

void place_numbers_deinit(struct place_numbers *numbers)
{
    interner_deinit(&numbers->keys);
}

uint32_t place_number(struct place_numbers *numbers, const struct profile *profile,
                      struct place place)
{
    CLEANUP_ARRAY frame_list frames = {0};
    CLEANUP_ARRAY ARRAY(uint64_t) key = {0};
    place_list_frames(profile, place, &frames);
    /* Under one call of a binding, ranks wait in different ones of the library. */
    bool is_direct =
        place.call && (place.moves || communication_call_find(profile, place.stack).is_direct);
    frames.count -= place.call != NULL;
    ARRAY_PUSH(&key, is_direct ? (uintptr_t)place.call : place.call != NULL);
    ARRAY_FOR_EACH(frame, &frames) {
        ARRAY_PUSH(&key, (uintptr_t)profile_function_of(profile, *frame)->name);
        ARRAY_PUSH(&key, place.moves ? 0 : spot_of(profile, *frame));
    }
    return intern(&numbers->keys, key.items, key.count * sizeof *key.items, NULL);
}
