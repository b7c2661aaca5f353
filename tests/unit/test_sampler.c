/* The parts of the sampler that need no process. */
#include "base/random.h"
#include "sampler/rounds/cpu_account.h"
#include "sampler/rounds/schedule.h"
#include "sampler/target/live/attach.h"
#include "tests/support/test.h"

static void a_name_may_imitate_the_fields_after_it(void **state UNUSED)
{
    struct thread_stat stat;
    assert_true(thread_stat_parse("7 (a) R 9 (\n) S 3 7 7 0 -1 4194368 1 0 0 0 0 0 0 0 20 0 5 0 "
                                  "1234 1 1 18446744073709551615 1 1 140000 0 0\n",
                                  &stat));
    assert_string_equal(stat.name, "a) R 9 (\n");
    assert_int_equal(stat.state, 'S');
    assert_int_equal(stat.parent, 3);
    assert_int_equal(stat.thread_count, 5);
    assert_int_equal(stat.main_stack_top, 140000);
    assert_true(stat.forked_without_exec);
    assert_false(thread_stat_parse("7 (cut) S 3 7", &stat));
}

static void positions_come_in_three_forms(void **state UNUSED)
{
    struct thread_position at;
    assert_true(thread_position_parse("running\n", &at) && at.running);
    assert_true(thread_position_parse("-1 0x7f00 0x4010\n", &at));
    assert_true(at.syscall == NO_SYSCALL && at.sp == 0x7f00 && at.pc == 0x4010);
    assert_true(thread_position_parse("202 0x1 0x2 0x3 0x4 0x5 0x6 0x7f00 0x4010\n", &at));
    assert_true(at.syscall == 202 && at.arguments[5] == 6 && at.pc == 0x4010);
    assert_false(thread_position_parse("202 0x1 0x2\n", &at));
}

static void status_gives_the_innermost_ids(void **state UNUSED)
{
    struct thread_status status;
    assert_true(
        thread_status_parse("Name:\tx\\nTgid:\t1\nTgid:\t500\nPid:\t501\nTracerPid:\t9\n"
                            "Uid:\t33\t33\t33\t33\nNStgid:\t500\t40\t1\nNSpid:\t501\t41\t2\n",
                            &status));
    assert_true(status.pid == 500 && status.tracer == 9 && status.uid == 33);
    assert_true(status.inner_pid == 1 && status.inner_tid == 2);
}

static void kernel_stacks_tell_whether_a_call_is_under_way(void **state UNUSED)
{
    const struct {
        const char *text;
        enum kernel_position position;
    } cases[] = {
        {"[<0>] irqentry_exit+0x1/0x6\n[<0>] asm_sysvec_apic_timer_interrupt+0x16/0x20\n",
         KERNEL_POSITION_OUTSIDE_CALLS},
        {"[<0>] exit_to_user_mode_loop+0x6/0x55\n[<0>] do_syscall_64+0x2/0x3\n",
         KERNEL_POSITION_OUTSIDE_CALLS},
        {"[<0>] read_zero+0x6/0x55\n[<0>] do_syscall_64+0x2/0x3\n", KERNEL_POSITION_IN_CALL},
        /* Preempted by an interrupt, in the middle of a call. */
        {"[<0>] asm_sysvec_apic_timer_interrupt+0x1/0x2\n[<0>] do_syscall_64+0x2/0x3\n",
         KERNEL_POSITION_IN_CALL},
        {"[<0>] read_zero+0x6/0x55\n[<0>] asm_int80_emulation+0x2/0x3\n", KERNEL_POSITION_IN_CALL},
        {"[<0>] do_notify_resume+0x1/0x2\n[<0>] el0_svc+0x1/0x2\n[<0>] el0t_64_sync+0x1/0x2\n",
         KERNEL_POSITION_OUTSIDE_CALLS},
        {"[<0>] el0_interrupt+0x1/0x2\n[<0>] el0t_64_irq+0x1/0x2\n", KERNEL_POSITION_OUTSIDE_CALLS},
        {"[<0>] clear_huge_page+0x1/0x2\n[<0>] el0_da+0x1/0x2\n[<0>] el0t_64_sync+0x1/0x2\n",
         KERNEL_POSITION_OUTSIDE_CALLS},
        {"[<0>] el1h_64_irq+0x1/0x2\n[<0>] el0_svc+0x1/0x2\n[<0>] el0t_64_sync+0x1/0x2\n",
         KERNEL_POSITION_IN_CALL},
        {"[<0>] 0xffffffff81000000\n", KERNEL_POSITION_UNKNOWN},
        {"", KERNEL_POSITION_UNKNOWN},
    };
    char call[CALL_NAME_SIZE];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(kernel_position_parse(cases[i].text, call), cases[i].position);
        assert_string_equal(call, "");
    }
    kernel_position_parse("[<0>] __sys_sendmsg+0x1/0x2\n[<0>] __x64_sys_sendmmsg+0x1/0x2\n"
                          "[<0>] x64_sys_call+0x1/0x2\n[<0>] do_syscall_64+0x2/0x3\n",
                          call);
    assert_string_equal(call, "sendmmsg");
}

static void the_charge_time_is_exact(void **state UNUSED)
{
    int64_t time;
    assert_true(charge_time_parse(
        "a (7, #threads: 1)\n---\nse.exec_start        :   588395.029547\n", &time));
    assert_int_equal(time, 588395029547);
    assert_false(charge_time_parse("\nse.exec_start: (7, #threads: 1)\n", &time));
}

/* A thread is on a CPU, waits for one or is blocked for a millisecond at a time, and is looked at
 * every ten. */
