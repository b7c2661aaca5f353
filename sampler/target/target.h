/* One process, from its start or an exec until its end or the next exec. All that examines a
 * process does so through this, and any thread may. What it reads is untrusted. */
#pragma once

#include "base/buffer.h"
#include "base/cleanup.h"
#include "sampler/target/thread.h"

/* An implementation starts with this. */
struct target {
    const struct target_ops *ops;
    pid_t pid;
    enum machine machine;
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
