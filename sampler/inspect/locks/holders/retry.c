/* The thread is run on twice to the first try of a lock that is held. If that fails it must come
 * back to the same sleep, and if it succeeds it must not. */
#include "sampler/inspect/locks/holders/retry.h"

#include "sampler/inspect/locks/holders/paths.h"

#include <fcntl.h>
#include <sys/file.h>

enum { FRAME_LIMIT = 12, STEP_LIMIT = 4000 };
enum phase { BEFORE_TRY, AFTER_TRY };

struct retry_watcher {
    struct path_watcher watcher;
    const struct thread_view *thread;
    const struct target *target;
    bool succeeds;

    bool met_any_try, has_try, is_ambiguous, sleeps_again;
    unsigned loop_level; /* of the frame that then sleeps again */
    struct lock_try tried;
    uint64_t returns[PATH_DEPTH_LIMIT]; /* of the calls that led to it */
};

static uint64_t frame_pc(const struct retry_watcher *retry, size_t level)
{
    return retry->thread->frames.items[level]
        .registers.value[machine_info(retry->target->machine)->pc];
}

/* After the try, only the calls on the way to it or to the sleep matter. */
static bool enters(const struct path_watcher *watcher, const struct path *path)
{
    const struct retry_watcher *retry = (const struct retry_watcher *)watcher;
    uint64_t call = path->returns[path->depth - 1];
    bool matters = path->phase == BEFORE_TRY;
    for (size_t level = 0; level <= path->level; level++)
        matters |= frame_pc(retry, level) == call;
    for (size_t i = 0; i < COUNT_OF(retry->returns); i++)
        matters |= retry->returns[i] == call;
    return matters;
}

static bool is_in_same_calls(const struct retry_watcher *retry, const struct path *path)
{
    for (unsigned i = 0; i < path->depth; i++) {
        if (i > path->level || path->returns[i] != frame_pc(retry, path->level - i))
            return false;
    }
    return path->depth;
}

/* Returns whether the try succeeds. */
static bool see_try(struct retry_watcher *retry, struct path *path, const struct lock_try *tried)
{
    struct futex_object object;
    retry->met_any_try |= tried->kind != TRY_WORD;
    if (path->phase == AFTER_TRY) {
        path->has_ended = lock_try_is_same(tried, &retry->tried);
        return true;
    }
    if (!lock_try_is_on_file(tried) && !lock_try_identify(retry->target, tried, &object))
        return true;
    retry->is_ambiguous |= retry->has_try && !lock_try_is_same(tried, &retry->tried);
    retry->met_any_try = retry->has_try = true;
    retry->tried = *tried;
    memcpy(retry->returns, path->returns, path->depth * sizeof *path->returns);
    path->phase = AFTER_TRY;
    return retry->succeeds;
}

/* The low bytes of an argument or of memory. False if they are not known. */
static bool read_number(struct datum datum, unsigned size, uint64_t *number)
{
    datum = datum_cut(datum, size);
    *number = datum.number;
    return datum_is_known(datum);
}

/* struct flock is {type, whence, start, length}. */
static bool read_range_try(const struct path *path, struct lock_try *tried)
{
    struct datum request = path_argument(path, 2);
    uint64_t type, whence, start, length;
    if (!read_number(path_load(path, request, 2), 2, &type) || type == F_UNLCK ||
        !read_number(path_load(path, datum_plus(request, 2), 2), 2, &whence) ||
        whence != SEEK_SET || !read_number(path_load(path, datum_plus(request, 8), 8), 8, &start) ||
        !read_number(path_load(path, datum_plus(request, 16), 8), 8, &length) ||
        (int64_t)length < 0)
        return false;
    tried->access = type == F_WRLCK ? ACCESS_WRITE : ACCESS_READ;
    tried->first_byte = start;
    tried->last_byte = length ? start + length - 1 : UINT64_MAX;
    return true;
}

