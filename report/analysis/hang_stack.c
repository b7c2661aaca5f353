#include "report/analysis/hang_stack.h"

#include "base/text.h"
#include "report/analysis/hang.h"

#include <signal.h>

struct wait_pattern {
    const char *text;
    enum wait_kind kind;
    enum wait_access access;
};

/* By the start of the name. */
static const struct wait_pattern syscall_patterns[] = {
    {"futex", WAIT_FUTEX, ACCESS_NONE},       {"restart_syscall", WAIT_OTHER, ACCESS_NONE},
    {"poll", WAIT_POLL, ACCESS_NONE},         {"ppoll", WAIT_POLL, ACCESS_NONE},
    {"select", WAIT_SELECT, ACCESS_NONE},     {"pselect", WAIT_SELECT, ACCESS_NONE},
    {"_newselect", WAIT_SELECT, ACCESS_NONE}, {"epoll", WAIT_EPOLL, ACCESS_NONE},
    {"nanosleep", WAIT_SLEEP, ACCESS_NONE},   {"clock_nanosleep", WAIT_SLEEP, ACCESS_NONE},
    {"pause", WAIT_SIGNAL, ACCESS_NONE},      {"rt_sig", WAIT_SIGNAL, ACCESS_NONE},
    {"wait", WAIT_CHILD, ACCESS_NONE},        {"vfork", WAIT_VFORK, ACCESS_NONE},
    {"flock", WAIT_FLOCK, ACCESS_NONE},       {"fcntl", WAIT_FCNTL, ACCESS_NONE},
    {"accept", WAIT_SOCKET, ACCESS_ACCEPT},   {"connect", WAIT_SOCKET, ACCESS_CONNECT},
    {"recv", WAIT_SOCKET, ACCESS_READ},       {"send", WAIT_SOCKET, ACCESS_WRITE},
    {"read", WAIT_FILE, ACCESS_READ},         {"pread", WAIT_FILE, ACCESS_READ},
    {"write", WAIT_FILE, ACCESS_WRITE},       {"pwrite", WAIT_FILE, ACCESS_WRITE},
    {"semop", WAIT_SEMAPHORE, ACCESS_NONE},   {"semtimedop", WAIT_SEMAPHORE, ACCESS_NONE},
};

/* By a part of the name of a library function. */
static const struct wait_pattern function_patterns[] = {
    {"pthread_mutex_", WAIT_MUTEX, ACCESS_NONE},
    {"lll_lock_wait", WAIT_MUTEX, ACCESS_NONE},
    {"Mutex::lock", WAIT_MUTEX, ACCESS_NONE},
    {"Mutex>::lock", WAIT_MUTEX, ACCESS_NONE},
    {"rdlock", WAIT_RWLOCK, ACCESS_READ},
    {"wrlock", WAIT_RWLOCK, ACCESS_WRITE},
    {"read_contended", WAIT_RWLOCK, ACCESS_READ},
    {"write_contended", WAIT_RWLOCK, ACCESS_WRITE},
    {"pthread_cond_", WAIT_CONDVAR, ACCESS_NONE},
    {"Condvar", WAIT_CONDVAR, ACCESS_NONE},
    {"sem_wait", WAIT_SEMAPHORE, ACCESS_NONE},
    {"sem_timedwait", WAIT_SEMAPHORE, ACCESS_NONE},
    {"barrier_wait", WAIT_BARRIER, ACCESS_NONE},
    {"pthread_join", WAIT_JOIN, ACCESS_NONE},
    {"join_np", WAIT_JOIN, ACCESS_NONE},
    {"pthread_clockjoin", WAIT_JOIN, ACCESS_NONE},
    {"pthread_once", WAIT_ONCE, ACCESS_NONE},
    {"__cxa_guard_acquire", WAIT_ONCE, ACCESS_NONE},
    {"sync::once", WAIT_ONCE, ACCESS_NONE},
    {"__atomic_futex_unsigned", WAIT_FUTURE, ACCESS_NONE},
    {"latch::wait", WAIT_FUTURE, ACCESS_NONE},
};

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; text && i < count; i++) {
        if (text_starts_with(text, prefixes[i]))
            return true;
    }
    return false;
}

bool hang_is_library_frame(const struct profile *profile, const struct profile_frame *frame)
{
    static const char *const modules[] = {"libc.so", "libc-2.",   "libc.musl",  "libpthread",
                                          "ld-",     "libstdc++", "libc++",     "libgcc_s",
                                          "libstd-", "[vdso]",    "linux-vdso", "linux-gate"};
    static const char *const functions[] = {
        "__",       "std::",    "<std::",        "core::",        "<core::",    "alloc::",
        "pthread_", "sem_wait", "sem_timedwait", "do_futex_wait", "futex_wait", "_IO_",
        "runtime.", "sync.",    "syscall.",      "internal/",     "time.Sleep"};
    static const char *const files[] = {"/usr/include/", "/usr/lib/gcc/", "/usr/bin/../lib/gcc/",
                                        "/rustc/"};
    const struct profile_module *module = profile_module_of(profile, frame);
    if (module->kind == MODULE_RUNTIME)
        return profile_function_of(profile, frame)->library;
    return module->kind == MODULE_MARKER || module->kind == MODULE_KERNEL ||
           starts_with_any(module->name, modules, COUNT_OF(modules)) ||
           starts_with_any(profile_function_of(profile, frame)->name, functions,
                           COUNT_OF(functions)) ||
           starts_with_any(frame->file, files, COUNT_OF(files));
}

