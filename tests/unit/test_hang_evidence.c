#include "tests/support/made_up_system.h"
#include "tests/support/test.h"

#include "base/array.h"
#include "base/random.h"
#include "sampler/inspect/wait/inquiry.h"
#include "sampler/inspect/wait/spin.h"
#include "sampler/target/live/kernel_tables.h"

#include <arpa/inet.h>

static struct file_lock lock_of(const char *line)
{
    struct file_lock lock;
    require(file_lock_parse(line, &lock));
    return lock;
}

static bool blocks(const char *held_line, const char *wanted_line)
{
    struct file_lock held = lock_of(held_line), wanted = lock_of(wanted_line);
    return file_lock_blocks(&held, &wanted);
}

static void file_locks_block_as_in_the_kernel(UNUSED void **state)
{
    const char *wanted = "1:  -> POSIX  ADVISORY  READ 20 fe:01:77 10 19\n";
    assert_true(lock_of(wanted).waiting);
    assert_true(blocks("1: POSIX  ADVISORY  WRITE 10 fe:01:77 19 EOF", wanted));
    assert_true(blocks("1: OFDLCK ADVISORY  WRITE -1 fe:01:77 0 10", wanted));
    assert_false(blocks("1: POSIX  ADVISORY  WRITE 10 fe:01:77 20 EOF", wanted));
    assert_false(blocks("1: POSIX  ADVISORY  READ 10 fe:01:77 0 EOF", wanted));
    assert_false(blocks("1: POSIX  ADVISORY  WRITE 20 fe:01:77 0 EOF", wanted));
    assert_false(blocks("1: POSIX  ADVISORY  WRITE 10 fe:02:77 0 EOF", wanted));
    assert_false(blocks("1: FLOCK  ADVISORY  WRITE 10 fe:01:77 0 EOF", wanted));
    assert_false(blocks("1: -> POSIX  ADVISORY  WRITE 10 fe:01:77 0 EOF", wanted));
    struct file_lock lock;
    assert_false(file_lock_parse("1: LEASE  ACTIVE    READ 10 fe:01:77 0 EOF", &lock));
    assert_false(file_lock_parse("1: POSIX  ADVISORY  WRITE 10 fe:01:77\n0 EOF", &lock));
}

static void socket_lines_give_addresses_and_queues(UNUSED void **state)
{
    struct inet_socket four, six;
    char text[INET6_ADDRSTRLEN];
    require(inet_socket_parse("  3: 0100007F:1F90 0200000A:C350 01 00000010:00000020 00:00000000 "
                              "00000000  1000        0 4242 1 0",
                              &four));
    assert_string_equal(inet_ntop(AF_INET6, &four.remote.address, text, sizeof text),
                        "::ffff:10.0.0.2");
    assert_int_equal(four.local.port, 8080);
    assert_int_equal(four.send_queue, 16);
    assert_int_equal(four.receive_queue, 32);
    assert_int_equal(four.inode, 4242);
    require(inet_socket_parse("0: 0000000000000000FFFF00000100007F:1F90 "
                              "00000000000000000000000001000000:0001 01 0:0 0:0 0 0 0 9",
                              &six));
    assert_memory_equal(&six.local, &four.local, sizeof six.local);
    assert_string_equal(inet_ntop(AF_INET6, &six.remote.address, text, sizeof text), "::1");
    assert_false(
        inet_socket_parse("  sl  local_address rem_address   st tx_queue rx_queue", &four));
}

enum { IMAGE_BASE = 0x10000, IMAGE_WORDS = 24, OBJECT_WORD = 8 };

struct image_target {
    struct target target;
    const uint32_t *words;
};

static size_t read_image(const struct target *target, uint64_t address, void *out, size_t size)
{
    if (address < IMAGE_BASE || address + size > IMAGE_BASE + IMAGE_WORDS * sizeof(uint32_t))
        return 0;
    memcpy(out, (const char *)((const struct image_target *)target)->words + (address - IMAGE_BASE),
           size);
    return size;
}

