/* The aarch64 emulator on any host: on code from clang, on idioms, and on a core. */
#include "base/random.h"
#include "fixtures/programs/computations.c" // NOLINT(bugprone-suspicious-include)
#include "sampler/inspect/locks/holders/aarch64_operation.h"
#include "sampler/inspect/locks/holders/overlay.h"
#include "tests/support/cores.h"

enum { CODE = 0x10000, CODE_LIMIT = 16 << 10, CELLS = 0x70000, STACK = 0x90000, END = 0xa0000 };

struct machine_rig {
    uint8_t code[CODE_LIMIT];
    size_t size;
    struct cpu cpu;
    struct overlay memory;
    bool models_atomics; /* as paths do; otherwise they are carried out */
    struct datum old;    /* what a modelled one finds */
    unsigned atomic_count;
    struct memory_write atomic;
    bool has_compared;
};

static void build(struct machine_rig *rig, const char *arguments)
{
    write_text("layout",
               test_format("SECTIONS { . = %d; .text : { *(.text.compute) *(.text* .rodata*) } "
                           "/DISCARD/ : { *(.note* .eh_frame*) } }",
                           CODE));
    run_ok("clang --target=aarch64-linux-gnu -ffreestanding -nostdlib -static -ffunction-sections "
           "-fuse-ld=lld -Wl,--oformat=binary,--build-id=none,-e0,-T,layout -o code %s",
           arguments);
    FILE *file = fopen("code", "r");
    require(file);
    *rig = (struct machine_rig){.cpu.pc = CODE};
    rig->size = fread(rig->code, 1, sizeof rig->code, file);
    require(feof(file) && fclose(file) == 0);
}

/* x0 starts as CELLS, x1 as 5 and x2 as 7. Any other register is unknown. */
static void restart(struct machine_rig *rig, uint64_t pc)
{
    overlay_deinit(&rig->memory);
    rig->cpu = (struct cpu){pc, .general = {datum_of(CELLS), datum_of(5), datum_of(7)}};
    rig->models_atomics = true;
    rig->atomic_count = 0;
    rig->has_compared = false;
}

/* Each piece is at a multiple of this, and ends with a trap. */
enum { PIECE = 128 };

static void assemble(struct machine_rig *rig, const char *const *first, size_t stride, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < count; i++)
        text = test_format("%s.org %zu\n%s\nbrk 0\n", text, i * PIECE,
                           *(const char *const *)((const char *)first + i * stride));
    write_text("pieces.s", text);
    build(rig, "-march=armv8.5-a+sve pieces.s");
}

#define ASSEMBLE(rig, cases) assemble(rig, &(cases)[0].text, sizeof(cases)[0], COUNT_OF(cases))

static const uint8_t *code_at(void *context, uint64_t address, size_t *size)
{
    const struct machine_rig *rig = context;
    if (address - CODE >= rig->size)
        return NULL;
    *size = rig->size - (address - CODE);
    return rig->code + (address - CODE);
}

static struct datum load(void *context, struct datum address, unsigned size, bool is_compared)
{
    struct machine_rig *rig = context;
    struct datum value = {0};
    size_t left;
    const uint8_t *code = code_at(rig, address.number, &left);
    rig->has_compared |= is_compared;
    if (datum_is_known(address) && code && left >= size) {
        memcpy(&value.number, code, size);
        return datum_of(value.number);
    }
    if (datum_is_known(address))
        overlay_load(&rig->memory, address.number, size, &value);
    return value;
}

static void store(void *context, const struct memory_write *write)
{
    struct machine_rig *rig = context;
    require(datum_is_known(write->address));
    overlay_store(&rig->memory, write->address.number, write->size, write->operand);
}

static struct datum update(void *context, const struct memory_write *write)
{
    struct machine_rig *rig = context;
    rig->atomic_count++;
    rig->atomic = *write;
    return rig->old;
}

/* To the first step after which it is not known how to go on. */
static struct step run(struct machine_rig *rig)
{
    const struct memory_bus bus = {load, store, rig->models_atomics ? update : NULL, rig};
    for (int steps = 0; steps < 10000; steps++) {
        CLEANUP_FREE void *operation = aarch64_emulator.prepare(
            &(struct code_source){.bytes_at = code_at, .context = rig}, rig->cpu.pc);
        require(operation);
        struct step step = aarch64_emulator.execute(operation, &rig->cpu, &bus);
        if (step.kind == STEP_RETURN)
            step.target = rig->cpu.general[A64_LR];
        if (step.kind >= STEP_SYSCALL || step.is_taken == ANSWER_UNKNOWN ||
            (step.is_taken == ANSWER_YES &&
             (!datum_is_known(step.target) || step.target.number == END)))
            return step;
        if (step.is_taken == ANSWER_YES)
            rig->cpu.pc = step.target.number;
    }
    test_fail("it does not end");
}

