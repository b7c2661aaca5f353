#include "report/import/ctf/library.h"

#ifdef HAVE_BABELTRACE

#include <string.h>

enum { STRING_LIMIT = 4096, DESCRIPTION_LIMIT = 16384, ELEMENT_LIMIT = 32, DEPTH_LIMIT = 8 };

static bool field_is(const struct babeltrace *bt, const bt_field *field, bt_field_class_type type)
{
    return field && bt_field_class_type_is(bt->field_get_class_type(field), type);
}

static const bt_field *member(const struct babeltrace *bt, const bt_field *structure,
                              const char *name)
{
    return structure ? bt->field_structure_borrow_member_field_by_name_const(structure, name)
                     : NULL;
}

bool babeltrace_has(const struct babeltrace *bt, const bt_field *structure, const char *name)
{
    return member(bt, structure, name) != NULL;
}

static int64_t integer_value(const struct babeltrace *bt, const bt_field *field)
{
    if (field_is(bt, field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        return bt->field_integer_signed_get_value(field);
    if (field_is(bt, field, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
        return (int64_t)bt->field_integer_unsigned_get_value(field);
    return 0;
}

int64_t babeltrace_integer(const struct babeltrace *bt, const bt_field *structure, const char *name)
{
    return integer_value(bt, member(bt, structure, name));
}

/* Version 2.0 leaves an earlier event's text in a string that is empty. */
static const char *string_value(const struct babeltrace *bt, const bt_field *field)
{
    return bt->field_string_get_length(field) ? bt->field_string_get_value(field) : "";
}

const char *babeltrace_string(const struct babeltrace *bt, const bt_field *structure,
                              const char *name)
{
    const bt_field *field = member(bt, structure, name);
    return field_is(bt, field, BT_FIELD_CLASS_TYPE_STRING) ? string_value(bt, field) : "";
}

static void describe_integer(const struct babeltrace *bt, const bt_field *field, struct buffer *out)
{
    int64_t value = integer_value(bt, field);
    bool is_unsigned = field_is(bt, field, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER);
    /* LTTng gives many pointers no base. */
    bool hex =
        (is_unsigned && (uint64_t)value >> 40) ||
        bt->field_class_integer_get_preferred_display_base(bt->field_borrow_class_const(field)) ==
            BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL;
    if (hex && value) {
        buffer_append_string(out, "0x");
        buffer_append_hex(out, (uint64_t)value);
    } else {
        buffer_append_decimal(out, value);
    }
}

static void describe_string(const char *text, struct buffer *out)
{
    buffer_append_char(out, '"');
    size_t length = 0;
    for (; text[length] && length < STRING_LIMIT; length++) {
        unsigned char byte = (unsigned char)text[length];
        if (byte < ' ' || byte > '~') {
            buffer_printf(out, "\\%03o", byte);
            continue;
        }
        if (byte == '"' || byte == '\\')
            buffer_append_char(out, '\\');
        buffer_append_char(out, text[length]);
    }
    buffer_append_string(out, text[length] ? "\"..." : "\"");
}

static void describe(const struct babeltrace *bt, const bt_field *field, unsigned depth,
                     struct buffer *out);

static void describe_members(const struct babeltrace *bt, const bt_field *structure, unsigned depth,
                             struct buffer *out)
{
    const bt_field_class *class = bt->field_borrow_class_const(structure);
    uint64_t count = bt->field_class_structure_get_member_count(class);
    const char *separator = "";
    for (uint64_t i = 0; i < count && out->length < DESCRIPTION_LIMIT; i++) {
        const char *name = bt->field_class_structure_member_get_name(
            bt->field_class_structure_borrow_member_by_index_const(class, i));
        if (*name == '_' || (depth == 0 && strcmp(name, "ret") == 0))
            continue;
        buffer_append_string(out, separator);
        buffer_append(out, name, strnlen(name, STRING_LIMIT));
        buffer_append_char(out, '=');
        describe(bt, bt->field_structure_borrow_member_field_by_index_const(structure, i),
                 depth + 1, out);
        separator = ", ";
    }
}

static void describe_array(const struct babeltrace *bt, const bt_field *array, unsigned depth,
                           struct buffer *out)
{
    uint64_t length = bt->field_array_get_length(array), i = 0;
    buffer_append_char(out, '[');
    for (; i < length && i < ELEMENT_LIMIT && out->length < DESCRIPTION_LIMIT; i++) {
        buffer_append_string(out, i ? ", " : "");
        describe(bt, bt->field_array_borrow_element_field_by_index_const(array, i), depth + 1, out);
    }
    buffer_append_string(out, i < length ? ", ...]" : "]");
}

static void describe(const struct babeltrace *bt, const bt_field *field, unsigned depth,
                     struct buffer *out)
{
    if (depth > DEPTH_LIMIT) {
        buffer_append_string(out, "...");
    } else if (field_is(bt, field, BT_FIELD_CLASS_TYPE_INTEGER)) {
        describe_integer(bt, field, out);
    } else if (field_is(bt, field, BT_FIELD_CLASS_TYPE_STRING)) {
        describe_string(string_value(bt, field), out);
    } else if (field_is(bt, field, BT_FIELD_CLASS_TYPE_ARRAY)) {
        describe_array(bt, field, depth, out);
    } else if (field_is(bt, field, BT_FIELD_CLASS_TYPE_VARIANT)) {
        describe(bt, bt->field_variant_borrow_selected_option_field_const(field), depth + 1, out);
    } else if (field_is(bt, field, BT_FIELD_CLASS_TYPE_STRUCTURE)) {
        buffer_append_char(out, '{');
        describe_members(bt, field, depth, out);
        buffer_append_char(out, '}');
    } else {
        buffer_append_char(out, '?');
    }
}

void babeltrace_describe(const struct babeltrace *bt, const bt_field *structure, struct buffer *out)
{
    if (structure)
        describe_members(bt, structure, 0, out);
}

#endif
