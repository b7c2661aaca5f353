#include "tests/support/aarch64_processor.h"

#ifdef __aarch64__

#include "base/random.h"
#include "sampler/inspect/locks/holders/aarch64_operation.h"
#include "sampler/inspect/locks/holders/overlay.h"
#include "tests/support/test.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>

enum { MEMORY_SIZE = 80 };

struct real_state {
    _Alignas(16) uint64_t general[A64_SP];
    uint64_t flags;
    uint64_t vectors[VECTOR_REGISTERS][2];
    uint64_t goes_straight_on, saved_sp;
    uint8_t memory[MEMORY_SIZE];
};

_Static_assert(offsetof(struct real_state, saved_sp) == 776, "the assembly below knows the layout");

/* It goes to the slot with its stack pointer at the state. */
void run_on_processor(struct real_state *state);
__attribute__((visibility("hidden"))) extern const uint32_t after_branch[], after_slot[];
_Alignas(LARGEST_PAGE) uint32_t processor_slot[LARGEST_PAGE / A64_SIZE];

#define EACH(from_0_to, line) \
    ".set n, 0\n.altmacro\n.rept " #from_0_to "\n" line " %n\n.set n, n + 1\n.endr\n.noaltmacro\n"

// clang-format off
__asm__(".pushsection .text\n"
        ".macro load_x r\n ldr x\\r, [sp, 8 * \\r]\n.endm\n"
        ".macro save_x r\n str x\\r, [sp, 8 * \\r]\n.endm\n"
        ".macro load_q r\n ldr q\\r, [sp, 256 + 16 * \\r]\n.endm\n"
        ".macro save_q r\n str q\\r, [sp, 256 + 16 * \\r]\n.endm\n"
        "run_on_processor:\n"
        ".irp r,x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,x29,x30,d8,d9,d10,d11,d12,d13,d14,d15\n"
        "str \\r, [sp, -16]!\n.endr\n"
        "mov x1, sp\n str x1, [x0, 776]\n mov sp, x0\n"
        "ldr x0, [sp, 248]\n msr nzcv, x0\n"
        EACH(31, "load_x") EACH(32, "load_q")
        "b processor_slot\n"
        "after_branch: str xzr, [sp, 768]\n"
        "after_slot:\n"
        EACH(31, "save_x") EACH(32, "save_q")
        "mrs x0, nzcv\n str x0, [sp, 248]\n ldr x0, [sp, 776]\n mov sp, x0\n"
        ".irp r,d15,d14,d13,d12,d11,d10,d9,d8,x30,x29,x28,x27,x26,x25,x24,x23,x22,x21,x20,x19\n"
        "ldr \\r, [sp], 16\n.endr\n"
        "ret\n"
        ".popsection\n");
// clang-format on

/* The groups of the encoding that a random word would seldom be in. */
static const struct {
    uint32_t mask, bits;
} groups[] = {
    {0, 0},
    {0x1c000000, 0x10000000},
    {0x1f800000, 0x13000000},
    {0x7fa00000, 0x13800000},
    {0x1e000000, 0x0a000000},
    {0x1fe00000, 0x0b200000},
    {0x1fe00000, 0x1a000000},
    {0x3fe00410, 0x3a400000},
    {0x3fe00800, 0x1a800000},
    {0x7fe08000, 0x1ac00000},
    {0x7ffe0000, 0x5ac00000},
    {0x7f000000, 0x1b000000},
    {0xff000000, 0x54000000},
    {0x7c000000, 0x34000000},
    {0xfffff81f, 0xd503201f},
    {0x3a000000, 0x38000000},
    {0x3a000000, 0x28000000},
    {0x3f200c00, 0x38200000},
    {0x3fa07c00, 0x08a07c00},
    {0x3fbf7c00, 0x089f7c00},
    {0x3ffffc00, 0x38bfc000},
    {0x3f200c00, 0x19000000},
    {0xbe000000, 0x0c000000},
    {0x0e000000, 0x0e000000},
    {0x7f000000, 0x1e000000},
    {0x7f20fc00, 0x1e200000},
    {0xfffefc00, 0x9e660000},
    {0xbfe78400, 0x0e000400},
    {0xbffffffc, 0x0ea11c20},
    {0x9ff8fc00, 0x0f00e400},
};