static void objects_are_told_apart_by_their_memory(UNUSED void **state)
{
    enum { PLAIN = 0, BITSET = 9 };
    static const struct {
        enum wait_kind kind;
        uint32_t operation, futex_word, words[12];
    } cases[] = {
        /* From the futex on, each of these condition variables reads as a semaphore. */
        {WAIT_CONDVAR, BITSET, 8, {6, 0, 1, 0, 0, 0, 4, 8, 0, 1}},
        {WAIT_CONDVAR, BITSET, 10, {6, 0, 2, 0, 2, 0, 0, 0, 4, 8, 0, 1}},
        {WAIT_SEMAPHORE, BITSET, 0, {0, 1, 0}},
        {WAIT_MUTEX, PLAIN, 0, {2, 0, 77, 1}},
        {WAIT_FUTEX, PLAIN, 0, {2, 0, 77, 1, 0x5000}},
        {WAIT_BARRIER, PLAIN, 1, {3, 2, 2, 0, 2}},
    };
    const struct libc_code libc = {.oldest = LIBC_VERSION(2, 36, 0),
                                   .newest = LIBC_VERSION(2, 36, 0)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint32_t image[IMAGE_WORDS] = {0};
        memcpy(image + OBJECT_WORD, cases[i].words, sizeof cases[i].words);
        uint64_t address = IMAGE_BASE + OBJECT_WORD * sizeof *image;
        static const struct target_ops ops = {.read_memory = read_image};
        struct image_target target = {{.ops = &ops, .machine = MACHINE_X86_64}, image};
        struct futex_wait wait = {.target = &target.target,
                                  .address = address + cases[i].futex_word * sizeof *image,
                                  .expected = cases[i].words[cases[i].futex_word],
                                  .command = cases[i].operation,
                                  .private = true};
        struct futex_object object = {.kind = WAIT_FUTEX, .address = wait.address};
        assert_int_equal(glibc_locks.identify(&wait, &libc, &object), cases[i].kind != WAIT_FUTEX);
        assert_string_equal(wait_kind_name(object.kind), wait_kind_name(cases[i].kind));
        assert_int_equal(object.address, address);
        assert_int_equal(object.owner, cases[i].kind == WAIT_MUTEX ? 77 : 0);
    }
}

enum loop { FLAG, ENDLESS_COUNT, ENDLESS_HASH, RESTARTING_INDEX, WIDE_CODE };

static enum spin_state judge_loop_of(enum loop loop, int samples, uint64_t instructions,
                                     uint64_t seed)
{
    DESTROY(spin_watch) struct spin_watch *watch = spin_watch_create();
    for (int i = 1; i <= samples; i++) {
        struct snapshot snapshot = {
            .machine = MACHINE_X86_64, .syscall = NO_SYSCALL, .time = i * 10 * NS_PER_MS};
        const uint64_t values[] = {[FLAG] = 0,
                                   [ENDLESS_COUNT] = 1000003 * (uint64_t)i,
                                   [ENDLESS_HASH] = random_next(&seed),
                                   [RESTARTING_INDEX] = random_below(&seed, 100000),
                                   [WIDE_CODE] = (uint64_t)i};
        uint64_t pc = 0x1000 + 4 * random_below(&seed, instructions);
        registers_set(&snapshot.registers, machine_info(MACHINE_X86_64)->pc, pc);
        registers_set(&snapshot.registers, 0, values[loop]);
        spin_watch_add(
            watch, NULL, &snapshot,
            &(struct call_stack){(struct stack_frame[]){{pc, 0}, {0x9000, 0}}, 2, STACK_WHOLE});
    }
    return spin_watch_judge(watch);
}

static enum spin_state judge_loop(enum loop loop, int samples)
{
    return judge_loop_of(loop, samples, loop == WIDE_CODE ? 1000 : 3, 1);
}

/* On a crowded machine, a look has so few samples that hardly two are at one instruction. */
static void few_samples_do_not_hide_a_restart(UNUSED void **state)
{
    enum { LOOKS = 2000 };
    int alarms = 0;
    for (uint64_t seed = 1; seed <= LOOKS; seed++) {
        int samples = 8 + (int)(seed % 32);
        alarms += judge_loop_of(RESTARTING_INDEX, samples, 30, seed) == SPIN_COUNTING;
        if (samples >= 10)
            assert_int_equal(judge_loop_of(ENDLESS_COUNT, samples, 30, seed), SPIN_COUNTING);
    }
    assert_in_range(alarms, 0, LOOKS / 1000);
}

static void a_break_does_not_lengthen_a_spin(UNUSED void **state)
{
    DESTROY(spin_watch) struct spin_watch *watch = spin_watch_create();
    struct snapshot snapshot = {
        .machine = MACHINE_X86_64, .syscall = NO_SYSCALL, .count = 1, .time = NS_PER_SECOND};
    registers_set(&snapshot.registers, machine_info(MACHINE_X86_64)->pc, 0x1000);
    spin_watch_add(watch, NULL, &snapshot, &(struct call_stack){0});
    spin_watch_skip_break(watch, (struct pace_break){5 * NS_PER_SECOND, 3 * NS_PER_SECOND});
    assert_int_equal(spin_watch_start(watch), 4 * NS_PER_SECOND);
}

