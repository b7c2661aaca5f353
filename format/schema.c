#include "format/schema.h"

#define SCHEMA_ADDRESS(KIND, member) [RECORD_##KIND] = &member##_schema,

const struct schema *schema_of(enum record_kind kind)
{
    static const struct schema *const schemas[] = {RECORD_KINDS(SCHEMA_ADDRESS)};
    return schemas[kind];
}
