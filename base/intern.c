#include "base/intern.h"

#include "base/hash.h"

struct intern_slot {
    uint32_t hash;
    uint32_t id_plus_one; /* 0 in an empty slot */
};

void interner_deinit(struct interner *interner)
{
    ARRAY_DEINIT(&interner->entries);
    free(interner->slots);
    arena_deinit(&interner->storage);
    *interner = (struct interner){0};
}

static struct intern_slot *find_slot(const struct interner *interner, const void *bytes,
                                     size_t size, uint32_t hash)
{
    size_t mask = interner->slot_count - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        struct intern_slot *slot = &interner->slots[at];
        if (!slot->id_plus_one)
            return slot;
        if (slot->hash != hash)
            continue;
        const struct interned *entry = &interner->entries.items[slot->id_plus_one - 1];
        if (entry->size == size && (!size || memcmp(entry->bytes, bytes, size) == 0))
            return slot;
    }
}

static void grow(struct interner *interner)
{
    size_t count = interner->slot_count ? interner->slot_count * 2 : 64;
    struct intern_slot *slots = mem_zalloc(count, sizeof *slots);
    for (size_t old = 0; old < interner->slot_count; old++) {
        if (!interner->slots[old].id_plus_one)
            continue;
        size_t at = interner->slots[old].hash & (count - 1);
        while (slots[at].id_plus_one)
            at = (at + 1) & (count - 1);
        slots[at] = interner->slots[old];
    }
    free(interner->slots);
    interner->slots = slots;
    interner->slot_count = count;
}

uint32_t intern(struct interner *interner, const void *bytes, size_t size, bool *added)
{
    if (interner->entries.count * 2 >= interner->slot_count)
        grow(interner);
    uint32_t hash = (uint32_t)hash_bytes(bytes, size);
    struct intern_slot *slot = find_slot(interner, bytes, size, hash);
    if (added)
        *added = !slot->id_plus_one;
    if (!slot->id_plus_one) {
        if (interner->entries.count >= INTERN_NONE - 1)
            mem_exhausted();
        ARRAY_PUSH(&interner->entries,
                   (struct interned){arena_copy(&interner->storage, bytes, size), size});
        *slot = (struct intern_slot){hash, (uint32_t)interner->entries.count};
    }
    return slot->id_plus_one - 1;
}

uint32_t intern_find(const struct interner *interner, const void *bytes, size_t size)
{
    if (!interner->slot_count)
        return INTERN_NONE;
    return find_slot(interner, bytes, size, (uint32_t)hash_bytes(bytes, size))->id_plus_one - 1;
}

const char *intern_string(struct interner *interner, const char *text)
{
    if (!text)
        return NULL;
    uint32_t id = intern(interner, text, strlen(text), NULL);
    return interner->entries.items[id].bytes;
}
