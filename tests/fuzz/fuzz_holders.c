/* Arbitrary bytes as a table of call sites, as instructions of each machine, and as the frames of a
 * thread in the real code of this process.
 *
 * For the last, each word is a register or a slot of the stack. So that they often mean something,
 * a word's top byte can make it the lock's address, or one in the stack or in code. */
#include "base/clock.h"
#include "resolve/image/image.h"
#include "sampler/inspect/locks/holders/claim.h"
#include "sampler/inspect/locks/holders/overlay.h"
#include "sampler/inspect/locks/holders/retry.h"
#include "sampler/target/live/process.h"
#include "sampler/target/space/code.h"
#include "sampler/target/space/listing.h"

#include <assert.h>

enum { STACK_ADDRESS = 0x7000000, LOCK_ADDRESS = 0x6000000, FRAMES = 3, FRAME_WORDS = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct world {
    struct target *self;
    struct module_cache *cache;
    struct space *space;
    struct program *program;
    struct listing code;
    csh decoder;
};

static struct error *discard(void *context, const struct record *record)
{
    (void)context;
    (void)record;
    return NULL;
}

static void world_init(struct world *world)
{
    if (live_target_open(getpid(), &world->self) ||
        listing_read(world->self, &world->code) != LISTING_DONE ||
        !x86_64_emulator.open_decoder(&world->decoder))
        abort();
    world->cache =
        module_cache_create(&(struct output_settings){0}, (struct record_sink){discard, NULL});
    world->space = space_create(world->cache, getpid(), world->self->machine, world->self);
    world->program = program_create(world->self, world->space);
    space_begin_sample(world->space, clock_unix());
}

static void check_datum(struct datum datum)
{
    assert(datum.symbol ? !datum.known : !(datum.number & ~datum.known));
}

static struct datum load(void *overlay, struct datum address, unsigned size, bool is_compared)
{
    (void)is_compared;
    struct datum value;
    assert(size >= 1 && size <= 8);
    overlay_load(overlay, address.number, size, &value);
    return value;
}

static void store(void *overlay, const struct memory_write *write)
{
    assert(write->size >= 1 && write->size <= 8);
    check_datum(write->operand);
    overlay_store(overlay, write->address.number, write->size, write->operand);
}

static const uint8_t *code_at(void *context, uint64_t address, size_t *size)
{
    const struct cursor *code = context;
    *size = address < code->left ? code->left - address : 0;
    return *size ? code->next + address : NULL;
}

static struct datum update(void *overlay, const struct memory_write *write)
{
    check_datum(write->expected);
    struct datum old = load(overlay, write->address, write->size, false);
    store(overlay, write);
    return old;
}

static void run_instructions(const struct world *world, const struct emulator *emulator,
                             struct cursor code)
{
    enum { STEP_LIMIT = 64 };
    CLEANUP(overlay_deinit) struct overlay memory = {0};
    const struct memory_bus bus = {load, store, code.left % 2 ? update : NULL, &memory};
    const struct code_source source = {code_at, &code, world->decoder};
    struct cpu cpu = {0};
    for (unsigned i = 0; i < emulator->register_count; i++)
        cpu.general[i] = i % 2 ? datum_of(i) : (struct datum){.symbol = i};
    for (unsigned steps = 0; steps < STEP_LIMIT; steps++) {
        CLEANUP_FREE void *operation = emulator->prepare(&source, cpu.pc);
        if (!operation)
            break;
        struct switch_table table = emulator->execute(operation, &cpu, &bus).table;
        assert(!table.count || (table.entry_size >= 1 && table.entry_size <= 4));
        for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
            check_datum(cpu.general[number]);
    }
}

static uint64_t interpret(const struct world *world, const uint8_t *bytes, bool is_code)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    const struct mapping *code = &world->code.mappings.items[bytes[6] % world->code.mappings.count];
    const uint64_t meanings[] = {code->start + (uint32_t)word % (code->end - code->start), word,
                                 LOCK_ADDRESS, STACK_ADDRESS + word % 2048};
    return meanings[is_code ? 0 : bytes[7] % COUNT_OF(meanings)];
}

static void run_thread(const struct world *world, const uint8_t *data, size_t words)
{
    static const struct lock_family family = {
        WAIT_MUTEX, NULL, 4, WRITE_EXCHANGE, .has_conditions = true, .wait_frames = 2};
    const struct ownerless_lock lock = {&family, LOCK_ADDRESS, .held_share = 1, .wanted_share = 1};
    const struct machine_info *machine = machine_info(MACHINE_X86_64);
    DESTROY(snapshot)
    struct snapshot *snapshot = snapshot_create(getpid(), getpid(), MACHINE_X86_64);
    struct stack_copy *copy = snapshot_add_copy(snapshot, STACK_ADDRESS, words * 8);
    for (size_t i = 0; i < copy->size; i += 8)
        memcpy(copy->bytes + i, &(uint64_t){interpret(world, data + i, false)}, 8);
    struct thread_view view = {.is_in_syscall = data[0] & 1, .snapshot = snapshot};
    for (size_t level = 0; level < FRAMES; level++) {
        const uint8_t *own = data + level * FRAME_WORDS * 8;
        struct view_frame frame = {.is_return = level > 0};
        for (size_t i = 1; i < FRAME_WORDS; i++)
            registers_set(&frame.registers, own[8 * i + 5] % x86_64_emulator.register_count,
                          interpret(world, own + 8 * i, false));
        registers_set(&frame.registers, machine->pc, interpret(world, own, true));
        registers_set(&frame.registers, machine->sp, STACK_ADDRESS + 64 * level);
        ARRAY_PUSH(&view.frames, frame);
    }
    const struct own_wait wait = {data[0] & 2, data[0] & 4, 1};
    struct lock_try tried;
    thread_view_recover_registers(&view, world->program);
    waiter_confirms(world->program, &view, &lock);
    holds_by_cleanup(world->program, &view, &lock, wait);
    holds_by_continuation(world->program, &view, &lock, wait);
    find_retry(world->program, &view, world->self, &tried);
    ARRAY_DEINIT(&view.frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct world world;
    if (!world.space)
        world_init(&world);
    call_sites_landing_pad((struct cursor){data, size, false}, STACK_ADDRESS, 8, 0x1000,
                           0x1000 + size);
    run_instructions(&world, &x86_64_emulator, (struct cursor){data, size, false});
    run_instructions(&world, &aarch64_emulator, (struct cursor){data, size, false});
    /* A thread takes a thousand times as long. */
    if (world.program && size % 64 == 0 && size / 8 >= (size_t)FRAMES * FRAME_WORDS)
        run_thread(&world, data, size / 8);
    return 0;
}
