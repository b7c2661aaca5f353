#include "format/writer.h"

#include "base/text.h"
#include "format/escape.h"
#include "format/fields.h"
#include "format/sample_text.h"

static void write_comment(const struct record *record, struct buffer *out)
{
    buffer_append_string(out, "#: ");
    buffer_append_string(out, schema_of(record->kind)->name);
    fields_write(record, out);
    if (record->kind == RECORD_TOTALS)
        buffer_append_string(out, TOTALS_ENDING);
    buffer_append_char(out, '\n');
}

/* Whether a maps line can carry the path: unambiguous, and safe on a terminal. */
static bool is_plain_path(const char *path)
{
    CLEANUP_FREE char *shown = text_printable(path);
    return strcmp(shown, path) == 0 && *path != ' ' && !text_ends_with(path, " ") &&
           !text_ends_with(path, "(deleted)") && !strstr(path, "\\012");
}

static void write_mapping(const struct record *record, struct buffer *out)
{
    struct record comment = {.kind = RECORD_MAPPING, .mapping = record->mapping};
    struct mapping line = record->mapping.mapping;
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    if (!line.path || is_plain_path(line.path)) {
        comment.mapping.mapping.path = NULL;
    } else {
        escape_append(&escaped, line.path);
        line.path = buffer_string(&escaped);
    }
    write_comment(&comment, out);
    buffer_append_string(out, "M: ");
    mapping_format(&line, out);
    buffer_append_char(out, '\n');
}

void record_write(const struct record *record, struct buffer *out)
{
    switch (record->kind) {
    case RECORD_SAMPLE:
        buffer_append_string(out, "E: ");
        sample_write(&record->sample, out);
        buffer_append_char(out, '\n');
        break;
    case RECORD_MAPPING:
        write_mapping(record, out);
        break;
    case RECORD_THREAD:
        buffer_append_string(out, "T: ");
        buffer_append_decimal(out, record->thread.tid);
        buffer_append_char(out, '\n');
        write_comment(record, out);
        break;
    default:
        write_comment(record, out);
    }
}
