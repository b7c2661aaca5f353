#include "base/random.h"
#include "format/syscalls.h"
#include "sampler/engine/host/probes.h"
#include "sampler/engine/trace/function/cost.h"
#include "sampler/engine/trace/function/pairing.h"
#include "sampler/engine/trace/function/pattern.h"
#include "sampler/engine/trace/stop.h"
#include "sampler/engine/trace/syscall/text.h"
#include "tests/support/test.h"

#include <elf.h>
#include <linux/magic.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static void test_stops_are_classified(UNUSED void **state)
{
    static const struct {
        int code, status;
        struct stop expected;
    } cases[] = {
        {CLD_TRAPPED, SIGTRAP | 0x80, {.kind = STOP_SYSCALL}},
        {CLD_TRAPPED, SIGTRAP, {.kind = STOP_SIGNAL, .signal = SIGTRAP}},
        {CLD_TRAPPED, SIGSTOP, {.kind = STOP_SIGNAL, .signal = SIGSTOP}},
        {CLD_TRAPPED, SIGTSTP | PTRACE_EVENT_STOP << 8, {.kind = STOP_GROUP, .signal = SIGTSTP}},
        {CLD_TRAPPED, SIGTRAP | PTRACE_EVENT_STOP << 8, {.kind = STOP_TRAP}},
        {CLD_TRAPPED, SIGTRAP | PTRACE_EVENT_CLONE << 8, {.kind = STOP_SPAWN}},
        {CLD_TRAPPED, SIGTRAP | PTRACE_EVENT_EXEC << 8, {.kind = STOP_EXEC}},
        {CLD_EXITED, 3, {.kind = STOP_GONE, .status = 0x300}},
        {CLD_DUMPED, SIGSEGV, {.kind = STOP_GONE, .status = 0x8b}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stop stop = stop_classify(7, cases[i].code, cases[i].status);
        assert_int_equal(stop.kind, cases[i].expected.kind);
        assert_int_equal(stop.signal, cases[i].expected.signal);
        assert_int_equal(stop.status, cases[i].expected.status);
    }
}

static void test_every_row_names_syscalls_of_its_own(UNUSED void **state)
{
    for (const struct syscall_row *row = syscall_rows; row < syscall_rows + syscall_row_count;
         row++) {
        char *rest = test_format("%s", row->names);
        for (char *name; (name = strsep(&rest, " "));) {
            if (syscall_number(MACHINE_X86_64, name) == NO_SYSCALL &&
                syscall_number(MACHINE_I386, name) == NO_SYSCALL)
                test_fail("%s is no syscall", name);
            if (syscall_row_named(name) != row)
                test_fail("%s has two rows", name);
        }
    }
    assert_int_equal(syscall_row_named("bpf")->reaction, UNVOUCHED);
    assert_int_equal(syscall_row_named("no_such_call")->reaction, UNVOUCHED);
    assert_int_equal(syscall_row_of(MACHINE_I386, 168)->reaction, POLLS);
}

static void test_lists_select_by_name_and_class(UNUSED void **state)
{
    static const struct {
        const char *list, *name;
        bool wanted;
    } cases[] = {
        {"%file", "openat", true},    {"%file", "read", false},    {"trace=desc", "read", true},
        {"!%memory", "mmap", false},  {"!%memory", "futex", true}, {"stat", "fstat", false},
        {"%stat", "fstat", true},     {"signal", "kill", true},    {"read,%net", "accept4", true},
        {"%process", "execve", true}, {"all", "rseq", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        DESTROY(syscall_table) struct syscall_table *table = NULL;
        assert_null(syscall_table_create(cases[i].list, &table));
        for (enum machine machine = MACHINE_X86_64; machine < MACHINE_COUNT; machine++)
            assert_int_equal(
                syscall_table_find(table, machine, syscall_number(machine, cases[i].name))->wanted,
                cases[i].wanted);
    }
}

static void test_bytes_are_quoted(UNUSED void **state)
{
    static const char bytes[] = "a\"\\\n\0001\033[\xc3\xa9\xc2\x9b\xff";
    CLEANUP(buffer_deinit) struct buffer out = {0};
    argument_append_quoted(bytes, sizeof bytes - 1, &out);
    assert_string_equal(buffer_string(&out), "\"a\\\"\\\\\\n\\0001\\33[\xc3\xa9\\302\\233\\377\"");
}

static void add_piece(struct buffer *pieces, struct piece piece, const void *bytes)
{
    buffer_append(pieces, &piece, sizeof piece);
    buffer_append(pieces, bytes, piece.size);
    while (pieces->length % 8)
        buffer_append_char(pieces, '\0');
}

static void test_copies_give_what_was_copied_and_no_more(UNUSED void **state)
{
    enum { SIZE = 200 };
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t random = seed;
        char memory[SIZE], read[SIZE];
        bool is_copied[SIZE] = {0};
        CLEANUP(buffer_deinit) struct buffer pieces = {0};
        for (size_t i = 0; i < SIZE; i++)
            memory[i] = (char)random_next(&random);
        for (int i = 0; i < 12; i++) {
            size_t start = random_below(&random, SIZE - 40), size = random_below(&random, 40);
            enum piece_kind kind = i % 3 ? PIECE_MEMORY : PIECE_STACK;
            add_piece(&pieces, (struct piece){start, kind, (uint32_t)size}, memory + start);
            if (kind == PIECE_MEMORY)
                memset(is_copied + start, true, size);
        }
        struct copies copies = {pieces.data, pieces.length, PIECE_MEMORY, NULL};
        size_t start = random_below(&random, SIZE), length = 0;
        while (start + length < SIZE && is_copied[start + length])
            length++;
        assert_int_equal(copies_read(&copies, start, read, sizeof read), length);
        assert_memory_equal(read, memory + start, length);
    }
}

static void test_copied_names_become_paths(UNUSED void **state)
{
    static const struct {
        struct file_piece file;
        char names[16];
        uint32_t size;
        const char *path;
    } cases[] = {
        {{0}, "", 0, "/"},
        {{.is_deleted = true}, "c\0bb\0a", 7, "/a/bb/c (deleted)"},
        {{7, SOCKFS_MAGIC, false}, "", 0, "socket:[7]"},
        {{7, 0x1234, false}, "a", 2, NULL},
        {{0}, "cut short", 3, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(buffer_deinit) struct buffer pieces = {0};
        char room[COPIED_PATH_SIZE];
        uint32_t size = (uint32_t)sizeof cases[i].file + cases[i].size;
        add_piece(&pieces, (struct piece){3, PIECE_DESCRIPTOR, size}, &cases[i]);
        struct copies copies = {pieces.data, pieces.length, PIECE_MEMORY, NULL};
        const char *path = copies_path(&copies, PIECE_DESCRIPTOR, 3, room);
        assert_string_equal(path ? path : "none", cases[i].path ? cases[i].path : "none");
        assert_null(copies_path(&copies, PIECE_DESCRIPTOR, 4, room));
    }
}

static void test_patterns(UNUSED void **state)
{
    static const struct {
        const char *pattern, *path, *symbol;
        const char *shown; /* NULL for no match */
    } cases[] = {
        {"work", "/a", "work.constprop.0.isra.0", "work"},
        {"work", "/a", "work.part.0", "work.part.0"},
        {"work*", "/a", "work.cold", NULL},
        {"work", "/a", "worker", NULL},
        {"main.party", "/a", "main.party", "main.party"},
        {"libc:read", "/lib/libc.so.6", "read", "read"},
        {"libc:read", "/lib/libc-2.9.so", "read", "read"},
        {"libc:read", "/lib/libcrypto.so.3", "read", NULL},
        {"a::get", "/b", "_ZN1a3getEi.llvm.123", "a::get(int)"},
        {"b:a::operator[]", "/b", "_ZN1aixEi", "a::operator[](int)"},
        {"name[abi:cxx11]()", "/b", "_Z4nameB5cxx11v", "name[abi:cxx11]()"},
        {"name", "/b", "_Z4nameB5cxx11v", "name[abi:cxx11]()"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CLEANUP(function_pattern_deinit) struct function_pattern pattern;
        CLEANUP(function_names_deinit) struct function_names names;
        function_pattern_init(&pattern, cases[i].pattern);
        function_names_init(&names, cases[i].symbol);
        bool taken = function_pattern_takes_module(&pattern, cases[i].path) &&
                     function_pattern_takes(&pattern, &names);
        assert_string_equal(taken ? test_own(function_names_shown(&names)) : "none",
                            cases[i].shown ? cases[i].shown : "none");
    }
}

static bool prepare(const char *code, size_t size, struct probed_instruction *out)
{
    DESTROY(decoder) struct decoder *decoder = decoder_create(EM_X86_64);
    struct instruction decoded;
    decoder_decode(decoder, (const uint8_t *)code, size, 0x1000, &decoded);
    return arch_prepare_probe(&decoded, (const uint8_t *)code, 8, out);
}

#define CODE(bytes) bytes, sizeof(bytes) - 1

static void test_moved_instructions_keep_their_operands(UNUSED void **state)
{
    struct probed_instruction instruction;
    uint8_t copy[ARCH_SLOT_SIZE];
    /* movl $0x10, 0x10(%rip), and a negative offset before a byte */
    assert_true(prepare(CODE("\xc7\x05\x10\0\0\0\x10\0\0\0"), &instruction));
    assert_true(arch_move_instruction(&instruction, 0x1000, 0xf00, copy));
    assert_memory_equal(copy, "\xc7\x05\x10\x01\0\0\x10\0\0\0", 10);
    assert_false(arch_move_instruction(&instruction, 0x1000, UINT64_C(1) << 32, copy));
    assert_true(prepare(CODE("\x80\x3d\xf0\xff\xff\xff\x05"), &instruction));
    assert_true(arch_move_instruction(&instruction, 0x1000, 0xfe0, copy));
    assert_memory_equal(copy, "\x80\x3d\x10\0\0\0\x05", 7);

    assert_false(prepare(CODE("\xf0\xff\x07"), &instruction)); /* lock incl (%rdi) */
    assert_false(prepare(CODE("\x9c"), &instruction));         /* pushf */
    assert_false(prepare(CODE("\x0f\x05"), &instruction));     /* syscall */
}

static void test_branches_follow_the_flags(UNUSED void **state)
{
    enum { CARRY = 1, ZERO = 0x40, SIGN = 0x80, OVERFLOW = 0x800 };
    static const struct {
        char opcode;
        uint64_t taken, not_taken;
    } cases[] = {{0x74, ZERO, 0},
                 {0x75, 0, ZERO},
                 {0x72, CARRY, ZERO},
                 {0x77, SIGN, ZERO},
                 {0x7c, OVERFLOW, SIGN | OVERFLOW},
                 {0x7f, SIGN | OVERFLOW, ZERO}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct probed_instruction branch;
        assert_true(prepare((char[]){cases[i].opcode, 0x10}, 2, &branch));
        struct trap_frame taken = {.pc = 0x1000, .flags = cases[i].taken};
        struct trap_frame not_taken = {.pc = 0x1000, .flags = cases[i].not_taken};
        assert_true(arch_emulate(&branch, -1, false, &taken) &&
                    arch_emulate(&branch, -1, false, &not_taken));
        assert_int_equal(taken.pc, 0x1012);
        assert_int_equal(not_taken.pc, 0x1002);
    }
}

/* Runs a random program, and writes down how each call should be recorded. */
struct simulation {
    struct call_pairing pairing;
    struct buffer expected, actual;
    uint64_t random;
    int64_t time;
};

static struct error *write_down(void *context, const struct record *record)
{
    buffer_printf(context, "%u/%d ", record->call.depth, record->call.end);
    return NULL;
}

static bool chance(struct simulation *run, uint64_t one_in)
{
    return random_below(&run->random, one_in) == 0;
}

/* Returns whether it throws. Untraced frames of any size lie between the traced ones. */
static bool simulate_call(struct simulation *run, uint64_t sp, unsigned depth)
{
    pairing_enter(&run->pairing, "f", sp, ++run->time);
    uint64_t frame = sp - 16 * (1 + random_below(&run->random, 1000));
    bool throws = chance(run, 6);
    if (throws)
        pairing_throw(&run->pairing, frame - 8);
    while (!throws && depth < 8 && !chance(run, 3)) {
        throws = simulate_call(run, frame - 8 - 16 * random_below(&run->random, 500), depth + 1);
        if (throws && chance(run, 2)) {
            pairing_land(&run->pairing, frame, ++run->time);
            throws = false;
        }
    }
    if (!throws && chance(run, 4)) {
        pairing_jump(&run->pairing, sp, NEXT_IS_TAIL_CALL);
        throws = simulate_call(run, sp, depth + 1);
    } else if (!throws) {
        pairing_return(&run->pairing, sp, ++run->time);
    }
    buffer_printf(&run->expected, "%u/%d ", depth, throws ? CALL_UNWOUND : CALL_RETURNED);
    return throws;
}

static void test_random_programs_are_paired(UNUSED void **state)
{
    const uint64_t top = 1 << 30;
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct simulation run = {.random = seed};
        run.pairing.sink = (struct record_sink){write_down, &run.actual};
        if (simulate_call(&run, top - 8, 0))
            pairing_land(&run.pairing, top, ++run.time);
        pairing_deinit(&run.pairing);
        assert_string_equal(test_own(buffer_take(&run.actual)),
                            test_own(buffer_take(&run.expected)));
    }
}

static void raise_illegal_instruction(void)
{
    __builtin_trap();
}

static void test_a_breakpoint_that_does_not_trap_is_found_out(void **state UNUSED)
{
    sigset_t child_signal; /* as in psample, or each stop is noticed late */
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    assert_true(probe_cost_of_breakpoints(&arch_plain_breakpoint) > 0);
    struct breakpoint_kind illegal = arch_preferred_breakpoint, other_code = arch_plain_breakpoint;
    illegal.trapping_function = raise_illegal_instruction;
    other_code.signal_code = TRAP_BRKPT;
    assert_int_equal(probe_cost_of_breakpoints(&illegal), 0);
    assert_int_equal(probe_cost_of_breakpoints(&other_code), 0);
    sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_stops_are_classified),
        TEST(test_every_row_names_syscalls_of_its_own),
        TEST(test_lists_select_by_name_and_class),
        TEST(test_bytes_are_quoted),
        TEST(test_copies_give_what_was_copied_and_no_more),
        TEST(test_copied_names_become_paths),
        TEST(test_patterns),
        TEST(test_moved_instructions_keep_their_operands),
        TEST(test_branches_follow_the_flags),
        TEST(test_random_programs_are_paired),
        TEST(test_a_breakpoint_that_does_not_trap_is_found_out),
    };
    return RUN_TESTS(tests);
}
