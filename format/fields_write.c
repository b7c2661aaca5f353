#include "format/escape.h"
#include "format/fields.h"
#include "format/seconds.h"
#include "format/stack_text.h"

#include <inttypes.h>

#define VALUE(type) (*(type const *)place)

static bool is_default(enum field_type type, const void *place)
{
    switch (type) {
    case FIELD_BOOL:
        return !VALUE(bool);
    case FIELD_INT32:
    case FIELD_UINT32:
    case FIELD_WORD:
        return !VALUE(uint32_t);
    case FIELD_COUNT:
        return VALUE(uint32_t) == 1;
    case FIELD_INT64:
    case FIELD_UINT64:
    case FIELD_HEX:
    case FIELD_SECONDS:
    case FIELD_SAMPLE_TIME:
        return !VALUE(uint64_t);
    case FIELD_STRING:
        return !VALUE(const char *);
    case FIELD_BYTES:
        return !VALUE(struct bytes).size;
    case FIELD_IDS:
        return !VALUE(struct id_list).count;
    case FIELD_STACK:
        return !VALUE(struct call_stack).frame_count && VALUE(struct call_stack).end == STACK_WHOLE;
    case FIELD_NAME:
        break;
    }
    return false;
}

static void write_bytes(struct bytes bytes, struct buffer *out)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.size; i++)
        buffer_append(out, (char[]){digits[bytes.data[i] >> 4], digits[bytes.data[i] & 15]}, 2);
}

static void write_ids(struct id_list list, struct buffer *out)
{
    for (size_t i = 0; i < list.count; i++) {
        if (i)
            buffer_append_char(out, ',');
        buffer_append_decimal(out, list.ids[i]);
    }
}

static void write_unsigned(uint64_t value, struct buffer *out)
{
    if (value > INT64_MAX)
        buffer_printf(out, "%" PRIu64, value);
    else
        buffer_append_decimal(out, (int64_t)value);
}

static void write_value(const struct field *field, const void *place, struct buffer *out)
{
    switch (field->type) {
    case FIELD_BOOL:
        buffer_append_char(out, '1');
        break;
    case FIELD_INT32:
        buffer_append_decimal(out, VALUE(int32_t));
        break;
    case FIELD_UINT32:
    case FIELD_COUNT:
        write_unsigned(VALUE(uint32_t), out);
        break;
    case FIELD_INT64:
        buffer_append_decimal(out, VALUE(int64_t));
        break;
    case FIELD_UINT64:
        write_unsigned(VALUE(uint64_t), out);
        break;
    case FIELD_HEX:
        buffer_append_hex(out, VALUE(uint64_t));
        break;
    case FIELD_SECONDS:
        seconds_write(VALUE(int64_t), out);
        break;
    case FIELD_SAMPLE_TIME:
        seconds_write_microseconds(VALUE(int64_t), out);
        break;
    case FIELD_STRING:
    case FIELD_NAME:
        escape_append(out, VALUE(const char *) ? VALUE(const char *) : "");
        break;
    case FIELD_BYTES:
        write_bytes(VALUE(struct bytes), out);
        break;
    case FIELD_WORD:
        buffer_append_string(out, field->words[VALUE(uint32_t)]);
        break;
    case FIELD_IDS:
        write_ids(VALUE(struct id_list), out);
        break;
    case FIELD_STACK:
        stack_write_shape(place, out);
        stack_write_addresses(place, ',', out);
        break;
    }
}

void fields_write(const struct record *record, struct buffer *out)
{
    const struct schema *schema = schema_of(record->kind);
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const void *place = (const char *)record + field->offset;
        if (is_default(field->type, place))
            continue;
        buffer_append_char(out, ' ');
        buffer_append_string(out, field->key);
        buffer_append_char(out, '=');
        write_value(field, place, out);
    }
}
