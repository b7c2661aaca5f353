#include "report/model/bucket_table.h"

#include "base/hash.h"

void bucket_table_deinit(struct bucket_table *table)
{
    free(table->slots);
    *table = (struct bucket_table){0};
}

static struct bucket_slot *probe(const struct bucket_table *table, const struct bucket_key *key)
{
    size_t mask = table->capacity - 1;
    for (size_t at = hash_bytes(key, sizeof *key) & mask;; at = (at + 1) & mask) {
        struct bucket_slot *slot = &table->slots[at];
        if (!slot->key.state || memcmp(&slot->key, key, sizeof *key) == 0)
            return slot;
    }
}

static void grow(struct bucket_table *table)
{
    struct bucket_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 256;
    table->slots = mem_zalloc(table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i].key.state)
            *probe(table, &old.slots[i].key) = old.slots[i];
    }
    free(old.slots);
}

struct bucket_slot *bucket_table_find(struct bucket_table *table, const struct bucket_key *key,
                                      bool *added)
{
    if (table->count * 3 >= table->capacity * 2)
        grow(table);
    struct bucket_slot *slot = probe(table, key);
    *added = !slot->key.state;
    if (*added) {
        slot->key = *key;
        table->count++;
    }
    return slot;
}
