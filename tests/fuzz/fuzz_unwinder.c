/* Arbitrary registers and stack bytes, over the real code of this process.
 *
 * The first byte picks the unwinder and the known registers. Words follow: the pc, the frame
 * pointer, then the stack. So that they often mean something, a word's top byte can make it an
 * address in the stack or in one of the executable mappings. */
#include "base/clock.h"
#include "sampler/target/live/process.h"
#include "sampler/target/space/code.h"
#include "sampler/target/space/listing.h"
#include "sampler/unwind/unwind.h"

#include <assert.h>

enum { MAX_FRAMES = 200, STACK_ADDRESS = 0x7000000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct world {
    struct module_cache *cache;
    struct space *space;
    struct listing code;
    struct unwinder *unwinders[3];
};

static struct error *discard(void *context, const struct record *record)
{
    (void)context;
    (void)record;
    return NULL;
}

static void world_init(struct world *world)
{
    DESTROY(target) struct target *self = NULL;
    if (live_target_open(getpid(), &self) || listing_read(self, &world->code) != LISTING_DONE)
        abort();
    world->cache =
        module_cache_create(&(struct output_settings){0}, (struct record_sink){discard, NULL});
    world->space = space_create(world->cache, getpid(), self->machine, self);
    for (enum unwinder_kind kind = 0; kind < COUNT_OF(world->unwinders); kind++)
        world->unwinders[kind] = unwinder_create(kind, MAX_FRAMES);
}

static uint64_t interpret(const struct world *world, const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    if (bytes[7] % 4 == 0)
        return word;
    if (bytes[7] % 4 == 1)
        return STACK_ADDRESS + word % 2048;
    const struct mapping *code = &world->code.mappings.items[bytes[6] % world->code.mappings.count];
    return code->start + (uint32_t)word % (code->end - code->start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct world world;
    if (!world.space)
        world_init(&world);
    size_t words = size / 8;
    if (words < 3)
        return 0;
    const struct machine_info *machine = machine_info(MACHINE_X86_64);
    DESTROY(snapshot)
    struct snapshot *snapshot = snapshot_create(getpid(), getpid(), MACHINE_X86_64);
    snapshot->time = clock_unix();
    snapshot->blocked = data[0] & 4;
    for (unsigned number = 0; number < machine->register_count && !snapshot->blocked; number++)
        registers_set(&snapshot->registers, number, interpret(&world, data + 16));
    registers_set(&snapshot->registers, machine->pc, interpret(&world, data + 8));
    registers_set(&snapshot->registers, machine->sp, STACK_ADDRESS + (data[0] >> 3));
    struct stack_copy *copy = snapshot_add_copy(snapshot, STACK_ADDRESS, (words - 3) * 8);
    for (size_t i = 0; i < copy->size; i += 8)
        memcpy(copy->bytes + i, &(uint64_t){interpret(&world, data + 24 + i)}, 8);

    struct unwind_result result;
    unwind(world.unwinders[(data[0] & 3) % 3], world.space, snapshot, false, &result);
    assert(result.stack.end < STACK_END_NOT_STOPPED && result.stack.frame_count <= MAX_FRAMES);
    /* No data may pass for a frame. Only the pc at which a thread faulted can be in no code. */
    for (size_t i = 1; i < result.stack.frame_count; i++) {
        const struct stack_frame *frame = &result.stack.frames[i];
        assert((frame->flags & FRAME_INTERRUPTED) ||
               space_find_code(world.space, frame->address - 1, false).present);
    }
    return 0;
}