static uint32_t random_word(uint64_t *seed)
{
    size_t group = random_below(seed, COUNT_OF(groups));
    uint32_t word = ((uint32_t)random_next(seed) & ~groups[group].mask) | groups[group].bits;
    word ^= random_below(seed, 4) ? 0 : UINT32_C(1) << random_below(seed, 32);
    /* A branch goes two instructions on. */
    if ((word & 0x7e000000) == 0x36000000)
        return (word & 0xfff8001f) | 2 << 5;
    bool branches = (word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000;
    return branches ? (word & 0xff00001f) | 2 << 5 : word;
}

static bool uses_memory(const struct a64_operation *operation)
{
    return operation->opcode == A64_LOAD || operation->opcode == A64_STORE ||
           operation->opcode == A64_ATOMIC;
}

/* It must stay off the stack pointer, and the architecture must say what it does. */
static bool can_be_run(const struct a64_operation *operation)
{
    unsigned base = operation->left.place;
    const uint8_t *places = operation->memory.places;
    bool is_pair = operation->memory.count == 2;
    if (uses_memory(operation))
        return base < A64_SP && base != operation->right.place && base != places[0] &&
               !(is_pair && (base == places[1] || places[0] == places[1]));
    return (a64_only_computes(operation) || operation->opcode == A64_BRANCH ||
            operation->opcode == A64_TEST_BRANCH) &&
           base != A64_SP && operation->destination != A64_SP;
}

static bool is_followed_exactly(const struct a64_operation *operation)
{
    if (uses_memory(operation) &&
        (operation->memory.places[0] == A64_UNTRACKED || operation->memory.kind == WRITE_OTHER))
        return false;
    return operation->opcode != A64_FORGET && !operation->clobbered;
}

/* Often at an edge, so that results are zero and comparisons equal. */
static uint64_t random_value(uint64_t *seed)
{
    static const uint64_t edges[] = {
        0, 0, 1, 0x7f, 0x80, 0xff, 0x8000, INT32_MAX, 1u << 31, UINT32_MAX, INT64_MAX, UINT64_MAX};
    return random_below(seed, 3) ? edges[random_below(seed, COUNT_OF(edges))] : random_next(seed);
}

static struct datum blur(uint64_t *seed, uint64_t value, bool blurs)
{
    static const uint64_t masks[] = {0, 0xff, ~UINT64_C(0xff), ~UINT64_C(1), UINT32_MAX};
    uint64_t known =
        blurs && random_below(seed, 2) ? masks[random_below(seed, COUNT_OF(masks))] : UINT64_MAX;
    return (struct datum){value & known, known, 0};
}

static struct datum load(void *overlay, struct datum address, unsigned size,
                         UNUSED bool is_compared)
{
    struct datum value;
    require(datum_is_known(address));
    overlay_load(overlay, address.number, size, &value);
    return value;
}

static void store(void *overlay, const struct memory_write *write)
{
    require(datum_is_known(write->address));
    overlay_store(overlay, write->address.number, write->size, write->operand);
}

static uint32_t flags_of(uint64_t nzcv)
{
    return (nzcv >> 31 & 1 ? SIGN : 0u) | (nzcv >> 30 & 1 ? ZERO : 0u) |
           (nzcv >> 29 & 1 ? CARRY : 0u) | (nzcv >> 28 & 1 ? OVERFLOW : 0u);
}

static void set_up_state(uint64_t *seed, bool blurs, struct real_state *real, struct cpu *cpu,
                         struct overlay *memory)
{
    for (unsigned i = 0; i < A64_SP; i++)
        cpu->general[i] = blur(seed, real->general[i] = random_value(seed), blurs);
    for (unsigned i = 0; i < 2 * VECTOR_REGISTERS; i++)
        cpu->vectors[i / 2][i % 2] =
            blur(seed, real->vectors[i / 2][i % 2] = random_value(seed), blurs);
    for (unsigned i = 0; i < MEMORY_SIZE; i += 8) {
        uint64_t value = random_value(seed);
        memcpy(real->memory + i, &value, sizeof value);
        overlay_store(memory, (uintptr_t)real->memory + i, 8, blur(seed, value, blurs));
    }
    real->flags = random_next(seed) & 0xf0000000;
    real->goes_straight_on = true;
    cpu->flags = flags_of(real->flags);
    cpu->known_flags = flags_of(blurs ? random_next(seed) : UINT64_MAX);
}

static void aim_at_memory(const struct a64_operation *operation, struct real_state *real,
                          struct cpu *cpu)
{
    unsigned base = operation->left.place, index = operation->right.place;
    if (index < A64_SP)
        cpu->general[index] = datum_of(real->general[index]);
    real->general[base] = (uintptr_t)real->memory;
    if (operation->memory.indexing != A64_POST_INDEX)
        real->general[base] -= a64_evaluate(cpu, &operation->right, 8).number;
    cpu->general[base] = datum_of(real->general[base]);
}

static sigjmp_buf after_illegal;

static void on_illegal(UNUSED int signal)
{
    siglongjmp(after_illegal, 1);
}

/* False if this processor has no such instruction. */
static bool run_word(uint32_t word, struct real_state *real)
{
    processor_slot[0] = word;
    __builtin___clear_cache((char *)processor_slot, (char *)(processor_slot + 3));
    if (sigsetjmp(after_illegal, 0))
        return false;
    run_on_processor(real);
    return true;
}

static void compare(uint32_t word, const char *what, unsigned index, struct datum emulated,
                    uint64_t real, bool is_exact)
{
    if ((emulated.number ^ real) & emulated.known || (is_exact && !datum_is_known(emulated)))
        test_fail("after %08" PRIx32 ", %s %u is %" PRIx64 " under the mask %" PRIx64
                  ", and really %" PRIx64,
                  word, what, index, emulated.number, emulated.known, real);
}

static bool check_one_instruction(uint64_t *seed)
{
    static struct real_state real;
    uint32_t word = random_word(seed);
    const struct a64_operation operation = a64_decode(word, (uintptr_t)processor_slot);
    if (!can_be_run(&operation))
        return false;
    bool blurs = random_below(seed, 2), is_exact = !blurs && is_followed_exactly(&operation);
    struct cpu cpu = {0};
    CLEANUP(overlay_deinit) struct overlay memory = {0};
    set_up_state(seed, blurs, &real, &cpu, &memory);
    if (uses_memory(&operation))
        aim_at_memory(&operation, &real, &cpu);
    if (!run_word(word, &real))
        return false;
    struct step step = aarch64_emulator.execute(&operation, &cpu,
                                                &(struct memory_bus){load, store, NULL, &memory});

    for (unsigned i = 0; i < A64_SP; i++)
        compare(word, "register", i, cpu.general[i], real.general[i], is_exact);
    for (unsigned i = 0; i < 2 * VECTOR_REGISTERS; i++)
        compare(word, "vector", i / 2, cpu.vectors[i / 2][i % 2], real.vectors[i / 2][i % 2],
                is_exact);
    for (unsigned i = 0; i < MEMORY_SIZE; i += 8) {
        uint64_t value;
        memcpy(&value, real.memory + i, sizeof value);
        compare(word, "memory at", i, load(&memory, datum_of((uintptr_t)real.memory + i), 8, false),
                value, is_exact);
    }
    compare(word, "flags", 0,
            (struct datum){cpu.flags, cpu.known_flags | ~(uint64_t)flags_of(UINT64_MAX), 0},
            flags_of(real.flags), is_exact);
    if (step.kind == STEP_BRANCH && (is_exact || step.is_taken != ANSWER_UNKNOWN))
        compare(word, "branch", 0, datum_of(step.is_taken),
                real.goes_straight_on ? ANSWER_NO : ANSWER_YES, true);
    return true;
}

static uint32_t jump(const uint32_t *from, const uint32_t *to)
{
    return 0x14000000 | ((uint32_t)(((uintptr_t)to - (uintptr_t)from) / A64_SIZE) & 0x3ffffff);
}

void check_emulator_on_processor(unsigned count)
{
    static uint8_t signal_stack[64 << 10];
    struct sigaction before;
    const struct sigaction action = {.sa_handler = on_illegal, .sa_flags = SA_ONSTACK | SA_NODEFER};
    require(mprotect(processor_slot, sizeof processor_slot, PROT_READ | PROT_WRITE | PROT_EXEC) ==
            0);
    require(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL) ==
            0);
    require(sigaction(SIGILL, &action, &before) == 0);
    processor_slot[1] = jump(&processor_slot[1], after_slot);
    processor_slot[2] = jump(&processor_slot[2], after_branch);
    for (uint64_t seed = 1; count;)
        count -= check_one_instruction(&seed);
    require(sigaction(SIGILL, &before, NULL) == 0);
}

#endif