/* A line in code that came from a package manager is seldom the one to change. */
static bool has_own_line(const struct profile *profile, const struct profile_frame *frame)
{
    static const char *const system_folders[] = {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"};
    static const char *const package_folders[] = {"/registry/src/", "/pkg/mod/", "/site-packages/",
                                                  "/dist-packages/"};
    const struct profile_module *module = profile_module_of(profile, frame);
    if (!frame->file || !frame->line ||
        (strstr(module->name, ".so") &&
         starts_with_any(module->path, system_folders, COUNT_OF(system_folders))))
        return false;
    for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
        if (strstr(frame->file, package_folders[i]))
            return false;
    }
    return true;
}

const struct profile_frame *hang_own_frame(const struct profile *profile, uint32_t stack)
{
    const struct profile_frame *innermost = NULL;
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        if (hang_is_library_frame(profile, frame) ||
            strcmp(profile_function_of(profile, frame)->name, "_start") == 0)
            continue;
        /* Where only a part of a module has lines, that part is no more the program's own. */
        bool is_further_out_in_module =
            innermost && !innermost->line &&
            profile_module_of(profile, innermost) == profile_module_of(profile, frame);
        if (has_own_line(profile, frame) && !is_further_out_in_module)
            return frame;
        innermost = innermost ? innermost : frame;
    }
    return innermost;
}

const struct profile_frame *hang_crash_frame(const struct hang *hang, const struct profile *profile)
{
    uint32_t id = profile->threads.items[hang->crashed->thread].last.activity.stack;
    const struct profile_stack *stack = &profile->stacks.items[id];
    /* A handler that raises a fault's signal again is not where the fault was. */
    bool in_handler = hang->core->sender && hang->core->signal != SIGABRT;
    uint32_t depth = 0;
    for (uint32_t i = 0; i < stack->entry_count; i++) {
        in_handler &= !(stack->entries[i].flags & FRAME_INTERRUPTED);
        uint32_t end = depth + profile->locations.items[stack->entries[i].location].frame_count;
        for (; depth < end; depth++) {
            const struct profile_frame *frame = profile_stack_frame(profile, id, depth);
            if (!in_handler && !hang_is_library_frame(profile, frame) &&
                profile_module_of(profile, frame)->kind != MODULE_UNKNOWN)
                return frame;
        }
    }
    return hang_own_frame(profile, id);
}

/* "lock" as a word, which "clock" and "block" are not. */
static bool names_lock_acquisition(const char *name)
{
    return strcasestr(name, "acquire") &&
           (strstr(name, "Lock") || strstr(name, "_lock") || text_starts_with(name, "lock"));
}

const char *hang_own_lock_function(const struct profile *profile, uint32_t stack)
{
    enum { OWN_FRAMES_SEARCHED = 8 };
    unsigned searched = 0;
    for (uint32_t depth = 0;
         depth < profile->stacks.items[stack].frame_count && searched < OWN_FRAMES_SEARCHED;
         depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        const char *name = profile_function_of(profile, frame)->name;
        if (hang_is_library_frame(profile, frame))
            continue;
        if (names_lock_acquisition(name))
            return name;
        searched++;
    }
    return NULL;
}

/* The outermost match wins: a condition variable may be built on a lock. */
static void refine_by_functions(const struct profile *profile, uint32_t stack,
                                struct wait_record *wait)
{
    enum { DEPTH_LIMIT = 16 };
    for (uint32_t depth = 0;
         depth < profile->stacks.items[stack].frame_count && depth < DEPTH_LIMIT; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        const char *name = profile_function_of(profile, frame)->name;
        if (depth && !hang_is_library_frame(profile, frame) && !strstr(name, "parking_lot"))
            return;
        for (size_t i = 0; i < COUNT_OF(function_patterns); i++) {
            if (strstr(name, function_patterns[i].text)) {
                wait->kind = function_patterns[i].kind;
                wait->access = function_patterns[i].access;
            }
        }
    }
}

void hang_refine_wait(const struct profile *profile, const struct profile_activity *activity,
                      struct wait_record *wait)
{
    for (size_t i = 0; !wait->time && activity->syscall && i < COUNT_OF(syscall_patterns); i++) {
        if (text_starts_with(activity->syscall, syscall_patterns[i].text)) {
            wait->kind = syscall_patterns[i].kind;
            wait->access = syscall_patterns[i].access;
            break;
        }
    }
    if ((wait->kind != WAIT_FUTEX && wait->kind != WAIT_OTHER) || wait->purpose != PURPOSE_UNKNOWN)
        return;
    refine_by_functions(profile, activity->stack, wait);
    /* libstdc++ waits for these as if other processes could share them. */
    if (wait->kind == WAIT_ONCE || wait->kind == WAIT_FUTURE) {
        wait->shared = false;
        wait->type = NULL;
    }
}
