/* One process, from its start or an exec until its end or the next exec. All that examines a
 * process does so through this, and any thread may. What it reads is untrusted. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"
#include "sampler/target/thread.h"

struct listing;
struct mapping;
struct module;
struct module_search;

enum listing_outcome {
    LISTING_DONE,
    LISTING_GONE,        /* the process has ended or called exec, or cannot be read just now */
    LISTING_UNSUPPORTED, /* no PROCMAP_QUERY before Linux 6.11 */
};

enum mapping_filter { MAPPINGS_OF_CODE, MAPPINGS_OF_READABLE_FILES };

/* The first `limit` mappings of a kind that overlap [start, end). */
struct mapping_query {
    enum mapping_filter filter;
    uint64_t start, end;
    size_t limit;
};

/* An implementation starts with this. */
struct target {
    const struct target_ops *ops;
    pid_t pid;
    enum machine machine;
    bool is_one_instant; /* a core: nothing in it moves, and it has no clock */
    /* Those of a signed return address that are no part of it; 0 if they are as on this host. */
    uint64_t signature_bits;
    /* How far its time namespace has its monotonic clock ahead of clock_monotonic. */
    int64_t clock_offset; /* or CLOCK_OFFSET_UNKNOWN */
    _Atomic unsigned references;
};

struct target_ops {
    /* Returns how many bytes could be read. Never waits for userfaultfd. */
    size_t (*read_memory)(const struct target *target, uint64_t address, void *out, size_t size);
    /* False once the process has ended or called exec. */
    bool (*is_current)(const struct target *target);
    /* Appends them. This and the following are false when the process or thread is gone. */
    bool (*list_threads)(const struct target *target, struct id_array *tids);
    bool (*read_position)(const struct target *target, pid_t tid, struct thread_position *position);
    bool (*read_stat)(const struct target *target, pid_t tid, struct thread_stat *stat);
    bool (*read_status)(const struct target *target, pid_t tid, struct thread_status *status);
    /* See run_mark_unchanged. The threads of a core never move. */
    bool (*read_run_mark)(const struct target *target, pid_t tid, struct run_mark *mark);
    /* Replaces the text with lines for mapping_parse. */
    bool (*read_maps)(const struct target *target, struct buffer *text);

    /* These are for space/. The first appends, at a cost that follows the answer. */
    enum listing_outcome (*query_mappings)(const struct target *target, struct mapping_query query,
                                           struct listing *listing);
    /* Whether a mapping of a file is still there, without reading them all. */
    bool (*still_maps)(const struct target *target, const struct mapping *mapping);
    /* A new reference to the very file that is behind a mapping, or NULL; see space/locate.h. */
    struct module *(*open_module)(const struct target *target, struct module_search *search);
    /* The directory that is "/" to it, as O_PATH; -1 when there is none to be had. */
    int (*open_root)(const struct target *target);

    void (*destroy)(struct target *target);
    const struct host_view *host; /* NULL for a core */
};

/* Both accept NULL. The second drops one reference. */
struct target *target_share(struct target *target);
void target_destroy(struct target *target);
DEFINE_DESTROY(target)

static inline size_t target_read_memory(const struct target *target, uint64_t address, void *out,
                                        size_t size)
{
    return target->ops->read_memory(target, address, out, size);
}

static inline bool target_is_current(const struct target *target)
{
    return target->ops->is_current(target);
}

static inline bool target_list_threads(const struct target *target, struct id_array *tids)
{
    return target->ops->list_threads(target, tids);
}

static inline bool target_read_position(const struct target *target, pid_t tid,
                                        struct thread_position *position)
{
    return target->ops->read_position(target, tid, position);
}

static inline bool target_read_stat(const struct target *target, pid_t tid,
                                    struct thread_stat *stat)
{
    return target->ops->read_stat(target, tid, stat);
}

static inline bool target_read_status(const struct target *target, pid_t tid,
                                      struct thread_status *status)
{
    return target->ops->read_status(target, tid, status);
}

static inline bool target_read_run_mark(const struct target *target, pid_t tid,
                                        struct run_mark *mark)
{
    return target->ops->read_run_mark(target, tid, mark);
}

static inline bool target_read_maps(const struct target *target, struct buffer *text)
{
    return target->ops->read_maps(target, text);
}

static inline bool target_still_maps(const struct target *target, const struct mapping *mapping)
{
    return target->ops->still_maps(target, mapping);
}

static inline int target_open_root(const struct target *target)
{
    return target->ops->open_root(target);
}

/* Whether these bytes can be read without waiting for a file. Such a wait holds a lock that the
 * process needs. */
bool target_is_resident(const struct target *target, uint64_t address, uint64_t size);