static uint64_t random_value(uint64_t *seed)
{
    static const uint64_t edges[] = {0, 0, 1, 0x80, 1u << 31, UINT32_MAX, INT64_MAX, UINT64_MAX};
    return random_below(seed, 2) ? edges[random_below(seed, COUNT_OF(edges))] : random_next(seed);
}

static void check_computation(struct machine_rig *rig, unsigned which, uint64_t *seed)
{
    enum { WORDS = sizeof(struct cells) / 8 };
    union {
        struct cells cells;
        uint64_t words[WORDS];
    } memory;
    uint64_t a = random_value(seed), b = random_value(seed);
    for (uint64_t i = 0; i < WORDS; i++)
        overlay_store(&rig->memory, CELLS + 8 * i, 8,
                      datum_of(memory.words[i] = random_value(seed)));
    rig->cpu = (struct cpu){CODE,
                            {datum_of(which), datum_of(a), datum_of(b),
                             datum_of(CELLS), [A64_LR] = datum_of(END), [A64_SP] = datum_of(STACK)},
                            .flags = 0};
    enum step_kind end = run(rig).kind;
    bool agrees = datum_is(rig->cpu.general[0], compute(which, a, b, &memory.cells));
    for (uint64_t i = 0; i < WORDS; i++)
        agrees &= datum_is(load(rig, datum_of(CELLS + 8 * i), 8, false), memory.words[i]);
    if (end != STEP_RETURN || !agrees)
        test_fail("computation %u differs, and ends before %#llx", which,
                  (unsigned long long)rig->cpu.pc);
}

static void compiled_code_gives_what_this_processor_does(void **state)
{
    static struct machine_rig rig;
    build(&rig, test_format("%s \"$SOURCE\"/fixtures/programs/computations.c", (char *)*state));
    uint64_t seed = 1;
    for (unsigned i = 0; i < 200 * COMPUTATIONS; i++)
        check_computation(&rig, i % COMPUTATIONS, &seed);
    overlay_deinit(&rig.memory);
}

#define OUTLINE(atomic)                                                                    \
    "bl 1f; brk 0; 1: bti c; adrp x16, 1b; ldrb w16, [x16, 4000]; cbz w16, 2f;" atomic ";" \
    "ret; 2: udf 0"