static bool read_file_try(const struct path *path, enum callee callee, struct lock_try *tried)
{
    uint64_t fd, command;
    if (!read_number(path_argument(path, 0), 4, &fd))
        fd = UINT32_MAX;
    if (!read_number(path_argument(path, 1), 4, &command))
        return false;
    *tried =
        (struct lock_try){TRY_POSIX_LOCK, ACCESS_WRITE, .fd = (int32_t)fd, .last_byte = UINT64_MAX};
    /* Its range starts at the file's offset, which is not known here. */
    if (callee == CALLEE_LOCKF)
        return command == F_TLOCK && datum_is(path_argument(path, 2), 0);
    if (callee == CALLEE_FLOCK) {
        tried->kind = TRY_FLOCK;
        tried->access = command & LOCK_EX ? ACCESS_WRITE : ACCESS_READ;
        return (command & LOCK_NB) && !(command & LOCK_UN);
    }
    tried->kind = command == F_OFD_SETLK ? TRY_OFD_LOCK : TRY_POSIX_LOCK;
    return (command == F_SETLK || command == F_OFD_SETLK) && read_range_try(path, tried);
}

static struct datum see_call(struct path_watcher *watcher, struct path *path, enum callee callee)
{
    struct retry_watcher *retry = (struct retry_watcher *)watcher;
    struct datum object = path_argument(path, 0);
    struct lock_try tried = {callee == CALLEE_TRIES_MUTEX ? TRY_MUTEX : TRY_RWLOCK,
                             callee == CALLEE_TRIES_READING ? ACCESS_READ : ACCESS_WRITE,
                             .address = datum_is_known(object) ? object.number : 0};
    switch (callee) {
    case CALLEE_TRIES_MUTEX:
    case CALLEE_TRIES_READING:
    case CALLEE_TRIES_WRITING:
        if (datum_is_known(object) || object.symbol == SYMBOL_LOST)
            return datum_of(see_try(retry, path, &tried) ? 0 : EBUSY);
        path->has_ended = true;
        break;
    case CALLEE_FLOCK:
    case CALLEE_LOCKF:
    case CALLEE_FCNTL:
        if (read_file_try(path, callee, &tried))
            return datum_of(see_try(retry, path, &tried) ? 0 : UINT64_MAX);
        break;
    case CALLEE_SLEEPS:
    case CALLEE_SYSCALL:
        if (!is_in_same_calls(retry, path))
            break;
        watcher->is_done = retry->sleeps_again = path->phase == AFTER_TRY;
        retry->loop_level = path->level;
        path->has_ended = true;
        break;
    case CALLEE_OWN_SYSCALL:
        return datum_of(0);
    default:
        break;
    }
    return (struct datum){0};
}

/* Rust's try_lock is inlined, and a static program's has no name. */
static bool see_write(struct path_watcher *watcher, struct path *path,
                      const struct memory_write *write, struct datum *old)
{
    if (!write_takes_plain_lock(write) || write->size != sizeof(uint32_t) ||
        !datum_is_known(write->address))
        return false;
    const struct lock_try tried = {TRY_WORD, .address = write->address.number};
    *old = datum_of(!see_try((struct retry_watcher *)watcher, path, &tried));
    return true;
}

enum retry_finding find_retry(struct program *program, const struct thread_view *thread,
                              const struct target *target, struct lock_try *tried)
{
    struct retry_watcher failure = {{.write = see_write,
                                     .enters = enters,
                                     .call = see_call,
                                     .frame_limit = FRAME_LIMIT,
                                     .step_limit = STEP_LIMIT},
                                    thread,
                                    target,
                                    .succeeds = false};
    struct retry_watcher success = failure;
    success.succeeds = true;
    if (thread->frames.count && !thread->rival)
        explore_continuation(program, thread, &failure.watcher);
    if (!failure.sleeps_again || failure.is_ambiguous)
        return failure.met_any_try ? RETRY_NOT_NOW : RETRY_NO_TRY;
    success.watcher.frame_limit = failure.loop_level + 1;
    explore_continuation(program, thread, &success.watcher);
    *tried = failure.tried;
    bool is_left = !success.watcher.is_cut_short || success.watcher.reached > failure.loop_level;
    return success.has_try && lock_try_is_same(&success.tried, tried) && !success.sleeps_again &&
                   !success.watcher.met_unknown && is_left
               ? RETRY_FOUND
               : RETRY_NOT_NOW;
}
