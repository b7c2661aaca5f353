#include "base/number.h"
#include "format/escape.h"
#include "format/fields.h"
#include "format/reader.h"
#include "format/stack_text.h"

#define VALUE(type) (*(type *)place) /* NOLINT(bugprone-macro-parentheses): a type name */

static bool parse_32_bits(const char *text, int64_t minimum, int64_t maximum, void *place)
{
    int64_t number = 0;
    bool valid = parse_integer(text, minimum, maximum, &number);
    VALUE(uint32_t) = (uint32_t)number;
    return valid;
}

static bool parse_signed_seconds(const char *text, int64_t *value)
{
    bool negative = *text == '-';
    if (!parse_seconds(text + negative, value))
        return false;
    *value = negative ? -*value : *value;
    return true;
}

static bool parse_bytes(char *text, struct bytes *bytes)
{
    size_t size = 0;
    for (const char *at = text; *at; at += 2) {
        int high = hex_digit_value(at[0]), low = hex_digit_value(at[1]);
        if (high < 0 || low < 0)
            return false;
        text[size++] = (char)(high << 4 | low);
    }
    *bytes = (struct bytes){(const uint8_t *)text, size};
    return true;
}

static uint32_t find_word(const char *text, const char *const *words)
{
    for (uint32_t i = 0; words[i]; i++) {
        if (strcmp(text, words[i]) == 0)
            return i;
    }
    return 0;
}

static bool parse_ids(const char *text, struct arena *arena, struct id_list *list)
{
    pid_t *ids = arena_alloc(arena, (strlen(text) / 2 + 1) * sizeof *ids);
    *list = (struct id_list){ids, 0};
    while (*text) {
        int64_t id;
        if ((list->count && *text++ != ',') || !scan_signed(&text, &id) || id != (pid_t)id)
            return false;
        ids[list->count++] = (pid_t)id;
    }
    return true;
}

static struct error *parse_stack(const char *text, struct arena *arena, struct call_stack *stack)
{
    CLEANUP_ARRAY struct frame_array frames = {0};
    TRY(stack_parse(text, ',', &frames, stack));
    if (frames.count)
        stack->frames = arena_copy(arena, frames.items, frames.count * sizeof *frames.items);
    return NULL;
}

static struct error *expect(bool valid, const char *expected)
{
    return valid ? NULL : error_create("expected %s", expected);
}

static struct error *parse_value(const struct field *field, char *text, struct arena *arena,
                                 void *place)
{
    const char *cursor = text;
    switch (field->type) {
    case FIELD_BOOL:
        VALUE(bool) = *text == '1';
        return expect((*text == '0' || *text == '1') && !text[1], "0 or 1");
    case FIELD_INT32:
        return expect(parse_32_bits(text, INT32_MIN, INT32_MAX, place), "a 32-bit number");
    case FIELD_UINT32:
        return expect(parse_32_bits(text, 0, UINT32_MAX, place), "an unsigned 32-bit number");
    case FIELD_COUNT:
        if (parse_32_bits(text, 0, SAMPLE_COUNT_LIMIT, place))
            return NULL;
        return error_create("expected a count up to the limit of %d", SAMPLE_COUNT_LIMIT);
    case FIELD_INT64:
        return expect(parse_integer(text, INT64_MIN, INT64_MAX, place), "a 64-bit number");
    case FIELD_UINT64:
        return expect(scan_unsigned(&cursor, place) && !*cursor, "an unsigned 64-bit number");
    case FIELD_HEX:
        return expect(parse_hex(text, place), "a 64-bit number in hex");
    case FIELD_SECONDS:
    case FIELD_SAMPLE_TIME:
        return expect(parse_signed_seconds(text, place), "seconds");
    case FIELD_STRING:
    case FIELD_NAME:
        VALUE(const char *) = text;
        return expect(escape_undo(text), "two hex digits, other than 00, after each %");
    case FIELD_BYTES:
        return expect(parse_bytes(text, place), "pairs of hex digits");
    case FIELD_WORD:
        VALUE(uint32_t) = find_word(text, field->words);
        return NULL;
    case FIELD_IDS:
        return expect(parse_ids(text, arena, place), "ids with commas between");
    case FIELD_STACK:
        return parse_stack(text, arena, place);
    }
    return NULL;
}

/* Fields mostly come in order, so the search goes on from the last one found. */
static const struct field *find_field(const struct schema *schema, const char *key, size_t *next)
{
    for (size_t tried = 0, i = *next; tried < schema->field_count; tried++, i++) {
        if (i >= schema->field_count)
            i = 0;
        if (*key == *schema->fields[i].key && strcmp(key, schema->fields[i].key) == 0) {
            *next = i + 1;
            return &schema->fields[i];
        }
    }
    return NULL;
}

static void set_defaults(const struct schema *schema, struct record *record)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        void *place = (char *)record + schema->fields[i].offset;
        if (schema->fields[i].type == FIELD_COUNT)
            VALUE(uint32_t) = 1;
    }
}

static struct error *check_names(const struct schema *schema, struct record *record)
{
    for (size_t i = 0; i < schema->field_count; i++) {
        void *place = (char *)record + schema->fields[i].offset;
        if (schema->fields[i].type == FIELD_NAME && !VALUE(const char *))
            return error_create("the %s record has no %s", schema->name, schema->fields[i].key);
    }
    return NULL;
}

struct error *fields_parse(enum record_kind kind, char *text, struct arena *arena,
                           struct record *record)
{
    const struct schema *schema = schema_of(kind);
    memset(record, 0, sizeof *record);
    record->kind = kind;
    set_defaults(schema, record);
    size_t next = 0;
    while (*text) {
        char *key = text, *value = key;
        while (*value && *value != '=' && *value != ' ')
            value++;
        text = strchrnul(value, ' ');
        if (*text)
            *text++ = '\0';
        if (!*key)
            continue;
        if (!*value)
            return error_create("\"%.60s\" in the %s record is not key=value", key, schema->name);
        *value++ = '\0';
        const struct field *field = find_field(schema, key, &next);
        struct error *error =
            field ? parse_value(field, value, arena, (char *)record + field->offset) : NULL;
        if (error)
            return error_context(error, "bad %s in the %s record", key, schema->name);
    }
    return check_names(schema, record);
}
