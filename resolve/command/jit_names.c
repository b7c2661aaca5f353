#include "resolve/command/jit_names.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "resolve/image/jit_map.h"

#include <fcntl.h>

enum { PROC_FILE_LIMIT = 1 << 20, START_TIME_FIELD = 22 };

void jit_names_deinit(struct jit_names *names)
{
    buffer_deinit(&names->text);
    range_index_deinit(&names->code);
}

/* The last number on a line of the process's status; -1 for none. */
static long status_number(int process, const char *label)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    char *line = file_read_at(process, "status", PROC_FILE_LIMIT, &text)
                     ? strstr(buffer_string(&text), label)
                     : NULL;
    if (!line)
        return -1;
    *strchrnul(line + 1, '\n') = '\0';
    return strtol(strrchr(line, '\t'), NULL, 10);
}

static uint64_t start_ticks(int process)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *field = file_read_at(process, "stat", PROC_FILE_LIMIT, &text)
                            ? strrchr(buffer_string(&text), ')')
                            : NULL;
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

/* A last line with no newline is still being written. */
static void index_lines(struct jit_names *names)
{
    char *text = buffer_string(&names->text), *limit = text + names->text.length;
    for (char *line = text, *end; (end = memchr(line, '\n', (size_t)(limit - line)));
         line = end + 1) {
        uint64_t start, size;
        const char *name = jit_map_parse_line(line, (size_t)(end - line), &start, &size);
        if (name)
            range_index_add(&names->code, start, start + size, (uint32_t)(name - text));
    }
    range_index_sort(&names->code);
}

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           ns_from_timespec(a->st_ctim) == ns_from_timespec(b->st_ctim);
}

void jit_names_update(struct jit_names *names, const char *directory)
{
    CLEANUP_FD int process = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP_FD int root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP_FREE char *path =
        mem_format(JIT_MAP_PATH_FORMAT, (int)status_number(process, "\nNStgid:\t"));
    CLEANUP_FD int fd = root < 0 ? -1 : file_open_in_root(root, path);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0 || is_same_version(&file, &names->file) ||
        jit_map_is_stale(&file, start_ticks(process)))
        return;
    names->file = file;
    names->text.length = names->code.ranges.count = 0;
    if (!jit_map_is_trusted(&file, (uid_t)status_number(process, "\nUid:\t")))
        message_warning("%s is ignored: it is not owned by the process's user", path);
    else if ((uint64_t)file.st_size > JIT_MAP_SIZE_LIMIT)
        message_warning("%s is ignored: it is larger than 1 GiB", path);
    else if (!file_read_all(fd, JIT_MAP_SIZE_LIMIT, &names->text))
        message_warning("%s: %s", path, strerror(errno));
    else
        index_lines(names);
}

const char *jit_names_find(const struct jit_names *names, uint64_t address)
{
    uint32_t latest = 0;
    for (const struct indexed_range *range = range_index_find(&names->code, address); range;
         range = range_index_next(&names->code, range, address))
        latest = range->value > latest ? range->value : latest;
    return latest ? names->text.data + latest : NULL;
}
