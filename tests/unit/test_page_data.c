/* What the HTML page holds, as far as that can be told without a browser. */
#include "tests/support/scripted.h"

static void write_call(struct scripted *script, int64_t duration, const char *path,
                       const char *error)
{
    scripted_write(script,
                   (struct record){RECORD_SYSCALL, .syscall = {.time = script->time += NS_PER_US,
                                                               .duration = duration,
                                                               .pid = SCRIPTED_PID,
                                                               .tid = SCRIPTED_PID,
                                                               .name = "openat",
                                                               .arguments = path,
                                                               .result = error ? error : "3",
                                                               .error = error}});
}

static void a_rare_failure_outlasts_a_flood_of_longer_calls(UNUSED void **state)
{
    struct scripted script = scripted_begin("flood.smp", "app", NULL);
    write_call(&script, 1, "/early", "ENOENT");
    write_call(&script, 1, "/quick", NULL);
    for (int i = 0; i < 510000; i++)
        write_call(&script, 500, "/flood", i % 2 ? "EAGAIN" : NULL);
    write_call(&script, 1, "/late", "EACCES");
    scripted_end(&script);
    const char *page = run_ok("psample-report --format html flood.smp");
    assert_true(strstr(page, "(/early) = ENOENT") && strstr(page, "(/late) = EACCES"));
    assert_null(strstr(page, "/quick"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(a_rare_failure_outlasts_a_flood_of_longer_calls)};
    return RUN_TESTS(tests);
}
