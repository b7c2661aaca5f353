#include "format/maps.h"

#include "base/number.h"
#include "base/text.h"

#include <inttypes.h>

static const char deleted_suffix[] = " (deleted)";
static const char escaped_newline[] = "\\012";

static bool skip_blanks(const char **cursor)
{
    size_t count = strspn(*cursor, " \t");
    *cursor += count;
    return count > 0;
}

static bool scan_hex_pair(const char **cursor, char separator, uint64_t *first, uint64_t *second)
{
    return scan_hex(cursor, first) && *(*cursor)++ == separator && scan_hex(cursor, second);
}

static bool scan_flag(const char **cursor, char set, char unset, bool *flag)
{
    *flag = **cursor == set;
    if (!*flag && **cursor != unset)
        return false;
    ++*cursor;
    return true;
}

static bool scan_permissions(const char **cursor, struct mapping *mapping)
{
    return scan_flag(cursor, 'r', '-', &mapping->readable) &&
           scan_flag(cursor, 'w', '-', &mapping->writable) &&
           scan_flag(cursor, 'x', '-', &mapping->executable) &&
           scan_flag(cursor, 's', 'p', &mapping->shared);
}

/* Returns what is wrong, or NULL. */
static const char *scan_columns(const char **cursor, struct mapping *mapping)
{
    uint64_t major, minor;
    if (!scan_hex_pair(cursor, '-', &mapping->start, &mapping->end))
        return "expected an address range, such as 400000-401000";
    if (mapping->end <= mapping->start)
        return "the address range ends before it starts";
    if (!skip_blanks(cursor) || !scan_permissions(cursor, mapping))
        return "expected permissions, such as r-xp";
    if (!skip_blanks(cursor) || !scan_hex(cursor, &mapping->offset))
        return "expected a file offset in hex";
    if (!skip_blanks(cursor) || !scan_hex_pair(cursor, ':', &major, &minor) ||
        (major | minor) > UINT32_MAX)
        return "expected a device, such as 08:01";
    if (!skip_blanks(cursor) || !scan_unsigned(cursor, &mapping->inode) ||
        (!skip_blanks(cursor) && **cursor))
        return "expected an inode number";
    mapping->device_major = (uint32_t)major;
    mapping->device_minor = (uint32_t)minor;
    return NULL;
}

static void restore_newlines(char *path)
{
    char *out = strchrnul(path, '\\');
    for (const char *at = out; *at; out++) {
        bool is_newline = text_starts_with(at, escaped_newline);
        *out = (char)(is_newline ? '\n' : *at);
        at += is_newline ? strlen(escaped_newline) : 1;
    }
    *out = '\0';
}

bool mapping_parse(char *line, struct mapping *mapping, const char **cause)
{
    const char *cursor = line;
    *mapping = (struct mapping){.path = ""};
    const char *problem = scan_columns(&cursor, mapping);
    if (problem) {
        *cause = problem;
        return false;
    }
    char *path = line + (cursor - line);
    mapping->deleted = text_ends_with(path, deleted_suffix);
    if (mapping->deleted)
        path[strlen(path) - strlen(deleted_suffix)] = '\0';
    restore_newlines(path);
    mapping->path = path;
    return true;
}

void mapping_format(const struct mapping *mapping, struct buffer *out)
{
    buffer_printf(out, "%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " %02x:%02x %" PRIu64,
                  mapping->start, mapping->end, mapping->readable ? 'r' : '-',
                  mapping->writable ? 'w' : '-', mapping->executable ? 'x' : '-',
                  mapping->shared ? 's' : 'p', mapping->offset, mapping->device_major,
                  mapping->device_minor, mapping->inode);
    if (!mapping->path || !*mapping->path)
        return;
    buffer_append_char(out, ' ');
    for (const char *at = mapping->path; *at; at++) {
        if (*at == '\n')
            buffer_append_string(out, escaped_newline);
        else
            buffer_append_char(out, *at);
    }
    if (mapping->deleted)
        buffer_append_string(out, deleted_suffix);
}

bool mapping_parse_next(char **cursor, struct mapping *mapping)
{
    const char *cause;
    for (char *line; (line = strsep(cursor, "\n"));) {
        if (mapping_parse(line, mapping, &cause))
            return true;
    }
    return false;
}
