/* A process that calls exec is one process, and each program that it ran has one row. */
#include "tests/support/scripted.h"

#define REPORT "psample-report --no-debuginfod "

static void announce(struct scripted *script, pid_t pid, const char *name)
{
    scripted_write(script, (struct record){RECORD_PROCESS, .process = {.pid = pid, .name = name}});
}

static void name_main_thread(struct scripted *script, pid_t pid, const char *name)
{
    scripted_write(
        script, (struct record){RECORD_THREAD, .thread = {.pid = pid, .tid = pid, .name = name}});
}

static void take_samples(struct scripted *script, pid_t pid, int count)
{
    while (count--) {
        scripted_round(script);
        scripted_sample(script, pid, 'R', STACK(1));
    }
}

/* In the order in which psample often sees it: the thread's new name comes first. */
static struct scripted shell_becomes_server(void)
{
    struct scripted script = scripted_begin("exec.smp", "shell", NULL);
    name_main_thread(&script, SCRIPTED_PID, "shell");
    take_samples(&script, SCRIPTED_PID, 3);
    name_main_thread(&script, SCRIPTED_PID, "server");
    announce(&script, SCRIPTED_PID, "server");
    name_main_thread(&script, SCRIPTED_PID, "server");
    take_samples(&script, SCRIPTED_PID, 5);
    return script;
}

static void pictures_count_it_once(UNUSED void **state)
{
    struct scripted script = shell_becomes_server();
    scripted_end(&script);
    char *page = run_ok(REPORT "--format html exec.smp");
    assert_contains(page, "\"title\":\"server (pid 100)\"");
    assert_int_equal(count_occurrences(page, "{\"task\":0,\"pid\":100,"), 2);
    assert_contains(run_ok(REPORT "--format flamegraph exec.smp"), "server (pid 100)");
}

static void the_old_program_keeps_its_samples(UNUSED void **state)
{
    struct scripted script = shell_becomes_server();
    scripted_end(&script);
    char *summary = run_ok(REPORT "exec.smp");
    assert_matches(summary, "^ +3 .* shell \\(tid 100\\)$");
    assert_matches(summary, "^ +5 .* server \\(tid 100\\)$");
}

static void an_exec_seen_only_by_its_name_joins_the_same_row(UNUSED void **state)
{
    struct scripted script = shell_becomes_server();
    scripted_write(&script, (struct record){RECORD_EXIT, .exit = {.time = script.time,
                                                                  .pid = SCRIPTED_PID,
                                                                  .tid = SCRIPTED_PID}});
    announce(&script, 200, "shell");
    name_main_thread(&script, 200, "server");
    take_samples(&script, 200, 2);
    scripted_end(&script);
    assert_matches(run_ok(REPORT "exec.smp"), "^ +7 .* server \\(2 threads\\)$");
    assert_contains(run_ok(REPORT "--format html exec.smp"), "\"title\":\"server (2 processes)\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(pictures_count_it_once),
        TEST(the_old_program_keeps_its_samples),
        TEST(an_exec_seen_only_by_its_name_joins_the_same_row),
    };
    return RUN_TESTS(tests);
}