static void samples_on_a_cpu_add_up_to_the_cpu_time(void **state UNUSED)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        uint64_t random = seed, runs = 1 + random_below(&random, 99);
        uint64_t waits = seed % 3 ? random_below(&random, 100 - runs) : 0, on_cpu = 0, waiting = 0;
        struct cpu_claim claim = {.count = 1, .round_count = 1, .interval = 10 * NS_PER_MS};
        struct run_mark mark = {.run_count = 1};
        struct cpu_account account;
        cpu_account_init(&account, &mark, 0, claim.interval, seed);
        const int64_t rounds = 10000;
        for (int64_t now = NS_PER_MS; now <= rounds * claim.interval; now += NS_PER_MS) {
            uint64_t draw = random_below(&random, 100);
            mark.run_time += draw < runs ? NS_PER_MS : 0;
            mark.wait_time += draw >= runs && draw < runs + waits ? NS_PER_MS : 0;
            if (now % claim.interval)
                continue;
            cpu_account_update(&account, &mark, now);
            if (draw < runs + waits)
                ++*(cpu_account_divide(&account, &claim) ? &waiting : &on_cpu);
        }
        assert_in_range(on_cpu + 200, runs * 100, runs * 100 + 400);
        assert_in_range(waiting + 200, waits * 100, waits * 100 + 400);
    }
}

/* Forty threads share a CPU for two rounds of a second each, as when psample is starved too. */
static void long_rounds_find_no_more_cpu_than_there_is(void **state UNUSED)
{
    enum { THREADS = 40, COUNT = 200, ROUNDS = 2 };
    const int64_t interval = 5 * NS_PER_MS, length = COUNT * interval, run = length / THREADS;
    for (int visited = 0; visited < 1 << ROUNDS; visited++) {
        uint32_t on_cpu = 0;
        for (uint64_t thread = 0; thread < THREADS; thread++) {
            struct cpu_account account;
            struct run_mark mark = {0};
            cpu_account_init(&account, &mark, 0, interval, thread);
            for (int round = 0; round < ROUNDS; round++) {
                mark.run_time += (uint64_t)run;
                mark.wait_time += (uint64_t)(length - run);
                cpu_account_update(&account, &mark, (round + 1) * length);
                struct cpu_claim claim = {
                    .count = COUNT, .round_count = COUNT, .interval = interval};
                if (visited >> round & 1)
                    claim.evidence = thread ? CPU_SEEN_WAITING : CPU_SEEN_ON;
                on_cpu += COUNT - cpu_account_divide(&account, &claim);
            }
        }
        assert_in_range(on_cpu, ROUNDS * COUNT * 3 / 4, ROUNDS * COUNT * 5 / 4);
    }
}

static void assert_explained(struct refusal refusal, const char *words)
{
    DESTROY(error) struct error *error = attach_explain(&refusal);
    assert_contains(error->message, words);
}

static void each_refusal_has_its_remedy(void **state UNUSED)
{
    assert_explained((struct refusal){5, 1000, 1000, false, 1}, "kernel.yama.ptrace_scope=0");
    assert_explained((struct refusal){5, 0, 0, true, 3}, "until the next boot");
    assert_explained((struct refusal){5, 1000, 33, false, 1}, "another user (uid 33)");
    assert_explained((struct refusal){5, 0, 33, false, 0}, "--cap-add SYS_PTRACE");
    assert_explained((struct refusal){5, 1000, 1000, false, 0}, "not dumpable");
}

/* Rounds cost 20 times as much while the target is busy, which is a quarter of the time. */
static void a_lowered_rate_keeps_proportions(void **state UNUSED)
{
    const int64_t period = 400 * NS_PER_MS, length = 250 * period;
    for (uint64_t seed = 0; seed < 5; seed++) {
        struct schedule schedule;
        uint64_t busy = 0, all = 0, rounds = 0, lost = 0;
        schedule_init(&schedule, NS_PER_MS, 0, seed);
        for (int64_t now = 0; now < length; rounds++) {
            uint32_t count = schedule_claim(&schedule, now, &lost);
            bool is_busy = now % period < period / 4;
            int64_t cost = (is_busy ? 2000 : 100) * NS_PER_US;
            busy += is_busy ? count : 0;
            all += count;
            schedule_plan(&schedule, cost);
            now = now + cost > schedule.due ? now + cost : schedule.due;
        }
        assert_in_range(all, 99990, 100010);
        assert_in_range(busy * 1000 / all, 240, 260);
        assert_true(rounds < all * 9 / 10 && lost == 0);
    }
}

static void a_long_gap_is_lost_not_credited(void **state UNUSED)
{
    struct schedule schedule;
    uint64_t lost = 0;
    schedule_init(&schedule, NS_PER_MS, 0, 1);
    assert_int_equal(schedule_claim(&schedule, 5 * NS_PER_SECOND, &lost), 1);
    assert_int_equal(lost, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_name_may_imitate_the_fields_after_it),
        TEST(positions_come_in_three_forms),
        TEST(status_gives_the_innermost_ids),
        TEST(kernel_stacks_tell_whether_a_call_is_under_way),
        TEST(the_charge_time_is_exact),
        TEST(samples_on_a_cpu_add_up_to_the_cpu_time),
        TEST(each_refusal_has_its_remedy),
        TEST(long_rounds_find_no_more_cpu_than_there_is),
        TEST(a_lowered_rate_keeps_proportions),
        TEST(a_long_gap_is_lost_not_credited),
    };
    return RUN_TESTS(tests);
}
