#include "report/analysis/library_locks.h"

#include "base/text.h"
#include "report/analysis/hang_stack.h"

#include <fnmatch.h>

/* The innermost function decides: localtime may be waiting in malloc. */
static const struct library_lock library_locks[] = {
    {"the dynamic loader's lock", "_rtld_*", {NULL}},
    {"malloc's lock",
     "main_arena",
     {"malloc", "calloc", "realloc", "free", "cfree", "int_*alloc", "int_free*", "malloc_[fist]*",
      "*mallinfo*"}},
    {"libc's lock of the time zone",
     "tzset_lock",
     {"tzset", "localtime*", "gmtime*", "ctime*", "mktime"}},
    {"syslog's lock", "syslog_lock", {"*syslog*"}},
    {"the lock of rand and random", NULL, {"rand", "random", "srandom"}},
};

/* glibc's debug information says __GI___libc_malloc. */
static const char *public_name(const struct profile *profile, const struct profile_frame *frame)
{
    const char *name = profile_function_of(profile, frame)->name;
    static const char *const prefixes[] = {"GI_", "libc_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        name += strspn(name, "_");
        name += text_starts_with(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    }
    /* localtime and its kin end in a jump to this. */
    return strcmp(name, "tz_convert") == 0 ? "localtime or gmtime" : name;
}

static bool takes(const struct library_lock *lock, const char *function)
{
    for (size_t i = 0; i < COUNT_OF(lock->functions) && lock->functions[i]; i++) {
        if (fnmatch(lock->functions[i], function, 0) == 0)
            return true;
    }
    return false;
}

const struct library_lock *library_lock_find(const struct profile *profile, uint32_t stack,
                                             const char *object)
{
    for (size_t i = 0; object && i < COUNT_OF(library_locks); i++) {
        if (library_locks[i].symbol && fnmatch(library_locks[i].symbol, object, 0) == 0)
            return &library_locks[i];
    }
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        const char *name = public_name(profile, frame);
        /* A mutex that the program takes in a handler or a callback is its own. */
        if (!hang_is_library_frame(profile, frame) || strstr(name, "pthread_mutex"))
            break;
        for (size_t i = 0; i < COUNT_OF(library_locks); i++) {
            if (takes(&library_locks[i], name))
                return &library_locks[i];
        }
    }
    return NULL;
}

const char *library_lock_reentry(const struct library_lock *lock, const struct profile *profile,
                                 uint32_t id)
{
    const struct profile_stack *stack = &profile->stacks.items[id];
    const char *called = NULL;
    bool in_handler = true, under_signal = false;
    uint32_t depth = 0;
    for (uint32_t i = 0; i < stack->entry_count; i++) {
        if (stack->entries[i].flags & FRAME_INTERRUPTED) {
            in_handler = false;
            under_signal = true;
        }
        uint32_t end = depth + profile->locations.items[stack->entries[i].location].frame_count;
        for (; depth < end; depth++) {
            const struct profile_frame *frame = profile_stack_frame(profile, id, depth);
            const char *name = public_name(profile, frame);
            if (!hang_is_library_frame(profile, frame))
                under_signal = false;
            else if (in_handler && takes(lock, name))
                called = name;
            else if (under_signal && takes(lock, name))
                return called ? called : name;
            /* Interrupted while it waited for the lock, it does not hold it. */
            else if (under_signal && strstr(name, "lll_lock_wait"))
                return NULL;
        }
    }
    return NULL;
}
