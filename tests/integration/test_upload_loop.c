/* The loop in docs/long-running.md, with a stand-in for curl that gives one status. */
#include "tests/support/scripted.h"

static char *upload(const char *status)
{
    return run_ok(": >sent; STATUS=%s PATH=\"$PWD:$PATH\" sh loop; wc -l <sent; ls app.* refused/* "
                  "2>/dev/null; :",
                  status);
}

static void no_file_is_sent_for_ever(UNUSED void **state)
{
    write_text("curl", "#!/bin/sh\necho >>sent\nprintf %s \"$STATUS\"\n");
    run_ok("chmod +x curl; sed -n '/^export DEBUGINFOD_URLS/,/^```/p' %s | sed '1d;$d' >loop",
           source_path("docs/long-running.md"));
    scripted_crowd("run.smp", 1, 2, 1);
    run_ok("for n in 1 2 9; do zstd -q -o app.$n.smp.zst run.smp; done");
    assert_string_equal(upload("503"), "1\napp.1.smp.zst\napp.2.smp.zst\napp.9.smp.zst\n");
    run_ok("touch -d '2 hours ago' app.1.smp.zst");
    assert_string_equal(upload("429"), "1\napp.2.smp.zst\napp.9.smp.zst\nrefused/app.1.smp.zst\n");
    run_ok("rm refused/*; cp app.2.smp.zst app.3.smp.zst");
    assert_string_equal(upload("422"),
                        "2\napp.9.smp.zst\nrefused/app.2.smp.zst\nrefused/app.3.smp.zst\n");
    run_ok("mv refused/app.2* .; rm refused/*; echo damaged >app.1.smp.zst");
    assert_string_equal(upload("200"), "1\napp.9.smp.zst\nrefused/app.1.smp.zst\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(no_file_is_sent_for_ever)};
    return RUN_TESTS(tests);
}