/* The old value is not known, and each must still come to its end by one way. */
static void each_idiom_is_one_atomic(UNUSED void **state)
{
    static const struct {
        const char *text;
        enum write_kind kind;
        unsigned size;
        uint64_t operand, expected;
    } cases[] = {
        {"swpal w1, w3, [x0]", WRITE_EXCHANGE, 4, 5, 0},
        {"staddl x2, [x0]", WRITE_ADD, 8, 7, 0},
        {"casab w1, w2, [x0]; cmp w1, 5; b.ne .", WRITE_COMPARE_EXCHANGE, 1, 7, 5},
        {"ldclr w1, w3, [x0]", WRITE_OTHER, 4, 0, 0},
        {"1: ldaxr w3, [x0]; stxr w4, w1, [x0]; cbnz w4, 1b", WRITE_EXCHANGE, 4, 5, 0},
        {"1: ldxrb w3, [x0]; stlxrb w4, wzr, [x0]; cbnz w4, 1b", WRITE_EXCHANGE, 1, 0, 0},
        {"1: ldxr x3, [x0]; add x5, x1, x3; stlxr w4, x5, [x0]; cbnz w4, 1b", WRITE_ADD, 8, 5, 0},
        {"1: ldxr w3, [x0]; sub w3, w3, 1; stlxr w4, w3, [x0]; cbnz w4, 1b", WRITE_ADD, 4,
         UINT32_MAX, 0},
        {"1: ldaxr w3, [x0]; cmp w3, w1; b.ne .; stxr w4, w2, [x0]; cbnz w4, 1b",
         WRITE_COMPARE_EXCHANGE, 4, 7, 5},
        {"1: ldaxr w3, [x0]; cbnz w3, .; mov w3, 1; stxr w4, w3, [x0]; cbnz w4, 1b",
         WRITE_COMPARE_EXCHANGE, 4, 1, 0},
        {"1: ldaxrb w3, [x0]; and w3, w3, 0xff; cmp w3, 1; b.ne .; stxrb w4, wzr, [x0]; cbnz w4, "
         "1b",
         WRITE_COMPARE_EXCHANGE, 1, 0, 1},
        {"b 2f; 1: stxr w4, x2, [x0]; cbz w4, 3f; 2: ldxr x3, [x0]; cmn x3, 1; b.eq 1b; udf 0; 3:",
         WRITE_COMPARE_EXCHANGE, 8, 7, UINT64_MAX},
        {"1: ldxr w3, [x0]; orr w3, w3, 1; stxr w4, w3, [x0]; cbnz w4, 1b", WRITE_OTHER, 4, 0, 0},
        {"1: ldxr w3, [x0]; sub w3, w1, w3; stxr w4, w3, [x0]; cbnz w4, 1b", WRITE_OTHER, 4, 0, 0},
        {"stxr w4, w1, [x0]", WRITE_OTHER, 4, 0, 0},
        {"mov x2, x0; mov w0, 0; " OUTLINE("casa w0, w1, [x2]"), WRITE_COMPARE_EXCHANGE, 4, 5, 0},
        {"mov x1, x0; mov w0, 2; " OUTLINE("swpl w0, w0, [x1]"), WRITE_EXCHANGE, 4, 2, 0},
    };
    static struct machine_rig rig;
    ASSEMBLE(&rig, cases);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        restart(&rig, CODE + i * PIECE);
        const struct memory_write *write = &rig.atomic;
        if (run(&rig).kind != STEP_TRAP || rig.atomic_count != 1 || write->kind != cases[i].kind ||
            write->size != cases[i].size || !datum_is(write->address, CELLS) ||
            (write->kind != WRITE_OTHER && !datum_is(write->operand, cases[i].operand)) ||
            (write->kind == WRITE_COMPARE_EXCHANGE &&
             !datum_is(write->expected, cases[i].expected)))
            test_fail("misread: %s", cases[i].text);
    }
}

static void a_store_under_another_condition_is_no_compare_and_swap(UNUSED void **state)
{
    static const struct {
        const char *text;
    } cases[] = {
        {"ldxr w3, [x0]; cmp w3, w1; b.lo 1f; stxr w4, w2, [x0]; 1:"},
        {"ldxr w3, [x0]; cmp w3, w1; b.eq 1f; stxr w4, w2, [x0]; 1:"},
        {"ldxr w3, [x0]; tbnz w3, 0, 1f; stxr w4, w2, [x0]; 1:"},
        {"ldxr w3, [x0]; cmp w1, w2; b.ne 1f; stxr w4, w2, [x0]; 1:"},
        {"ldxr x3, [x0]; cbnz w3, 1f; stxr w4, x2, [x0]; 1:"},
    };
    static struct machine_rig rig;
    ASSEMBLE(&rig, cases);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        restart(&rig, CODE + i * PIECE);
        run(&rig);
        if (rig.atomic_count != 1 || rig.atomic.kind != WRITE_OTHER)
            test_fail("misread: %s", cases[i].text);
    }
}

static void each_piece_ends_as_it_should(UNUSED void **state)
{
    enum { NOT_KNOWN = 1 };
    static const struct {
        const char *text;
        enum step_kind end;
        uint64_t x1;
    } cases[] = {
        {"bti jc; paciasp; autiasp; dmb ish; isb; yield; prfm pldl1keep, [x0]", STEP_TRAP, 5},
        {"retaa", STEP_RETURN, 5},
        {"svc 0", STEP_SYSCALL, 5},
        {"mrs x1, tpidr_el0", STEP_TRAP, NOT_KNOWN},
        {"fcvtzs x1, d0", STEP_TRAP, NOT_KNOWN},
        {"fmov d0, x2; fadd d0, d0, d0; fmov x1, d0", STEP_TRAP, NOT_KNOWN},
        {"dup v0.2d, x2; str q0, [x0]; ldr x1, [x0, 8]", STEP_TRAP, 7},
        {"str x2, [x0, 24]; st1 {v0.2d, v1.2d}, [x0]; ldr x1, [x0, 24]", STEP_TRAP, NOT_KNOWN},
        {"cmp x1, x1; fcmp d0, d1; b.eq .", STEP_BRANCH, 5},
        {"cmp x3, 0; csel x1, x1, x2, eq", STEP_TRAP, NOT_KNOWN},
        {"cmp x3, 0; csel x1, x2, x2, eq", STEP_TRAP, 7},
        {"cmp x3, 0; ccmp x1, 5, 4, lt; cset x1, eq; add x1, x1, 1", STEP_TRAP, 2},
        {"cmp x3, 0; ccmp x1, 5, 0, lt; b.eq .", STEP_BRANCH, 5},
        {"adrp x1, .", STEP_TRAP, CODE},
        {"ptrue p0.b", STEP_UNKNOWN, 5},
        {"dc zva, x0", STEP_UNKNOWN, 5},
        {"casp x2, x3, x4, x5, [x0]", STEP_UNKNOWN, 5},
        {"braa x2, x3", STEP_UNKNOWN, 5},
    };
    static struct machine_rig rig;
    ASSEMBLE(&rig, cases);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        restart(&rig, CODE + i * PIECE);
        enum step_kind end = run(&rig).kind;
        struct datum x1 = rig.cpu.general[1];
        if (end != cases[i].end || (datum_is_known(x1) ? x1.number : NOT_KNOWN) != cases[i].x1)
            test_fail("misread: %s", cases[i].text);
    }
}

