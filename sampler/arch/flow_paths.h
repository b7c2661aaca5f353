/* The bounds on following code, and the places where a search of its branches is still to go on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FLOW_PATH_LIMIT = 128, FLOW_INSTRUCTION_LIMIT = 1500, FLOW_FRAME_SIZE_LIMIT = 1 << 30 };

/* Its user keeps the state of each path in an array of its own, at the same index. */
struct flow_paths {
    uint64_t starts[FLOW_PATH_LIMIT];
    size_t count;
    unsigned instructions;
};

/* False if a path starts there already, or there is no room. Else the new path is the last. */
static inline bool flow_paths_add(struct flow_paths *paths, uint64_t start)
{
    for (size_t i = 0; i < paths->count; i++) {
        if (paths->starts[i] == start)
            return false;
    }
    if (paths->count == FLOW_PATH_LIMIT)
        return false;
    paths->starts[paths->count++] = start;
    return true;
}

/* Counts an instruction. False once there have been too many. */
static inline bool flow_paths_step(struct flow_paths *paths)
{
    return paths->instructions++ < FLOW_INSTRUCTION_LIMIT;
}
