/* The emulator against this very processor, the memory of its paths, and the tables of call sites.
 */
#include "base/random.h"
#include "resolve/image/image.h"
#include "sampler/inspect/locks/holders/overlay.h"
#include "tests/support/test.h"

#include <dwarf.h>
#include <inttypes.h>
#include <sys/mman.h>

#ifdef __x86_64__

enum { X86_REGISTERS = 16, RBX = 3, MEMORY_SIZE = 64, TESTED_VECTORS = 4, TESTED_FLAGS = 0x8c1 };

struct real_state {
    uint64_t general[X86_REGISTERS], flags; /* by DWARF number */
    uint64_t vectors[TESTED_VECTORS][2];
    uint8_t memory[MEMORY_SIZE];
};

void run_on_processor(struct real_state *state, const void *code);

#define EACH_REGISTER(F) \
    F(0, rax)            \
    F(1, rdx)            \
    F(2, rcx)            \
    F(3, rbx)            \
    F(4, rsi)            \
    F(6, rbp) F(8, r8) F(9, r9) F(10, r10) F(11, r11) F(12, r12) F(13, r13) F(14, r14) F(15, r15)
#define LOAD(number, name) "mov " #number "*8(%rdi), %" #name "\n"
#define SAVE(number, name) "mov %" #name ", " #number "*8(%rdi)\n"

// clang-format off
__asm__(".pushsection .text\n"
        "run_on_processor:\n"
        ".irp r,rbx,rbp,r12,r13,r14,r15,rdi,rsi\n push %\\r\n.endr\n"
        ".irp n,0,1,2,3\n movups 136+16*\\n(%rdi), %xmm\\n\n.endr\n"
        "push 128(%rdi)\n popf\n"
        EACH_REGISTER(LOAD) LOAD(5, rdi)
        "call *(%rsp)\n"
        "xchg %rdi, 8(%rsp)\n"
        EACH_REGISTER(SAVE)
        "pushf\n pop 128(%rdi)\n pop %rax\n pop 40(%rdi)\n"
        ".irp n,0,1,2,3\n movups %xmm\\n, 136+16*\\n(%rdi)\n.endr\n"
        ".irp r,r15,r14,r13,r12,rbp,rbx\n pop %\\r\n.endr\n"
        "ret\n"
        ".popsection\n");
// clang-format on

enum form_flag {
    BYTES = 1,
    VECTORS = 2,
    LOCKABLE = 4,
    INEXACT = 8,
    IN_MEMORY = 16,
    PER_CONDITION = 32
};
enum { ANY_REGISTER = 8, WIDE_IMMEDIATE = 4 };

