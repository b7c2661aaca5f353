#include "sampler/inspect/runtime/jvm/layout.h"

#include "base/intern.h"

#include <stddef.h>

enum { ENTRY_LIMIT = 8192, NAME_SIZE = 96 };

#define NEEDED_ROW(member, ...) {offsetof(struct jvm_layout, member), true, {__VA_ARGS__}},
#define OPTIONAL_ROW(member, ...) {offsetof(struct jvm_layout, member), false, {__VA_ARGS__}},

static const struct layout_row {
    size_t place;
    bool needed;
    const char *names[3];
} rows[] = {JVM_LAYOUT(NEEDED_ROW, OPTIONAL_ROW)};

/* All that the tables say. */
struct exported_values {
    struct interner names;
    ARRAY(uint64_t) values;
};

static uint64_t word_at(struct jvm_memory *memory, uint64_t address)
{
    return jvm_memory_number(memory, address, sizeof(uint64_t));
}

static void read_table(struct jvm_memory *memory, const struct jvm_table_symbols *symbols,
                       size_t value_size, struct exported_values *exported)
{
    uint64_t entry = word_at(memory, symbols->entries), stride = word_at(memory, symbols->stride);
    for (unsigned i = 0; i < ENTRY_LIMIT; i++, entry += stride) {
        char name[2 * NAME_SIZE + 2], *end = name;
        if (symbols->type_name) {
            uint64_t text = word_at(memory, entry + word_at(memory, symbols->type_name));
            end += strlen(jvm_memory_string(memory, text, name, NAME_SIZE));
            end = stpcpy(end, "::");
        }
        uint64_t text = word_at(memory, entry + word_at(memory, symbols->name));
        if (!*jvm_memory_string(memory, text, end, NAME_SIZE))
            return;
        bool is_static = symbols->is_static &&
                         jvm_memory_number(memory, entry + word_at(memory, symbols->is_static), 4);
        uint64_t place = entry + word_at(memory, is_static ? symbols->address : symbols->value);
        bool added;
        intern(&exported->names, name, strlen(name), &added);
        if (added)
            ARRAY_PUSH(&exported->values, jvm_memory_number(memory, place, value_size));
    }
}

static uint64_t value_of(const struct exported_values *exported, const struct layout_row *row)
{
    for (size_t i = 0; i < COUNT_OF(row->names) && row->names[i]; i++) {
        uint32_t id = intern_find(&exported->names, row->names[i], strlen(row->names[i]));
        if (id < exported->values.count)
            return exported->values.items[id];
    }
    return JVM_ABSENT;
}

const char *jvm_layout_read(struct jvm_memory *memory, const struct jvm_tables *tables,
                            struct jvm_layout *layout)
{
    struct exported_values exported = {0};
    read_table(memory, &tables->fields, sizeof(uint64_t), &exported);
    read_table(memory, &tables->types, sizeof(uint64_t), &exported);
    read_table(memory, &tables->constants, sizeof(uint32_t), &exported);
    read_table(memory, &tables->long_constants, sizeof(uint64_t), &exported);
    const char *missing = NULL;
    for (const struct layout_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        uint64_t value = value_of(&exported, row);
        memcpy((char *)layout + row->place, &value, sizeof value);
        if (row->needed && !jvm_has(value) && !missing)
            missing = row->names[0];
    }
    interner_deinit(&exported.names);
    ARRAY_DEINIT(&exported.values);
    return missing;
}
