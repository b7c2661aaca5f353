#include "resolve/image/jit_map.h"

#include "base/clock.h"
#include "base/number.h"

#include <string.h>
#include <unistd.h>

static bool scan_field(const char **cursor, uint64_t *value)
{
    *cursor += strspn(*cursor, " \t");
    return scan_hex(cursor, value) && (**cursor == ' ' || **cursor == '\t');
}

const char *jit_map_parse_line(char *line, size_t length, uint64_t *start, uint64_t *size)
{
    line[length - (length && line[length - 1] == '\r')] = '\0';
    const char *cursor = line;
    if (!scan_field(&cursor, start) || !scan_field(&cursor, size))
        return NULL;
    cursor += strspn(cursor, " \t");
    return *cursor && *size && *size <= UINT64_MAX - *start ? cursor : NULL;
}

bool jit_map_is_stale(const struct stat *file, uint64_t start_ticks)
{
    /* File times are coarse, and the system clock may have been corrected since. */
    const int64_t slack = 10 * NS_PER_SECOND;
    struct timespec uptime;
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    int64_t started = clock_unix() - ns_from_timespec(uptime) +
                      (int64_t)start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
    return ns_from_timespec(file->st_mtim) < started - slack;
}

/* Anyone can write to /tmp. Root's file is fine, as a server opens it before it drops its rights,
 * unless it is one that the process could only link to. */
bool jit_map_is_trusted(const struct stat *file, uid_t user)
{
    return file->st_uid == user || (file->st_uid == 0 && (file->st_mode & S_IROTH));
}
