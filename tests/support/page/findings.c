/* What the page concludes: the verdict, the changes, locks and stalls. */
#include "tests/support/page/checks.h"
#include "tests/support/scripted.h"

/* Threads 101 and 102 wait for each other, and the rest for 101. */
static void write_deadlock(bool inferred)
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
                                                             .holders_inferred = inferred,
                                                             .address = tid == 101 ? 0xb0 : 0xa0,
                                                             .holders = {&cycle[tid == 101], 1}}});
    }
    scripted_write(&script,
                   (struct record){RECORD_DEADLOCK, .deadlock = {script.time, {cycle, 2}}});
    scripted_end(&script);
}

void check_wait_graph(struct browser *browser)
{
    write_deadlock(false);
    run_ok(REPORT "-o deadlock.html deadlock.smp");
    browser_load(browser, "deadlock.html");
    assert_shows(".alarming #verdict-name", "deadlock");
    assert_shows("#certainty, .wait-edge.inferred", "proved");
    assert_shows("#inspected", "post");
    assert_shows(".wait-edge.cycle text", "mutex 0xb0\nmutex 0xa0");
    assert_shows(".wait-node.waiter text", "teller and 47 more\nqueue at bank.c:7");
    browser_click(browser, ".wait-node.waiter");
    assert_shows("#chips button", "48 threads");
    assert_shows("#total, #inspected", "48\nqueue");
    browser_press(browser, "Shift+Tab Enter");
    assert_shows("#total, #inspected", "1\npost");
    assert_matches(browser_text(browser, "#wait-stack"),
                   "waits for mutex 0x[ab]0, held by .*post at bank.c:41");

    write_deadlock(true);
    run_ok(REPORT "-o deadlock.html deadlock.smp");
    browser_load(browser, "deadlock.html");
    assert_shows("#certainty", "inferred");
    assert_shows(".wait-edge.cycle.inferred text", "mutex 0xb0\ninferred\nmutex 0xa0\ninferred");
}

static void write_runtime_frame(struct scripted *script, uint32_t id, const char *language,
                                const char *function, const char *file, bool library)
{
    scripted_write(script,
                   (struct record){RECORD_RUNTIME_FRAME, .runtime_frame = {.id = id,
                                                                           .language = language,
                                                                           .function = function,
                                                                           .file = file,
                                                                           .line = 10 * id,
                                                                           .library = library}});
}

/* The one thread is idle, and two goroutines want each other's mutexes. */
void check_task_verdict(struct browser *browser)
{
    struct scripted script = scripted_begin("go.smp", "server", NULL);
    scripted_function(&script, 1, "runtime.futex", "sys.s", 1);
    write_runtime_frame(&script, 1, "go", "main.transfer", "main.go", false);
    scripted_thread(&script, SCRIPTED_PID, "server");
    scripted_round(&script);
    scripted_sample(&script, SCRIPTED_PID, 'S', STACK(1));
    scripted_write(&script, (struct record){RECORD_TASK_LIST,
                                            .task_list = {script.time, SCRIPTED_PID, "go", NULL}});
    const struct stack_frame frame = {1, FRAME_RUNTIME};
    for (pid_t place = 0; place < 3; place++) {
        const pid_t holder = 1 - place;
        scripted_write(&script,
                       (struct record){RECORD_TASK, .task = {.pid = SCRIPTED_PID,
                                                             .id = 7 + (uint64_t)place,
                                                             .stack = {&frame, 1, STACK_WHOLE},
                                                             .waits = place < 2,
                                                             .kind = WAIT_MUTEX,
                                                             .type = "Mutex",
                                                             .object = place ? "main.a" : "main.b",
                                                             .holders = {&holder, place < 2},
                                                             .holders_inferred = true}});
    }
    scripted_end(&script);
    run_ok(REPORT "-o go.html go.smp");
    browser_load(browser, "go.html");
    assert_shows("#verdict-name, #certainty, #verdict-text",
                 "deadlock\ninferred\n2 goroutines wait for each other");
    assert_shows(".wait-node .label", "goroutine 7\ngoroutine 8");
    assert_shows(".wait-edge.cycle text", "Mutex main.b\ninferred\nMutex main.a\ninferred");
    browser_click(browser, ".wait-node");
    assert_shows("#wait-stack p, #wait-stack li",
                 "goroutine 7 waits for Mutex main.b, held by goroutine 8 "
                 "(inferred)\nmain.transfer at main.go:10");
}

