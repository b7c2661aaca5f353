#include "base/clock.h"

#include "base/cleanup.h"
#include "base/number.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>

static int64_t unix_offset, namespace_offset;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return ns_from_timespec(now);
}

/* The file has a line such as "monotonic   -5   0". */
static int64_t offset_for_children(int folder)
{
    char text[128] = "";
    CLEANUP_FD int fd = openat(folder, "timens_offsets", O_RDONLY | O_CLOEXEC);
    const char *cursor = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "monotonic") : NULL;
    int64_t parts[2] = {0, 0};
    for (size_t i = 0; cursor && i < 2; i++) {
        cursor += strcspn(cursor, "-0123456789");
        scan_signed(&cursor, &parts[i]);
    }
    return parts[0] * NS_PER_SECOND + parts[1];
}

int64_t clock_offset_of(int process_folder)
{
    const char *machines = "time:[4026531834]"; /* the kernel's PROC_TIME_INIT_INO */
    char own[48] = "", childrens[48] = "";
    if (readlinkat(process_folder, "ns/time", own, sizeof own - 1) < 0 ||
        strcmp(own, machines) == 0)
        return 0;
    return readlinkat(process_folder, "ns/time_for_children", childrens, sizeof childrens - 1) >
                       0 &&
                   strcmp(own, childrens) == 0
               ? offset_for_children(process_folder)
               : CLOCK_OFFSET_UNKNOWN;
}

static void measure_offsets(void)
{
    int saved = errno;
    CLEANUP_FD int self = open("/proc/self", O_PATH | O_CLOEXEC);
    int64_t offset = clock_offset_of(self);
    namespace_offset = offset == CLOCK_OFFSET_UNKNOWN ? 0 : offset;
    unix_offset = read_clock(CLOCK_REALTIME) - read_clock(CLOCK_MONOTONIC) + namespace_offset;
    errno = saved;
}

static void need_offsets(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_offsets);
}

int64_t clock_monotonic(void)
{
    need_offsets();
    return read_clock(CLOCK_MONOTONIC) - namespace_offset;
}

struct timespec clock_deadline(int64_t monotonic)
{
    need_offsets();
    int64_t own;
    return timespec_from_ns(__builtin_add_overflow(monotonic, namespace_offset, &own) ? INT64_MAX
                                                                                      : own);
}

int64_t clock_to_unix(int64_t monotonic)
{
    need_offsets();
    return monotonic + unix_offset;
}

int64_t clock_unix(void)
{
    return clock_to_unix(clock_monotonic());
}
