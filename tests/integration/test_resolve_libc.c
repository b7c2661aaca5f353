/* The distribution's C library, with its compressed debug file in /usr/lib/debug. */
#include "base/array.h"
#include "tests/support/call_sites.h"

static void functions_go_by_the_names_that_people_know(void **state UNUSED)
{
    static const char *const names[] = {"read",
                                        "write",
                                        "poll",
                                        "malloc",
                                        "free",
                                        "fopen",
                                        "getpid",
                                        "epoll_wait",
                                        "pthread_mutex_lock",
                                        "clock_nanosleep",
                                        "__libc_start_main"};
    char *path = run_ok("ldd /bin/sh | awk '/libc.so/ { printf \"%%s\", $3 }'");
    struct resolved_module *module = call_sites_module(
        NULL, (struct module_identity){.path = path, .build_id = build_id_of(path)});
    if (module_status(module)->detail != DETAIL_LINES) {
        call_sites_release();
        test_skip("the debug file of this C library is not installed");
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t address;
        struct resolution resolution;
        require(module_symbol_address(module, names[i], &address));
        module_resolve(module, address, &resolution);
        const struct source_frame *frame = &resolution.frames[resolution.frame_count - 1];
        assert_string_equal(frame->function, names[i]);
        if (resolution.frame_count > 1) /* such as __libc_read inside read */
            assert_lacks(frame[-1].function, test_format("_libc_%s", names[i]));
        require(frame->line);
        assert_lacks(frame->file, "./");
    }
    call_sites_release();
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(functions_go_by_the_names_that_people_know)};
    return RUN_TESTS(tests);
}
