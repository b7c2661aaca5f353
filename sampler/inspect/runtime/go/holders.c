/* From claims to holders. A claim counts only if the lock's own state agrees with it. */
#include "sampler/inspect/runtime/go/process.h"

#include "format/wait_rules.h"
#include "sampler/inspect/runtime/go/sync_layout.h"

enum { HOLDER_LIMIT = 1000, HOLDER_TOTAL_LIMIT = 100000 };

/* A lock or WaitGroup. The lists are of places among the goroutines. */
struct shared_object {
    struct id_array claimants[CLAIM_NONE];
    struct id_array waiting_writers; /* who have an RWMutex's Mutex: at most one */
    size_t waiters;
    bool is_stuck;
};

struct shared_objects {
    struct interner addresses;
    ARRAY(struct shared_object) all;
};

static struct shared_object *object_at(struct shared_objects *objects, uint64_t address)
{
    uint32_t id = intern(&objects->addresses, &address, sizeof address, NULL);
    ARRAY_EXTEND_TO(&objects->all, (size_t)id + 1);
    return &objects->all.items[id];
}

static void shared_objects_deinit(struct shared_objects *objects)
{
    ARRAY_FOR_EACH(object, &objects->all) {
        for (size_t i = 0; i < CLAIM_NONE; i++)
            ARRAY_DEINIT(&object->claimants[i]);
        ARRAY_DEINIT(&object->waiting_writers);
    }
    ARRAY_DEINIT(&objects->all);
    interner_deinit(&objects->addresses);
}

static int32_t read_count(struct go_process *go, uint64_t address)
{
    return (int32_t)go_read_number(&go->memory, address, sizeof(int32_t));
}

/* Cond.Wait has released its lock, though the caller's defer is still pending. */
static bool is_lent_to_cond(struct go_process *go, const struct goroutine *goroutine,
                            const struct go_claim *claim)
{
    static const char *const plain_lockers[] = {"*sync.Mutex", "*sync.RWMutex", "*sync.rlocker"};
    if (!goroutine->trace->in_cond_wait || claim->kind == CLAIM_DONE)
        return false;
    if (!goroutine->objects.count)
        return true;
    uint64_t object = goroutine->objects.items[0];
    if (goroutine->wait != GO_WAIT_COND)
        return claim->address == object;
    uint64_t table = go_read_word(&go->memory, object + COND_LOCKER);
    CLEANUP(buffer_deinit) struct buffer type = {0};
    go_type_name(&go->code, &go->memory, go_read_word(&go->memory, table + INTERFACE_TYPE), &type);
    return !GO_NAME_IS_AMONG(buffer_string(&type), plain_lockers) ||
           claim->address == go_read_word(&go->memory, object + COND_LOCKER + GO_WORD);
}

/* How many can hold it in this way just now. */
static size_t capacity_for(struct go_process *go, const struct shared_object *object,
                           uint64_t address, enum go_claim_kind kind)
{
    int32_t count = 0;
    if (kind == CLAIM_DONE)
        count = read_count(go, address + GROUP_COUNTER);
    else if (kind != CLAIM_READ)
        count = !object->waiting_writers.count &&
                read_count(go, address + MUTEX_STATE) & MUTEX_IS_LOCKED;
    else if ((count = read_count(go, address + RWMUTEX_READER_COUNT)) < 0)
        count = read_count(go, address + RWMUTEX_READERS_AWAITED);
    return count > 0 ? (size_t)count : 0;
}

/* A dump goes on for as long as a wait may yet get stuck, so most of a glance is not enough. */
static bool has_lasted(const struct go_process *go, const struct goroutine *goroutine)
{
    int64_t lasted = go->last_look - goroutine->lock_since;
    return go->host->target->is_one_instant ||
           (lasted >= STUCK_AFTER / 3 && wait_is_stuck(lasted, go->last_look - go->first_look));
}

static void collect(struct go_process *go, struct shared_objects *objects)
{
    for (pid_t i = 0; (size_t)i < go->goroutines.count; i++) {
        struct goroutine *goroutine = &go->goroutines.items[i];
        goroutine->holders.count = 0;
        goroutine->holds_lock = goroutine->never_wakes = false;
        goroutine->is_stuck = go_wait_is_lock(goroutine->wait) && has_lasted(go, goroutine);
        ARRAY_FOR_EACH(claim, &goroutine->claims) {
            if (is_lent_to_cond(go, goroutine, claim))
                continue;
            struct id_array *claimants =
                &object_at(objects, claim->address)->claimants[claim->kind];
            if (!claimants->count || claimants->items[claimants->count - 1] != i)
                ARRAY_PUSH(claimants, i);
        }
        if (!goroutine->objects.count || !goroutine->is_confirmed ||
            (!go_wait_is_lock(goroutine->wait) && goroutine->wait != GO_WAIT_GROUP))
            continue;
        struct shared_object *object = object_at(objects, goroutine->objects.items[0]);
        object->waiters++;
        if (goroutine->wait == GO_WAIT_READERS)
            ARRAY_PUSH(&object->waiting_writers, i);
        object->is_stuck |= goroutine->is_stuck;
    }
}

/* With more claimants than it can have holders, some claim is false, and so none is believed. */
static void check_claims(struct go_process *go, struct shared_object *object, uint64_t address)
{
    for (enum go_claim_kind kind = 0; kind < CLAIM_NONE; kind++) {
        struct id_array *claimants = &object->claimants[kind];
        if (claimants->count && claimants->count > capacity_for(go, object, address, kind))
            claimants->count = 0;
        for (size_t i = 0; i < claimants->count && kind != CLAIM_DONE; i++)
            go->goroutines.items[claimants->items[i]].holds_lock = true;
    }
}

static const struct id_array *holders_for(const struct shared_object *object, enum go_wait wait)
{
    switch (wait) {
    case GO_WAIT_GROUP:
        return &object->claimants[CLAIM_DONE];
    case GO_WAIT_READERS:
        return &object->claimants[CLAIM_READ];
    case GO_WAIT_WRITERS:
    case GO_WAIT_TO_READ:
        return object->waiting_writers.count ? &object->waiting_writers
                                             : &object->claimants[CLAIM_WRITE];
    default:
        return &object->claimants[CLAIM_MUTEX];
    }
}

void go_find_holders(struct go_process *go)
{
    CLEANUP(shared_objects_deinit) struct shared_objects objects = {0};
    collect(go, &objects);
    for (size_t i = 0; i < objects.all.count; i++)
        check_claims(go, &objects.all.items[i],
                     go_word_in(objects.addresses.entries.items[i].bytes));
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        if (!goroutine->objects.count || !goroutine->is_confirmed ||
            (!go_wait_is_lock(goroutine->wait) && goroutine->wait != GO_WAIT_GROUP))
            continue;
        const struct shared_object *object = object_at(&objects, goroutine->objects.items[0]);
        goroutine->is_stuck = object->is_stuck;
        const struct id_array *holders = holders_for(object, goroutine->wait);
        for (size_t i = 0;
             i < holders->count && i < HOLDER_LIMIT && i <= HOLDER_TOTAL_LIMIT / object->waiters;
             i++)
            ARRAY_PUSH(&goroutine->holders, holders->items[i]);
    }
}
