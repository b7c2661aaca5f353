/* Functions of well-known programs whose place on a stack says what a thread is doing. They are
 * found in a file's own symbol tables, which have them even when it is stripped. */
#pragma once

#include "base/intern.h"
#include "sampler/target/space/space.h"

enum landmark {
    LANDMARK_NONE,
    /* Event loops. */
    LANDMARK_LIBUV,
    LANDMARK_REDIS,
    LANDMARK_NGINX,
    LANDMARK_OTHER_LOOP,

    LANDMARK_REDIS_COMMAND,
    LANDMARK_NGINX_CLOCK, /* an object */
    LANDMARK_SQLITE,
    LANDMARK_POSTGRES_LOCK,
    LANDMARK_INNODB_LOCK,
    LANDMARK_METADATA_LOCK,
    LANDMARK_COUNT,
};

struct landmark_range {
    uint64_t start, end; /* ELF addresses */
    enum landmark landmark;
    bool marks_callers;
};

struct module_landmarks {
    ARRAY(struct landmark_range) ranges;
};

/* A zeroed one is empty. */
struct landmark_cache {
    struct interner module_keys, call_sites;
    ARRAY(struct module_landmarks) modules;
    ARRAY(enum landmark) by_call_site;
};

struct stack_landmarks {
    uint32_t found;                  /* a bit for each */
    uint32_t frames[LANDMARK_COUNT]; /* the outermost of each, counted outside the kernel */
    uint64_t nginx_clock;            /* its address, with LANDMARK_NGINX; 0 when unknown */
};

static inline bool has_landmark(uint32_t found, enum landmark landmark)
{
    return found >> landmark & 1;
}

void landmark_cache_deinit(struct landmark_cache *cache);
struct stack_landmarks landmarks_find(struct landmark_cache *cache, struct space *space,
                                      const struct call_stack *stack);
