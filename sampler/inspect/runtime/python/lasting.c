#include "sampler/inspect/runtime/python/lasting.h"

#include "base/hash.h"

#include <stdatomic.h>

enum { SLOT_COUNT = 1 << 15 };

/* For all processes, since a plan outlives the reader that made it. */
static _Atomic uint64_t slots[SLOT_COUNT];

static uint64_t key_of(pid_t pid, uint64_t code)
{
    const uint64_t parts[] = {(uint64_t)pid, code};
    return hash_bytes(parts, sizeof parts);
}

bool code_has_lasted(pid_t pid, uint64_t code)
{
    uint64_t key = key_of(pid, code);
    return slots[key % SLOT_COUNT] == key;
}

void code_set_lasted(pid_t pid, uint64_t code, bool has_lasted)
{
    uint64_t key = key_of(pid, code);
    slots[key % SLOT_COUNT] = has_lasted ? key : 0;
}
