#include "base/number.h"
#include "base/text.h"
#include "report/import/strace/file_set.h"

#include <ctype.h>
#include <sys/stat.h>

enum { PID_DIGITS = 7 };

void strace_paths_deinit(struct strace_paths *set)
{
    ARRAY_FOR_EACH(path, &set->paths)
        free(*path);
    ARRAY_DEINIT(&set->paths);
}

pid_t strace_path_thread(const char *path, size_t *prefix_length)
{
    const char *end = path + strlen(path);
    if (text_ends_with(path, ".gz") || text_ends_with(path, ".zst"))
        end = strrchr(path, '.');
    const char *digits = end;
    while (digits > path && isdigit((unsigned char)digits[-1]))
        digits--;
    uint64_t tid;
    if (digits == path || digits[-1] != '.' || end - digits > PID_DIGITS)
        return 0;
    *prefix_length = (size_t)(digits - 1 - path);
    return scan_unsigned(&digits, &tid) ? (pid_t)tid : 0;
}

bool strace_paths_share_prefix(const char *path, const char *other)
{
    size_t length, other_length;
    return strace_path_thread(path, &length) && strace_path_thread(other, &other_length) &&
           length == other_length && memcmp(path, other, length) == 0;
}

static int compare_paths(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

void strace_paths_find(struct strace_paths *set, const char *prefix, bool is_directory)
{
    const char *wanted = is_directory ? "" : text_base_name(prefix);
    CLEANUP_FREE char *folder =
        is_directory ? mem_format("%s%s", prefix, text_ends_with(prefix, "/") ? "" : "/")
                     : mem_strndup(prefix, (size_t)(wanted - prefix));
    CLEANUP_DIR DIR *directory = opendir(*folder ? folder : ".");
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        size_t length;
        struct stat status;
        if (strace_path_thread(entry->d_name, &length) &&
            (is_directory ||
             (length == strlen(wanted) && text_starts_with(entry->d_name, wanted))) &&
            fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            ARRAY_PUSH(&set->paths, mem_format("%s%s", folder, entry->d_name));
    }
    ARRAY_SORT(&set->paths, compare_paths);
}