static void jumps_name_their_slot_or_table(UNUSED void **state)
{
    static const struct {
        const char *text;
    } cases[] = {
        {"bti c; adrp x16, .; ldr x17, [x16, 4008]; add x16, x16, 4008; autia1716; br x17"},
        /* gcc's switch, and clang's */
        {"and w3, w3, 3; ldrh w1, [x0, w3, uxtw 1]; add x1, x2, w1, sxth 2; br x1"},
        {"ldrb w1, [x0, x3]; add x2, x2, x1, lsl 2; br x2"},
    };
    static struct machine_rig rig;
    ASSEMBLE(&rig, cases);
    restart(&rig, CODE);
    assert_int_equal(run(&rig).slot, CODE + 4008);
    restart(&rig, CODE + PIECE);
    struct switch_table table = run(&rig).table;
    require(table.entries == CELLS && table.base == 7 && table.count == 4 &&
            table.entry_size == 2 && table.unit == 4 && table.is_signed);
    restart(&rig, CODE + 2 * PIECE);
    table = run(&rig).table;
    require(table.count > 1000 && table.entry_size == 1 && table.unit == 4 && !table.is_signed);
}

/* In a loop of waiting, a counter may have changed, but a pointer stays. */
static void only_a_small_word_counts_as_compared(UNUSED void **state)
{
    static const struct {
        const char *text;
        bool is_compared;
    } cases[] = {
        {"str x1, [x0]; ldr x3, [x0]; cbz x3, .", true},
        {"str x0, [x0]; ldr x3, [x0]; cbz x3, .", false},
        {"str x1, [x0]; ldr x3, [x0]; cbz x2, .", false},
    };
    static struct machine_rig rig;
    ASSEMBLE(&rig, cases);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        restart(&rig, CODE + i * PIECE);
        run(&rig);
        assert_int_equal(rig.has_compared, cases[i].is_compared);
    }
}

/* The threads before and after the holder would each pass for one, but for what their code hides.
 */
static void a_core_names_its_one_holder(UNUSED void **state)
{
    run_ok("zstd -qd \"$SOURCE\"/fixtures/aarch64/bare_holders*.zst --output-dir-flat .");
    json_object *report = core_report("bare_holders.core --exe bare_holders");
    assert_verdict(report, "blocked");
    json_object *waiter = report_thread_with_id(report, "143");
    assert_string_equal(report_text(waiter, "waits_for.holders_are"), "inferred");
    assert_string_equal(report_text(waiter, "waits_for.holders"), "[141]");
}

#define BUILT(flags) \
    TEST_CASE("compiled code: " flags, compiled_code_gives_what_this_processor_does, flags)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILT("-O0 -mno-outline-atomics"),
        BUILT("-O2 -mno-outline-atomics -fno-vectorize -fno-slp-vectorize"),
        BUILT("-Os -march=armv8.4-a -fno-vectorize -fno-slp-vectorize"),
        TEST(each_idiom_is_one_atomic),
        TEST(a_store_under_another_condition_is_no_compare_and_swap),
        TEST(each_piece_ends_as_it_should),
        TEST(jumps_name_their_slot_or_table),
        TEST(only_a_small_word_counts_as_compared),
        HANG_TEST(a_core_names_its_one_holder),
    };
    return RUN_TESTS(tests);
}
