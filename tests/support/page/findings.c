/* What the page concludes: the verdict and the changes. */
#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

/* Threads 101 and 102 wait for each other, and the rest for 101. */
static void write_deadlock(void)
{
    static const pid_t cycle[] = {101, 102};
    struct scripted script = scripted_begin("deadlock.smp", "bank", NULL);
    scripted_function(&script, 1, "post", "bank.c", 41);
    scripted_function(&script, 2, "queue", "bank.c", 7);
    scripted_round(&script);
    for (pid_t tid = 101; tid <= 150; tid++) {
        scripted_thread(&script, tid, tid == 102 ? hostile_names[2] : "teller");
        scripted_sample(&script, tid, 'S', STACK(tid <= 102 ? 1 : 2));
        scripted_write(&script,
                       (struct record){RECORD_WAIT, .wait = {.time = script.time,
                                                             .since = script.time,
                                                             .pid = SCRIPTED_PID,
                                                             .tid = tid,
                                                             .kind = WAIT_MUTEX,
                                                             .address = tid == 101 ? 0xb0 : 0xa0,
                                                             .holders = {&cycle[tid == 101], 1}}});
    }
    scripted_write(&script,
                   (struct record){RECORD_DEADLOCK, .deadlock = {script.time, {cycle, 2}}});
    scripted_end(&script);
}

void check_wait_graph(struct browser *browser)
{
    write_deadlock();
    run_ok(REPORT "-o deadlock.html deadlock.smp");
    browser_load(browser, "deadlock.html");
    assert_shows(".alarming #verdict-name", "deadlock");
    assert_shows("#inspected", "post");
    assert_shows(".wait-edge.cycle text", "mutex 0xb0\nmutex 0xa0");
    assert_shows(".wait-node.waiter text", "teller and 47 more\nqueue at bank.c:7");
    browser_click(browser, ".wait-node.waiter");
    assert_shows("#chips button", "48 threads");
    assert_shows("#total, #inspected", "48\nqueue");
    browser_press(browser, "Shift+Tab Enter");
    assert_shows("#total, #inspected", "1\npost");
}

/* A run to its end, with 100 rounds in parse and the given number in compute. */
static void write_run(const char *path, int computing)
{
    struct scripted script = scripted_begin(path, "job", NULL);
    scripted_function(&script, 1, "main", "job.c", 1);
    scripted_function(&script, 2, "parse", "job.c", 2);
    scripted_function(&script, 3, hostile_names[2], "job.c", 3);
    scripted_thread(&script, SCRIPTED_PID, "job");
    for (int round = 0; round < 100 + computing; round++) {
        scripted_round(&script);
        scripted_sample(&script, SCRIPTED_PID, 'R', STACK(1, round < 100 ? 2 : 3));
    }
    scripted_write(&script,
                   (struct record){RECORD_EXIT, .exit = {.time = script.time + SCRIPTED_INTERVAL,
                                                         .pid = SCRIPTED_PID,
                                                         .tid = SCRIPTED_PID}});
    scripted_end(&script);
}

static bool flame_is_red(struct browser *browser, double across, int depth)
{
    return atoi(browser_evaluate(
               browser,
               "{ const canvas = document.querySelector('#flame');"
               " const [red, , blue] = canvas.getContext('2d').getImageData(canvas.width * %f, %d, "
               "1, 1).data; red - blue }",
               across, depth * FLAME_ROW + 3)) > 50;
}

void check_changes(struct browser *browser)
{
    write_run("before.smp", 100);
    write_run("after.smp", 300);
    run_ok(REPORT "--diff before.smp -o diff.html after.smp && " REPORT
                  "--diff after.smp -o same.html after.smp");
    browser_load(browser, "diff.html");
    assert_contains(browser_text(browser, "#changes-basis"), "2.00 s then, 4.00 s now");
    assert_shows("#changes tbody tr",
                 test_format("1.00 s|3.00 s|+2.00 s|50.0%%|75.0%%|%s", hostile_names[2]));
    assert_true(flame_is_red(browser, 0.6, 2));
    assert_false(flame_is_red(browser, 0.95, 2));
    browser_click(browser, "#changes-total");
    browser_click(browser, "#changes tbody tr:nth-child(2)");
    assert_shows("#changes tbody tr:nth-child(2), #inspected",
                 "2.00 s|4.00 s|+2.00 s|100.0%|100.0%|main\nmain");
    browser_load(browser, "same.html");
    assert_shows("#changes", "Nothing here changed by more than sampling noise.");
}