/* An opcode that takes a ModRM byte. INEXACT ones may leave results unknown. */
static const struct form {
    uint8_t prefix;
    uint16_t opcode;
    uint8_t extension, immediate, flags;
} forms[] = {
#define ARITHMETIC(n, flags)                                                                  \
    {0, 8 * (n), ANY_REGISTER, 0, BYTES | (flags)}, {0, 8 * (n) + 1, ANY_REGISTER, 0, flags}, \
        {0, 8 * (n) + 3, ANY_REGISTER, 0, (flags)&INEXACT}, {0, 0x80, n, 1, BYTES | (flags)}, \
        {0, 0x81, n, WIDE_IMMEDIATE, flags},                                                  \
    {                                                                                         \
        0, 0x83, n, 1, flags                                                                  \
    }
    ARITHMETIC(0, LOCKABLE),
    ARITHMETIC(1, LOCKABLE),
    ARITHMETIC(2, INEXACT),
    ARITHMETIC(3, INEXACT),
    ARITHMETIC(4, LOCKABLE),
    ARITHMETIC(5, LOCKABLE),
    ARITHMETIC(6, LOCKABLE),
    ARITHMETIC(7, 0),
#define SHIFT(n, flags)                                                               \
    {0, 0xc0, n, 1, BYTES | (flags)}, {0, 0xc1, n, 1, flags}, {0, 0xd1, n, 0, flags}, \
    {                                                                                 \
        0, 0xd3, n, 0, flags                                                          \
    }
    SHIFT(0, INEXACT),
    SHIFT(4, 0),
    SHIFT(5, 0),
    SHIFT(7, 0),
#define PLAIN(opcode, flags)              \
    {                                     \
        0, opcode, ANY_REGISTER, 0, flags \
    }
    PLAIN(0x84, BYTES),
    PLAIN(0x85, 0),
    PLAIN(0x86, BYTES),
    PLAIN(0x87, 0),
    PLAIN(0x88, BYTES),
    PLAIN(0x89, 0),
    PLAIN(0x8a, BYTES),
    PLAIN(0x8b, 0),
    PLAIN(0x8d, IN_MEMORY),
    PLAIN(0x0fb6, 0),
    PLAIN(0x0fb7, 0),
    PLAIN(0x0fbe, 0),
    PLAIN(0x0fbf, 0),
    PLAIN(0x0faf, 0),
    PLAIN(0x0fbc, INEXACT),
    PLAIN(0x0fc0, BYTES | LOCKABLE),
    PLAIN(0x0fc1, LOCKABLE),
    PLAIN(0x0fb0, BYTES | LOCKABLE | IN_MEMORY),
    PLAIN(0x0fb1, LOCKABLE | IN_MEMORY),
    PLAIN(0x0fb1, INEXACT),
    PLAIN(0x0f40, PER_CONDITION),
    {0, 0x0f90, 0, 0, BYTES | PER_CONDITION},
    {0, 0x69, ANY_REGISTER, WIDE_IMMEDIATE, 0},
    {0, 0x6b, ANY_REGISTER, 1, 0},
    {0, 0xc6, 0, 1, BYTES},
    {0, 0xc7, 0, WIDE_IMMEDIATE, 0},
    {0, 0xf6, 0, 1, BYTES},
    {0, 0xf7, 0, WIDE_IMMEDIATE, 0},
    {0, 0xf7, 2, 0, LOCKABLE},
    {0, 0xf7, 3, 0, LOCKABLE},
    {0, 0xf7, 4, 0, INEXACT},
    {0, 0xf7, 5, 0, INEXACT},
    {0, 0xfe, 0, 0, BYTES | LOCKABLE},
    {0, 0xff, 0, 0, LOCKABLE},
    {0, 0xff, 1, 0, LOCKABLE},
    {0, 0x0fba, 4, 1, 0},
    {0, 0x0fba, 5, 1, INEXACT | LOCKABLE},
#define VECTOR(prefix, opcode, flags)                      \
    {                                                      \
        prefix, opcode, ANY_REGISTER, 0, VECTORS | (flags) \
    }
    VECTOR(0, 0x0f10, 0),
    VECTOR(0, 0x0f11, 0),
    VECTOR(0xf3, 0x0f6f, 0),
    VECTOR(0xf3, 0x0f7f, 0),
    VECTOR(0xf3, 0x0f7e, 0),
    VECTOR(0x66, 0x0fd6, 0),
    VECTOR(0x66, 0x0f6c, 0),
    VECTOR(0, 0x0f57, INEXACT),
    VECTOR(0, 0x0f16, INEXACT),
    VECTOR(0xf2, 0x0f10, INEXACT),
    VECTOR(0xf2, 0x0f11, INEXACT),
    VECTOR(0x66, 0x0fd4, INEXACT),
    VECTOR(0x66, 0x0f6e, INEXACT),
    VECTOR(0x66, 0x0f7e, INEXACT),
};

/* Any but the stack pointer; as a byte with no REX prefix, that number is ah. */
static unsigned random_register(uint64_t *seed, const struct form *form, bool has_rex)
{
    if (form->flags & VECTORS)
        return (unsigned)random_below(seed, TESTED_VECTORS);
    unsigned number = (unsigned)random_below(seed, 8);
    return number == 4 && (has_rex || !(form->flags & BYTES)) ? 0 : number;
}