/* One sample, in the language's library, and then the end. */
void check_short_script(struct browser *browser)
{
    struct scripted script = scripted_begin("script.smp", "python3", NULL);
    write_runtime_frame(&script, 1, "python", "loads", "json/__init__.py", true);
    write_runtime_frame(&script, 2, "python", "read_config", "app.py", false);
    scripted_thread(&script, SCRIPTED_PID, "python3");
    scripted_round(&script);
    const struct stack_frame frames[] = {{1, FRAME_RUNTIME}, {2, FRAME_RUNTIME}};
    scripted_write(&script,
                   (struct record){RECORD_SAMPLE, .sample = {.time = script.time,
                                                             .tid = SCRIPTED_PID,
                                                             .state = 'R',
                                                             .syscall = NO_SYSCALL,
                                                             .count = 1,
                                                             .stack = {frames, 2, STACK_WHOLE}}});
    scripted_write(&script,
                   (struct record){RECORD_EXIT, .exit = {.time = script.time + 11 * NS_PER_MS,
                                                         .pid = SCRIPTED_PID,
                                                         .tid = SCRIPTED_PID}});
    scripted_end(&script);
    run_ok(REPORT "-o script.html script.smp");
    browser_load(browser, "script.html");
    assert_shows("#verdict-name", "ended");
    assert_lacks(browser_text(browser, "#verdict"), "without a pause");
    assert_shows("#inspected, #source .line-number, #callees td.name", "read_config\n20\nloads");
    assert_shows("#functions td.module", "python\npython");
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

static void write_request_round(struct scripted *script, int round)
{
    const struct lock_identity lock = {SCRIPTED_PID, 0xa0, NULL};
    bool stalls = round >= 300 && round < 330;
    scripted_round(script);
    scripted_sample(script, 101, stalls ? 'S' : 'R',
                    stalls ? STACK(1, 4) : STACK(1, 2 + (unsigned)round % 2));
    scripted_sample(script, 102, 'R', stalls ? STACK(5, 6) : STACK(5));
    if (!stalls)
        return;
    scripted_write(script,
                   (struct record){RECORD_LOCK_WAIT,
                                   .lock_wait = {.tid = 101, .lock = lock, .kind = WAIT_MUTEX}});
    scripted_write(script, (struct record){
                               RECORD_LOCK_HOLD,
                               .lock_hold = {.tid = 102, .lock = lock, .evidence = HOLD_RECORDED}});
}

/* A server waits once, for 300 ms from second 3, while another thread rebuilds an index. */
void check_locks_and_stalls(struct browser *browser)
{
    static const char *const names[] = {"serve",   "parse",    "reply",
                                        "look_up", "maintain", "rebuild"};
    struct scripted script = scripted_begin("stall.smp", "app", NULL);
    for (unsigned i = 0; i < 6; i++)
        scripted_function(&script, i + 1, names[i], "app.c", i + 1);
    scripted_thread(&script, 101, "server");
    scripted_thread(&script, 102, "janitor");
    for (int round = 0; round < 1000; round++)
        write_request_round(&script, round);
    scripted_end(&script);
    run_ok(REPORT "-o stall.html stall.smp");
    browser_load(browser, "stall.html#lock=-1");
    assert_matches(browser_text(browser, "#locks tbody tr"), "^300 ms\\|1\\|mutex 0xa0\\|rebuild");
    browser_click(browser, "#locks tbody tr");
    assert_matches(browser_text(browser, "#lock-stacks p, #lock-stacks li"),
                   "^300 ms \\(100.0%\\): thread 102 \\(janitor\\), running\nrebuild at app.c:6\n"
                   "maintain at app.c:5\n300 ms \\(100.0%\\): thread 101 \\(server\\)\nlook_up");

    browser_click(browser, "#stalls th.module");
    browser_click(browser, "#stalls th.module");
    assert_shows("#stalls tbody tr:first-child",
                 "3.000 s|300 ms|server 101|waits for mutex 0xa0, in look_up");
    browser_click(browser, "#stalls tbody tr");
    browser_reload(browser);
    assert_shows("#chips button", "2.925 s to 3.375 s\nserver 101");
    assert_matches(browser_text(browser, "#stall-stacks"), "Held by.*janitor.*rebuild at app.c:6");
    assert_contains(tooltip_at(browser, on_timeline(browser, 0.5, 10)), "waiting for a lock");
}

void check_folded_input(struct browser *browser)
{
    write_text("other.folded", "main;work 7\nmain;wait 3\n");
    run_ok(REPORT "-o other.html other.folded");
    browser_load(browser, "other.html");
    assert_shows("#functions tbody tr:first-child td:first-child", "70.0%");
    assert_int_equal(width_of(browser, "#timeline-panel") + width_of(browser, "#duration"), 0);
    assert_gives("/running|blocked/i.test(document.body.innerText)", "false");
    assert_lacks(run_ok(REPORT "--format flamegraph other.folded"), "running");
}
