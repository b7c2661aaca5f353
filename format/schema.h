/* How a record becomes a "#: kind key=value ..." line and back: one table for each kind drives both
 * the writer and the reader. A field that is zero, NULL or false is not written. */
#pragma once

#include "format/record.h"

enum field_type {
    FIELD_BOOL,
    FIELD_INT32, /* also pid_t */
    FIELD_UINT32,
    FIELD_INT64,
    FIELD_UINT64,
    FIELD_HEX,         /* uint64_t */
    FIELD_SECONDS,     /* int64_t nanoseconds: a time or a duration */
    FIELD_STRING,      /* const char * */
    FIELD_BYTES,       /* struct bytes, in hex */
    FIELD_WORD,        /* an enum, by its word; an unknown word reads as 0 */
    FIELD_IDS,         /* struct id_list, with commas between */
    FIELD_STACK,       /* struct call_stack */
    FIELD_COUNT,       /* uint32_t that is 1, not 0, when it is not written */
    FIELD_NAME,        /* const char * that is never NULL: a line without it is refused */
    FIELD_SAMPLE_TIME, /* as FIELD_SECONDS, but cut to microseconds like a sample's time */
};

struct field {
    const char *key;
    enum field_type type;
    size_t offset;            /* in struct record */
    const char *const *words; /* for FIELD_WORD: by value, and NULL after the last */
};

/* FIELD("t", SECONDS, round.time) */
#define FIELD(key, type, member)                                 \
    {                                                            \
        key, FIELD_##type, offsetof(struct record, member), NULL \
    }
#define WORD_FIELD(key, member, words)                          \
    {                                                           \
        key, FIELD_WORD, offsetof(struct record, member), words \
    }

struct schema {
    const char *name;
    const struct field *fields;
    size_t field_count;
};

/* Defines the table of a kind: SCHEMA(round, "round", FIELD(...), FIELD(...)); */
#define SCHEMA(member, name, ...)                                 \
    static const struct field member##_fields[] = {__VA_ARGS__};  \
    const struct schema member##_schema = {name, member##_fields, \
                                           sizeof member##_fields / sizeof member##_fields[0]}

#define DECLARE_SCHEMA(KIND, member) extern const struct schema member##_schema;
RECORD_KINDS(DECLARE_SCHEMA)

const struct schema *schema_of(enum record_kind kind);