static size_t assemble(uint64_t *seed, const struct form *form, uint8_t *code, bool *needs_parity)
{
    uint8_t *next = code;
    bool in_memory = form->flags & IN_MEMORY || random_below(seed, 2),
         is_vector = form->flags & VECTORS;
    bool has_rex = !is_vector && random_below(seed, 2);
    bool is_narrow = !is_vector && !has_rex && !(form->flags & BYTES) && !random_below(seed, 3);
    unsigned condition = form->flags & PER_CONDITION ? (unsigned)random_below(seed, 16) : 0;
    *needs_parity = condition / 2 == 5;
    if (in_memory && form->flags & LOCKABLE && random_below(seed, 2))
        *next++ = 0xf0;
    if (form->prefix || is_narrow)
        *next++ = is_narrow ? 0x66 : form->prefix;
    if (has_rex)
        *next++ = (uint8_t)(0x40 | (random_next(seed) & (in_memory ? 0xc : 0xd)));
    if (form->opcode > 0xff)
        *next++ = 0x0f;
    *next++ = (uint8_t)(form->opcode + condition);
    unsigned reg =
        form->extension == ANY_REGISTER ? random_register(seed, form, has_rex) : form->extension;
    *next++ =
        (uint8_t)(reg << 3 | (in_memory ? 0x43 : 0xc0 | random_register(seed, form, has_rex)));
    if (in_memory)
        *next++ = (uint8_t)(is_vector ? 16 : random_below(seed, 32));
    for (int i = 0; i < (form->immediate == WIDE_IMMEDIATE && is_narrow ? 2 : form->immediate); i++)
        *next++ = (uint8_t)random_next(seed);
    *next = 0xc3;
    return (size_t)(next - code);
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

static void compare(const cs_insn *instruction, const char *what, struct datum emulated,
                    uint64_t real, bool is_exact)
{
    if ((emulated.number ^ real) & emulated.known || (is_exact && !datum_is_known(emulated)))
        test_fail("after %s %s, %s is %" PRIx64 " under the mask %" PRIx64 ", and really %" PRIx64,
                  instruction->mnemonic, instruction->op_str, what, emulated.number, emulated.known,
                  real);
}

static void set_up_state(uint64_t *seed, bool blurs, struct real_state *real, struct cpu *cpu,
                         struct overlay *memory)
{
    for (unsigned i = 0; i < X86_REGISTERS; i++) {
        real->general[i] =
            i == RBX ? ((uintptr_t)real->memory + 15) & ~(uintptr_t)15 : random_value(seed);
        cpu->general[i] = blur(seed, real->general[i], blurs && i != RBX);
    }
    for (unsigned i = 0; i < 2 * TESTED_VECTORS; i++)
        cpu->vectors[i / 2][i % 2] =
            blur(seed, real->vectors[i / 2][i % 2] = random_value(seed), blurs);
    for (unsigned i = 0; i < MEMORY_SIZE; i += 8) {
        uint64_t value = random_value(seed);
        memcpy(real->memory + i, &value, sizeof value);
        overlay_store(memory, (uintptr_t)real->memory + i, 8, blur(seed, value, blurs));
    }
    real->flags = cpu->flags = random_next(seed) & TESTED_FLAGS;
    cpu->known_flags = blurs ? random_next(seed) & TESTED_FLAGS : TESTED_FLAGS;
}

static const uint8_t *code_at(void *context, UNUSED uint64_t address, size_t *size)
{
    const cs_insn *instruction = context;
    *size = instruction->size;
    return instruction->bytes;
}

static void check_one_instruction(uint64_t *seed, csh decoder, uint8_t *code)
{
    const struct form *form = &forms[random_below(seed, COUNT_OF(forms))];
    bool needs_parity, blurs = random_below(seed, 2);
    size_t size = assemble(seed, form, code, &needs_parity);
    cs_insn *instruction;
    require(cs_disasm(decoder, code, size, (uintptr_t)code, 1, &instruction) == 1 &&
            instruction->size == size);
    struct real_state real;
    struct cpu cpu = {0};
    CLEANUP(overlay_deinit) struct overlay memory = {0};
    set_up_state(seed, blurs, &real, &cpu, &memory);

    CLEANUP_FREE void *operation = x86_64_emulator.prepare(
        &(struct code_source){code_at, instruction, decoder}, (uintptr_t)code);
    x86_64_emulator.execute(operation, &cpu, &(struct memory_bus){load, store, NULL, &memory});
    run_on_processor(&real, code);

    bool is_exact = !blurs && !needs_parity && !(form->flags & INEXACT);
    for (unsigned i = 0; i < X86_REGISTERS; i++)
        compare(instruction, machine_info(MACHINE_X86_64)->register_names[i], cpu.general[i],
                real.general[i], is_exact);
    for (unsigned i = 0; i < 2 * TESTED_VECTORS; i++)
        compare(instruction, "a vector", cpu.vectors[i / 2][i % 2], real.vectors[i / 2][i % 2],
                is_exact);
    for (unsigned i = 0; i < MEMORY_SIZE; i++)
        compare(instruction, "memory",
                load(&memory, datum_of((uintptr_t)real.memory + i), 1, false), real.memory[i],
                is_exact);
    compare(instruction, "the flags", (struct datum){cpu.flags, cpu.known_flags, 0}, real.flags,
            false);
    cs_free(instruction, 1);
}

static void all_that_is_known_is_as_on_the_processor(UNUSED void **state)
{
    uint8_t *code = mmap(NULL, SMALLEST_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    csh decoder;
    require(code != MAP_FAILED && x86_64_emulator.open_decoder(&decoder));
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++)
        check_one_instruction(&seed, decoder, code);
    cs_close(&decoder);
    munmap(code, SMALLEST_PAGE);
}

#endif

static void an_overlay_reads_back_the_bytes_last_written(UNUSED void **state)
{
    enum { SIZE = 48, BASE = 0x1000 };
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        CLEANUP(overlay_deinit) struct overlay overlay = {0};
        uint8_t bytes[SIZE] = {0}, written[SIZE] = {0};
        for (int i = 0; i < 8; i++) {
            unsigned size = 1 + (unsigned)random_below(&seed, 8),
                     at = (unsigned)random_below(&seed, SIZE - 8);
            struct datum value = datum_cut(datum_of(random_next(&seed)), size);
            overlay_store(&overlay, BASE + at, size, value);
            memcpy(bytes + at, &value.number, size);
            memset(written + at, 0xff, size);

            uint64_t number = 0, mask = 0;
            at = (unsigned)random_below(&seed, SIZE - 8);
            memcpy(&number, bytes + at, size);
            memcpy(&mask, written + at, size);
            assert_int_equal(overlay_load(&overlay, BASE + at, size, &value), mask);
            assert_int_equal(value.known, mask | ~mask_of_size(size));
            assert_int_equal(value.number, number);
        }
    }
}

