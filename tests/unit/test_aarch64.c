/* Any host reads an aarch64 core, recording and binary. */
#include "base/text.h"
#include "resolve/image/symbols.h"
#include "sampler/arch/aarch64.h"
#include "sampler/unwind/dwarf_rules.h"
#include "sampler/unwind/rule_table.h"
#include "tests/support/test.h"

static void unpack(void)
{
    run_ok("zstd -qd \"$SOURCE\"/fixtures/aarch64/*.zst --output-dir-flat .");
}

/* Each waits in a leaf, and the return addresses above it are signed. */
static void a_core_shows_its_deadlock(UNUSED void **state)
{
    unpack();
    char *text = run_ok("psample --dump --core bank.core --exe bank");
    assert_contains(text, "Deadlock: 2 threads wait for each other, and 1 more");
    assert_contains(text, "waits for mutex ledger_lock, held by thread 189");
    assert_contains(text, "waits for thread 188 to end");
    assert_matches(text,
                   "pthread_mutex_lock in bank\n +audit at bank.c:40\n +auditor at bank.c:55");
}

static void a_core_without_its_code_is_refused(UNUSED void **state)
{
    unpack();
    struct run run = run_shell("rm bank && psample --dump --core bank.core");
    assert_int_not_equal(run.status, 0);
    assert_contains(run.err, "only a thread's code shows whether it waits");
}

static void a_recording_has_its_waits_and_call_sites(UNUSED void **state)
{
    unpack();
    run_ok("sed \"s|/tmp/bank|$PWD/bank|\" \"$SOURCE\"/fixtures/aarch64/bank.smp >bank.smp");
    assert_matches(run_ok("psample-report --format folded bank.smp"),
                   ";auditor;audit;[_a-z]*pthread_mutex_lock");
    char *text = run_ok("psample-report --format hang bank.smp");
    assert_contains(text, "state S in futex");
    assert_contains(text, "audit at bank.c:40");
}

static struct module open_module(const char *path)
{
    struct module module = {0};
    require(error_report(image_from_path(path, &module.image)) == 0);
    return module;
}

static void close_module(struct module *module)
{
    if (module->rules)
        module->destroy_rules(module->rules);
    image_destroy(module->image);
}

static const struct image_segment *code_of(const struct module *module)
{
    const struct image_segment *segment = image_info(module->image)->segments;
    while (!segment->executable)
        segment++;
    return segment;
}

static void the_rules_of_gcc_are_left_as_they_are(UNUSED void **state)
{
    unpack();
    struct module module = open_module("bank");
    struct dwarf_rules tables = {0};
    const struct image_segment *code = code_of(&module);
    struct symbol_table *symbols = symbol_table_create(module.image, NULL);
    size_t compared = 0;
    for (uint64_t pc = code->address; pc < code->address + code->file_size;
         pc += 7 * (uint64_t)A64_SIZE) {
        const struct symbol *function = symbol_table_function_at(symbols, pc);
        /* The lazy binder's rules were written by hand, and are wrong. */
        if (function && text_starts_with(function->name, "_dl_runtime_"))
            continue;
        struct rule rule;
        if (dwarf_rules_from_eh_frame(&tables, module.image, pc, &rule) && ++compared)
            assert_int_equal(rule_table_rule(rule_table_of(&module, 0), pc, false)->kind,
                             rule.kind);
    }
    assert_true(compared > 10000);
    symbol_table_destroy(symbols);
    dwarf_rules_deinit(&tables);
    close_module(&module);
}

static struct module link_with_lld(const char *assembly)
{
    write_text("code.s", test_format(".globl start\nstart:\n%s", assembly));
    run_ok("clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared -Wl,-e,start code.s -o "
           "code");
    return open_module("code");
}

/* As clang 14 writes them: all at once, after the prologue. */
static void rules_that_hold_only_at_calls_are_mended(UNUSED void **state)
{
    static const struct {
        const char *text;
        int depth; /* of the stack pointer, before it runs */
    } lines[] = {
        {".cfi_startproc; cbz x0, 2f", 0},
        {"sub sp, sp, #48", 0},
        {"stp x29, x30, [sp, #32]", 48},
        {"add x29, sp, #32; .cfi_def_cfa w29, 16; .cfi_offset w30, -8; .cfi_offset w29, -16", 48},
        {"blr x1", 48},
        {"cbz x0, 1f", 48},
        {"ldp x29, x30, [sp, #32]", 48},
        {"add sp, sp, #48", 48},
        {"br x0", 0},
        {"1: ldp x29, x30, [sp, #32]", 48},
        {"add sp, sp, #48", 48},
        {"b start", 0},
        {"2: br x2; .cfi_endproc", 0},
    };
    enum { FIRST_IN_FRAME = 4, LAST_IN_FRAME = 6, OTHER_IN_FRAME = 9, FRAME_POINTER_DEPTH = 16 };
    char *assembly = test_format("%s", "");
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assembly = test_format("%s%s\n", assembly, lines[i].text);
    struct module module = link_with_lld(assembly);
    uint64_t start = image_info(module.image)->entry;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const struct rule *rule =
            rule_table_rule(rule_table_of(&module, 0), start + i * A64_SIZE, false);
        bool has_frame_pointer = (i >= FIRST_IN_FRAME && i <= LAST_IN_FRAME) || i == OTHER_IN_FRAME;
        assert_int_equal(rule->cfa.base, has_frame_pointer ? A64_FP : A64_SP);
        assert_int_equal(rule->cfa.offset,
                         has_frame_pointer ? FRAME_POINTER_DEPTH : lines[i].depth);
    }
    struct frame_depth depth =
        rule_table_frame(rule_table_of(&module, 0),
                         start + (FIRST_IN_FRAME + 1) * (uint64_t)A64_SIZE, true)
            ->depth;
    assert_true(depth.is_exact);
    assert_int_equal(depth.bytes, 32);
    close_module(&module);
}

/* lld does not start code on a page of the file, so a mapping's offset depends on the page size. */
static void code_is_placed_with_pages_of_any_size(UNUSED void **state)
{
    struct module module = link_with_lld("ret\n.section .rodata\n.fill 0x1d000, 1, 1\n");
    const struct image_segment *code = code_of(&module);
    const uint64_t loaded_at = UINT64_C(0xffff80000000);
    require(code->offset % LARGEST_PAGE > 0xd000);
    for (uint64_t page = 4 << 10, bias; page <= LARGEST_PAGE; page *= 4) {
        uint64_t offset = code->offset & -page;
        assert_true(image_has_code_at_offset(module.image, offset));
        require(image_load_bias(module.image, loaded_at + (code->address & -page), offset, true,
                                &bias));
        assert_int_equal(bias, loaded_at);
    }
    close_module(&module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_core_shows_its_deadlock),
        TEST(a_core_without_its_code_is_refused),
        TEST(a_recording_has_its_waits_and_call_sites),
        TEST(the_rules_of_gcc_are_left_as_they_are),
        TEST(rules_that_hold_only_at_calls_are_mended),
        TEST(code_is_placed_with_pages_of_any_size),
    };
    return RUN_TESTS(tests);
}
