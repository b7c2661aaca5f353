/* --top in a real terminal. */
#include "tests/support/hang_report.h"

#define TMUX "tmux -f /dev/null -S tmux.sock "

static char *screen(void)
{
    return run_ok(TMUX "capture-pane -p");
}

#define AWAIT_TEXT(text) WAIT_UNTIL(strstr(screen(), text))

static void type_line(const char *line)
{
    run_ok(TMUX "send-keys -l '%s'; " TMUX "send-keys Enter", line);
}

/* The server runs as the test's child, and so ends with it. */
static void start_top(pid_t pid)
{
    child_start(TMUX "-D");
    WAIT_UNTIL(run_shell("test -S tmux.sock").status == 0);
    WAIT_UNTIL(
        run_shell(TMUX "-N new-session -d -x 120 -y 30 'PS1=prompt: exec bash --norc'").status ==
        0);
    AWAIT_TEXT("prompt:");
    type_line(test_format("stty -g >before; psample --top -p %d", pid));
    AWAIT_TEXT("WHAT IT DOES");
}

static void assert_terminal_is_back(pid_t target)
{
    AWAIT_TEXT("prompt:");
    type_line("echo status $?; stty -g | cmp - before && echo same mode$((1))");
    AWAIT_TEXT("same mode1");
    assert_contains(screen(), "status 0");
    assert_string_equal(run_ok(TMUX "display -p '#{alternate_on} #{cursor_flag} #{wrap_flag}'"),
                        "0 1 1\n");
    assert_string_equal(run_shell("grep -s 'TracerPid:.[1-9]' /proc/%d/task/*/status", target).out,
                        "");
    assert_string_equal(run_ok("ls"), "before\ntmux.sock\n");
}

static void it_shows_a_deadlock_arise_and_quits_on_q(UNUSED void **state)
{
    struct child *target = start_hung("%s late", fixture_build("waits.c", "gcc -O2 -g"));
    start_top(target->pid);
    AWAIT_TEXT("waits on condition variable work_ready");
    AWAIT_TEXT("idle: ");
    child_send(target, "\n");
    AWAIT_TEXT("deadlock: 2 threads wait for each other");
    assert_matches(screen(), "WHAT IT DOES\n(.* right .*\n)? *[0-9]+ left +S .* waits for mutex "
                             "account\\+0x28, held by thread [0-9]+ \\(right\\)");

    run_ok(TMUX "resize-window -x 60 -y 10");
    AWAIT_TEXT(" more\n");
    assert_matches(screen(), "\\`waits \\(pid ");
    run_ok(TMUX "resize-window -x 120 -y 30; " TMUX "send-keys q");
    assert_terminal_is_back(target->pid);
}

static void it_gives_a_verdict_that_takes_time(UNUSED void **state)
{
    start_top(start_hung("%s queue 2", fixture_build("waits.c", "gcc -O2 -g"))->pid);
    AWAIT_TEXT("blocked: 2 threads wait behind");
    assert_matches(screen(), "watched for [1-9]");
    assert_matches(screen(), " waiter +S +0\\.0% +[1-9][0-9.]* m?s +waits for mutex");
}

static void it_shows_hot_functions_and_quits_on_ctrl_c(UNUSED void **state)
{
    struct child *bank = child_start("%s busy", fixture_build("bank.c", "gcc -O2 -g"));
    child_expect(bank, "ready");
    start_top(bank->pid);
    AWAIT_TEXT("%  compound  [bank]");
    assert_matches(screen(), "^ *[0-9]+ bank +R +[0-9.]+% ");
    run_ok(TMUX "send-keys C-c");
    assert_terminal_is_back(bank->pid);
}

static void it_can_be_suspended_and_ends_with_its_target(UNUSED void **state)
{
    struct child *bank = start_hung("%s", fixture_build("bank.c", "gcc -O2 -g"));
    start_top(bank->pid);
    run_ok(TMUX "send-keys C-z");
    AWAIT_TEXT("Stopped");
    type_line("fg");
    AWAIT_TEXT("q quits");

    /* With no signal from the terminal, only psample can tell its viewer to step aside. */
    run_ok("kill -TSTP $(pgrep -P $(" TMUX "display -p '#{pane_pid}'))");
    WAIT_UNTIL(count_occurrences(screen(), "Stopped") == 2);
    assert_string_equal(run_ok(TMUX "display -p '#{alternate_on}'"), "0\n");
    type_line("fg");
    AWAIT_TEXT("q quits");
    child_kill(bank);
    assert_terminal_is_back(bank->pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HANG_TEST(it_shows_a_deadlock_arise_and_quits_on_q),
        HANG_TEST(it_gives_a_verdict_that_takes_time),
        HANG_TEST(it_shows_hot_functions_and_quits_on_ctrl_c),
        HANG_TEST(it_can_be_suspended_and_ends_with_its_target),
    };
    return RUN_TESTS(tests);
}