static void a_loop_that_starts_again_is_work(UNUSED void **state)
{
    assert_int_equal(judge_loop(FLAG, 3), SPIN_UNDECIDED);
    assert_int_equal(judge_loop(FLAG, 40), SPIN_REPEATING);
    assert_int_equal(judge_loop(ENDLESS_COUNT, 200), SPIN_COUNTING);
    assert_int_equal(judge_loop(ENDLESS_HASH, 40), SPIN_COUNTING);
    assert_int_equal(judge_loop(RESTARTING_INDEX, 40), SPIN_WORKING);
    assert_int_equal(judge_loop(WIDE_CODE, 40), SPIN_WORKING);
}

/* A count in rax, with some samples taken in the kernel. `syscall` leaves the pc in rcx. */
static enum spin_state judge_count_caught_in_kernel(uint64_t rcx, int samples)
{
    made_up_reset();
    const struct made_up_process *process = made_up_process(1, MACHINE_X86_64, false);
    DESTROY(spin_watch) struct spin_watch *watch = spin_watch_create();
    for (int i = 1; i <= 40; i++) {
        struct snapshot snapshot = {.machine = MACHINE_X86_64,
                                    .syscall = NO_SYSCALL,
                                    .count = 1,
                                    .time = i * 10 * NS_PER_MS,
                                    .in_kernel = i <= samples};
        registers_set(&snapshot.registers, machine_info(MACHINE_X86_64)->pc, 0x1000);
        registers_set(&snapshot.registers, 0, (uint64_t)i);
        registers_set(&snapshot.registers, 2, rcx);
        spin_watch_add(watch, &process->target, &snapshot, &(struct call_stack){0});
    }
    return spin_watch_judge(watch);
}

static void an_interrupt_is_no_call_that_moved_data(UNUSED void **state)
{
    assert_int_equal(judge_count_caught_in_kernel(0x1000, 1), SPIN_WORKING);
    assert_int_equal(judge_count_caught_in_kernel(7, 1), SPIN_COUNTING);
    assert_int_equal(judge_count_caught_in_kernel(7, 20), SPIN_WORKING);
}

/* On aarch64 only the code tells: x8 may hold any small number. */
static enum spin_state judge_aarch64_after(uint32_t instruction)
{
    enum { CALL_NUMBER = 8 };
    made_up_reset();
    struct made_up_process *process = made_up_process(1, MACHINE_AARCH64, false);
    made_up_write(process, MADE_UP_MEMORY, &instruction, sizeof instruction);
    DESTROY(spin_watch) struct spin_watch *watch = spin_watch_create();
    for (int i = 1; i <= 40; i++) {
        struct snapshot snapshot = {.machine = MACHINE_AARCH64,
                                    .syscall = NO_SYSCALL,
                                    .count = 1,
                                    .time = i * 10 * NS_PER_MS,
                                    .in_kernel = i == 1};
        registers_set(&snapshot.registers, machine_info(MACHINE_AARCH64)->pc,
                      MADE_UP_MEMORY + sizeof instruction);
        registers_set(&snapshot.registers, 0, 1);
        registers_set(&snapshot.registers, CALL_NUMBER, 63);
        spin_watch_add(watch, &process->target, &snapshot, &(struct call_stack){0});
    }
    return spin_watch_judge(watch);
}

static void on_aarch64_an_interrupt_is_told_by_the_code(UNUSED void **state)
{
    const uint32_t svc = 0xd4000001, nop = 0xd503201f;
    assert_int_equal(judge_aarch64_after(svc), SPIN_WORKING);
    assert_int_equal(judge_aarch64_after(nop), SPIN_REPEATING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(file_locks_block_as_in_the_kernel),
        TEST(socket_lines_give_addresses_and_queues),
        TEST(objects_are_told_apart_by_their_memory),
        TEST(a_loop_that_starts_again_is_work),
        TEST(few_samples_do_not_hide_a_restart),
        TEST(a_break_does_not_lengthen_a_spin),
        TEST(on_aarch64_an_interrupt_is_told_by_the_code),
        TEST(an_interrupt_is_no_call_that_moved_data),
    };
    return RUN_TESTS(tests);
}