static size_t put_number(uint8_t *out, uint8_t encoding, uint32_t number)
{
    size_t size = 0;
    if (encoding == DW_EH_PE_udata4)
        memcpy(out, &number, size = sizeof number);
    for (bool more = !size; more; number >>= 7) {
        more = number >= 0x80;
        out[size++] = (uint8_t)((number & 0x7f) | (more ? 0x80 : 0));
    }
    return size;
}

/* A table that is cut short gives no pad, and never another one. */
static void each_call_finds_its_own_landing_pad(UNUSED void **state)
{
    enum { SITES = 6, FUNCTION = 0x401000, SPAN = 300 };
    uint64_t seed = 3;
    for (int round = 0; round < 200; round++) {
        uint8_t encoding = random_below(&seed, 2) ? DW_EH_PE_uleb128 : DW_EH_PE_udata4;
        uint8_t area[128] = {DW_EH_PE_omit, DW_EH_PE_sdata4, 9, encoding};
        uint32_t pads[SITES * SPAN] = {0};
        size_t size = 5;
        for (uint32_t site = 0; site < SITES; site++) {
            uint32_t start = site * SPAN + (uint32_t)random_below(&seed, SPAN / 2),
                     length = (uint32_t)random_below(&seed, SPAN / 2);
            uint32_t pad = random_below(&seed, 4) ? 1 + (uint32_t)random_below(&seed, 1 << 20) : 0;
            size += put_number(area + size, encoding, start);
            size += put_number(area + size, encoding, length);
            size += put_number(area + size, encoding, pad);
            area[size++] = (uint8_t)random_below(&seed, 4);
            for (uint32_t i = 0; i < length; i++)
                pads[start + i] = pad ? FUNCTION + pad : 0;
        }
        area[4] = (uint8_t)(size - 5);
        for (uint32_t call = 0; call < COUNT_OF(pads); call++) {
            assert_int_equal(call_sites_landing_pad((struct cursor){area, size, false}, 0, 8,
                                                    FUNCTION, FUNCTION + call),
                             pads[call]);
            assert_int_equal(call_sites_landing_pad((struct cursor){area, call % size, false}, 0, 8,
                                                    FUNCTION, FUNCTION + call),
                             0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef __x86_64__
        TEST(all_that_is_known_is_as_on_the_processor),
#endif
        TEST(an_overlay_reads_back_the_bytes_last_written),
        TEST(each_call_finds_its_own_landing_pad),
    };
    return RUN_TESTS(tests);
}
