/* The header of a line program, with its tables of directories and files. */
#include "base/buffer.h"
#include "resolve/dwarf/internal.h"

struct header_reader {
    struct cursor bytes;
    uint8_t offset_size;
    struct cursor strings, line_strings;
};

static void read_field(struct header_reader *reader, uint64_t form, uint64_t *number,
                       const char **text)
{
    struct cursor *bytes = &reader->bytes;
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(bytes);
        break;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        *text = cursor_string_at(form == DW_FORM_strp ? reader->strings : reader->line_strings,
                                 cursor_unsigned(bytes, reader->offset_size));
        break;
    case DW_FORM_udata:
        *number = cursor_uleb(bytes);
        break;
    case DW_FORM_data1:
    case DW_FORM_data2:
        *number = cursor_unsigned(bytes, form == DW_FORM_data1 ? 1 : 2);
        break;
    case DW_FORM_data4:
    case DW_FORM_data8:
        *number = cursor_unsigned(bytes, form == DW_FORM_data4 ? 4 : 8);
        break;
    case DW_FORM_data16:
    case DW_FORM_block:
        cursor_take(bytes, form == DW_FORM_data16 ? 16 : cursor_uleb(bytes));
        break;
    default:
        cursor_fail(bytes);
    }
}

/* From version 5, each of the two tables starts by describing its own fields. */
static void read_described_table(struct header_reader *reader, struct line_table *table,
                                 bool of_files)
{
    unsigned field_count = cursor_byte(&reader->bytes);
    struct cursor description = reader->bytes;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb(&reader->bytes);
    for (uint64_t left = cursor_uleb(&reader->bytes); left && field_count && !reader->bytes.failed;
         left--) {
        struct line_file entry = {.name = ""};
        struct cursor fields = description;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t meaning = cursor_uleb(&fields), number = 0;
            const char *text = "";
            read_field(reader, cursor_uleb(&fields), &number, &text);
            if (meaning == DW_LNCT_path)
                entry.name = text;
            else if (meaning == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (of_files)
            ARRAY_PUSH(&table->files, entry);
        else
            ARRAY_PUSH(&table->directories, entry.name);
    }
}

/* Before version 5, both tables count from 1. */
static void read_old_tables(struct cursor *bytes, struct line_table *table)
{
    ARRAY_PUSH(&table->directories, "");
    for (const char *name; *(name = cursor_string(bytes));)
        ARRAY_PUSH(&table->directories, name);
    ARRAY_PUSH(&table->files, (struct line_file){.name = ""});
    for (const char *name; *(name = cursor_string(bytes));) {
        ARRAY_PUSH(&table->files,
                   (struct line_file){.name = name, .directory = cursor_uleb(bytes)});
        cursor_uleb(bytes); /* time */
        cursor_uleb(bytes); /* size */
    }
}

void line_table_read_header(struct unit *unit)
{
    struct line_table *table = &unit->lines;
    struct image *image = unit->file->image;
    uint64_t offset;
    if (table->header_read)
        return;
    table->header_read = true;
    if (!die_offset_attribute(&unit->die, DW_AT_stmt_list, unit->file->info, &offset))
        return;
    struct header_reader reader = {.strings = image_section_bytes(image, ".debug_str"),
                                   .line_strings = image_section_bytes(image, ".debug_line_str")};
    struct cursor section = cursor_from(image_section_bytes(image, ".debug_line"), offset);
    struct cursor contents = read_unit_contents(&section, &reader.offset_size);
    table->version = (unsigned)cursor_unsigned(&contents, 2);
    cursor_take(&contents, table->version >= 5 ? 2 : 0); /* sizes of an address and a segment */
    reader.bytes = cursor_take(&contents, cursor_unsigned(&contents, reader.offset_size));
    table->instruction_size = cursor_byte(&reader.bytes);
    cursor_take(&reader.bytes, table->version >= 4 ? 2 : 1); /* operations, default is_stmt */
    table->line_base = (int8_t)cursor_byte(&reader.bytes);
    table->line_range = cursor_byte(&reader.bytes);
    table->opcode_base = cursor_byte(&reader.bytes);
    table->argument_counts = cursor_take(&reader.bytes, table->opcode_base - UINT64_C(1));
    if (table->version >= 5) {
        read_described_table(&reader, table, false);
        read_described_table(&reader, table, true);
    } else {
        read_old_tables(&reader.bytes, table);
    }
    if (reader.bytes.failed || table->version < 2 || table->version > 5 || !table->line_range) {
        debug_info_damaged(unit->owner, "a line table");
        table->files.count = 0;
    } else {
        table->program = contents;
    }
}

void line_table_deinit(struct line_table *table)
{
    ARRAY_DEINIT(&table->directories);
    ARRAY_DEINIT(&table->files);
    ARRAY_DEINIT(&table->rows);
    ARRAY_DEINIT(&table->marks);
    ARRAY_DEINIT(&table->sequence_starts);
    range_index_deinit(&table->sequences);
}

static void join_path(struct buffer *path, const char *part)
{
    if (!part || !part[0])
        return;
    if (part[0] == '/')
        path->length = 0;
    else if (path->length)
        buffer_append_char(path, '/');
    buffer_append_string(path, part);
}

/* Drops "." and doubled slashes. ".." stays in an absolute path, where it may follow a link. */
static void tidy_path(struct buffer *path)
{
    CLEANUP_FREE char *original = buffer_take(path);
    bool absolute = original[0] == '/';
    size_t removable = 0;
    for (char *rest = original, *part; (part = strsep(&rest, "/"));) {
        if (!part[0] || strcmp(part, ".") == 0)
            continue;
        bool is_parent = strcmp(part, "..") == 0;
        if (is_parent && removable && !absolute) {
            const char *slash = memrchr(path->data, '/', path->length);
            path->length = slash ? (size_t)(slash - path->data) : 0;
            removable--;
            continue;
        }
        removable += !is_parent;
        if (absolute || path->length)
            buffer_append_char(path, '/');
        buffer_append_string(path, part);
    }
}

const char *unit_file_path(struct unit *unit, uint64_t index)
{
    struct line_table *table = &unit->lines;
    line_table_read_header(unit);
    struct line_file *file = index < table->files.count ? &table->files.items[index] : NULL;
    if (!file || file->path || !file->name[0])
        return file ? file->path : NULL;
    bool verbatim = unit->owner->host.verbatim_paths;
    CLEANUP(buffer_deinit) struct buffer path = {0};
    /* Directory 0 is the unit's own. addr2line puts both, even when they are relative. */
    if (verbatim || file->directory || table->version < 5)
        join_path(&path, unit->directory);
    if (file->directory < table->directories.count)
        join_path(&path, table->directories.items[file->directory]);
    join_path(&path, file->name);
    if (!verbatim)
        tidy_path(&path);
    return file->path = intern_string(&unit->owner->paths, buffer_string(&path));
}
