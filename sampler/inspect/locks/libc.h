/* Which C library a process has, and which version. One kind of object can spell out another's
 * bytes, so the version says which layouts there can be. A library has one row in libc.c. */
#pragma once

#include "resolve/image/image.h"
#include "sampler/target/space/space.h"

#define LIBC_VERSION(major, minor, patch) ((major)*100000000U + (minor)*100000U + (patch))

struct address_range {
    uint64_t start, end;
};

/* A zeroed one has not been looked for. */
struct libc_code {
    bool known;
    bool is_static;                     /* any code may be the library's */
    const struct lock_library *library; /* NULL in a static program that does not say */
    uint32_t oldest, newest;            /* the versions that it can be; 0 for no bound */
    bool has_thread_library;            /* glibc's threads are not in libc.so, as before 2.34 */
    unsigned condvar_flags;             /* the offset that glibc's code has for them; 0 if unseen */
    ARRAY(struct address_range) ranges; /* of its code */
};

/* A mapped file of a library, or a static program. */
struct libc_file {
    const char *name;
    uint64_t code_size;
    struct image *image; /* NULL if it is not to be had */
};

struct futex_wait;
struct futex_object;

struct lock_library {
    const char *name;
    uint32_t newest_known;
    /* By the base name of a mapped file. */
    bool (*has_file)(const char *name);
    /* Takes what the file says of the version. False for a static program with no sign of it. */
    bool (*read_file)(const struct libc_file *file, struct libc_code *libc);
    /* `object` starts as a plain futex, and is changed only if the result is true. */
    bool (*identify)(const struct futex_wait *wait, const struct libc_code *libc,
                     struct futex_object *object);
    /* Whether a held priority-inheriting mutex has its futex there; see wait/refused.c. */
    bool (*read_inheriting_mutex)(const struct target *target, uint64_t futex,
                                  struct futex_object *object);
};

extern const struct lock_library glibc_locks, musl_locks;

/* Does nothing the second time. `space` may be NULL. */
void libc_find(struct libc_code *libc, const struct target *target, struct space *space);
/* The libraries that it can be, the likeliest first; NULL after the last. */
const struct lock_library *libc_candidate(const struct libc_code *libc, size_t index);
bool libc_has_code_at(const struct libc_code *libc, uint64_t address);

static inline bool libc_may_be_before(const struct libc_code *libc, uint32_t version)
{
    return libc->oldest < version;
}

static inline bool libc_may_be_from(const struct libc_code *libc, uint32_t version)
{
    return !libc->newest || libc->newest >= version;
}

/* Nothing of such a library's objects is read. */
static inline bool libc_is_too_new(const struct libc_code *libc)
{
    return libc->library && libc->newest > libc->library->newest_known;
}

void libc_explain_too_new(const struct libc_code *libc, struct buffer *out);

/* What the libraries share. */
struct cursor libc_constants(struct image *image);
/* Takes as the versions those that follow `prefix` in the bytes, up to a comma, a full stop or a
 * string's end. With an empty prefix, they are whole strings. False if there is none. */
bool libc_read_versions(struct libc_code *libc, struct cursor bytes, const char *prefix,
                        unsigned major);
