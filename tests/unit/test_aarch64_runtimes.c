/* What any host can check of Python, Go and Java on aarch64. tests/aarch64/ runs them. */
#include "tests/support/jvm_exercise.h"
#include "tests/support/test.h"

struct recorded_hang {
    const char *name, *wait, *frame;
};

static void a_recording_has_the_languages_deadlock(void **state)
{
    const struct recorded_hang *hang = *state;
    char *text =
        run_ok("psample-report --format hang \"$SOURCE\"/fixtures/aarch64-runtimes/%s.smp.zst",
               hang->name);
    assert_matches(text, "^Deadlock: 2 (threads|goroutines) wait for each other");
    assert_contains(text, hang->wait);
    assert_contains(text, hang->frame);
}

/* The state is that before each instruction of a method whose frame has 48 bytes. */
static void a_compiled_frame_is_followed_through_its_method(UNUSED void **state)
{
    static const struct {
        uint32_t word;
        bool link_is_live;
        int32_t pushed;
    } method[] = {
        {0xd14053e9, true, 0},   /* sub x9, sp, #0x14000 */
        {0xf900013f, true, 0},   /* str xzr, [x9] */
        {0xd100c3ff, true, 0},   /* sub sp, sp, #48 */
        {0xa9027bfd, true, 48},  /* stp x29, x30, [sp, #32] */
        {0xa9bf27ff, false, 40}, /* stp xzr, x9, [sp, #-16]! */
        {0xd63f0100, false, 56}, /* blr x8 */
        {0x910043ff, false, 56}, /* add sp, sp, #16 */
        {0xa9427bfd, false, 40}, /* ldp x29, x30, [sp, #32] */
        {0x9100c3ff, true, 48},  /* add sp, sp, #48 */
        {0xf941a388, true, 0},   /* poll: ldr x8, [x28, #832] */
        {0xeb2863ff, true, 0},   /* cmp sp, x8 */
        {0x54000048, true, 0},   /* b.hi pending */
        {0xd65f03c0, true, 0},   /* ret */
        {0x10ffff88, true, 0},   /* pending: adr x8, poll */
        {0xf901af88, true, 0},   /* str x8, [x28, #856] */
        {0xd61f0120, true, 0},   /* br x9 */
        {0xaa0103e0, false, 40}, /* mov x0, x1, to which the body jumps */
    };
    static const struct target_ops ops = {.read_memory = read_made_up_jvm};
    uint32_t code[32] = {0};
    for (size_t i = 0; i < COUNT_OF(method); i++)
        code[i] = method[i].word;
    struct made_up_jvm made_up = {{.ops = &ops}, (const uint8_t *)code, sizeof code};
    struct jvm *vm = test_own(mem_zalloc(1, sizeof *vm));
    vm->memory.target = &made_up.target;
    jvm_memory_refresh(&vm->memory);
    for (size_t i = 0; i < COUNT_OF(method); i++) {
        struct jvm_site site = {.key.pc = MADE_UP_CODE + i * sizeof *code, .frame_size = 48};
        jvm_aarch64.measure_frame(vm, MADE_UP_CODE, &site);
        assert_int_equal(site.link_is_live, method[i].link_is_live);
        assert_int_equal(site.pushed, method[i].pushed);
    }
}

#define RECORDING(name, ...)                                \
    TEST_CASE(name, a_recording_has_the_languages_deadlock, \
              (&(struct recorded_hang){name, __VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING("python", "waits for Lock bank.audit, held by thread 168 (auditor)",
                  "in take_two at hung_python.py:56"),
        RECORDING("go", "held by goroutine 8 (inferred)", "in main.transfer at goroutines.go:68"),
        RECORDING("java", "waits for monitor of Hangs$Accounts, held by thread 215 (auditor)",
                  "in Hangs.lambda$monitors$1 at Hangs.java:62"),
        TEST(a_compiled_frame_is_followed_through_its_method),
    };
    return RUN_TESTS(tests);
}
