/* A real debuginfod server. It cannot be bound to one address, so each test moves to a network of
 * its own that has only the loopback device. */
#include "tests/support/call_sites.h"
#include "tests/support/cores.h"
#include "tests/support/scripted.h"

#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define PORT 8002
#define SERVED_BUILD                                                                            \
    "mkdir src served; cp $S/call_sites.[ch] $S/fixture.h src; S=$PWD/src; build 'gcc -O2 -g';" \
    "objcopy --only-keep-debug program served/program.debug; strip program; cp program served"

static void isolate(void)
{
    if (unshare(CLONE_NEWNET) != 0)
        test_skip("cannot make a network namespace");
    CLEANUP_FD int control = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    require(ioctl(control, SIOCSIFFLAGS, &loopback) == 0);
    setenv("no_proxy", "127.0.0.1", 1);
    setenv("DEBUGINFOD_URLS", test_format("http://127.0.0.1:%d", PORT), 1);
    setenv("DEBUGINFOD_CACHE_PATH", test_format("%s/client", getenv("XDG_CACHE_HOME")), 1);
    setenv("DEBUGINFOD_TIMEOUT", "60", 1);
    run_ok("mkdir -p \"$XDG_CACHE_HOME\"");
}

static struct child *serve(const char *build_id)
{
    struct child *server =
        child_start("env -u DEBUGINFOD_URLS debuginfod -d :memory: -p %d -c 1 -F served", PORT);
    WAIT_UNTIL(run_shell("rm -rf probe; export DEBUGINFOD_CACHE_PATH=$PWD/probe;"
                         "debuginfod-find debuginfo %s && debuginfod-find executable %s",
                         build_id, build_id)
                   .status == 0);
    return server;
}

static void binary_debug_file_and_source_are_downloaded(void **state UNUSED)
{
    isolate();
    char *printed = call_sites_build(SERVED_BUILD);
    struct module_identity identity = {.path = "/gone/program", .build_id = build_id_of("program")};
    serve(identity.build_id);
    call_sites_check(
        call_sites_module(&(struct resolver_settings){.no_debuginfod = true}, identity), printed,
        EXPECT_NOTHING);

    struct resolved_module *module = call_sites_module(NULL, identity);
    call_sites_check(module, printed, EXPECT_FRAMES);
    require(module_status(module)->binary_origin == ORIGIN_DEBUGINFOD);
    require(module_status(module)->debug_origin == ORIGIN_DEBUGINFOD);

    /* The server reads sources at their own path, so only a path that we cannot open shows that. */
    char *source =
        test_format("%s/src/absent/../call_sites.c", (char *)test_own(realpath(".", NULL)));
    CLEANUP_FD int fd = module_open_source(module, source);
    require(fd >= 0);
    assert_string_equal(read_text(test_format("/proc/self/fd/%d", fd)),
                        read_text("src/call_sites.c"));
    call_sites_release();
}

static void the_command_downloads_once_and_then_needs_no_server(void **state UNUSED)
{
    isolate();
    call_sites_build(SERVED_BUILD);
    struct child *server = serve(build_id_of("program"));
    assert_string_equal(run_ok("psample-resolve --no-debuginfod -fpe program outer"), "?? ??:0\n");
    struct run first = run_shell("psample-resolve -fpe program outer");
    assert_contains(first.out, "outer at ");
    assert_contains(first.err, "downloaded the debuginfo of program");
    child_kill(server);
    struct run second = run_shell("psample-resolve -fpe program outer");
    assert_string_equal(second.out, first.out);
    assert_string_equal(second.err, "");
}

static void a_miss_does_not_end_downloads(void **state UNUSED)
{
    isolate();
    char *printed = call_sites_build(SERVED_BUILD);
    struct module_identity identity = {.path = "program", .build_id = build_id_of("program")};
    serve(identity.build_id);
    DESTROY(resolver) struct resolver *resolver = resolver_create(&(struct resolver_settings){0});
    assert_null(module_image(resolver_module(
        resolver, &(struct module_identity){.path = "/gone", .build_id = "0123456789abcdef"})));
    call_sites_check(resolver_module(resolver, &identity), printed, EXPECT_FRAMES);
}

static int listen_silently(uint16_t port)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(listener, 64) == 0);
    return listener;
}

/* Returns how many connections the listener got. */
static int ask_for_absent_files(struct resolver *resolver, int listener)
{
    for (int i = 0; i < 5; i++) {
        struct module_identity identity = {.path = "/gone",
                                           .build_id = test_format("0123456789abcde%d", i)};
        assert_int_equal(module_status(resolver_module(resolver, &identity))->detail, DETAIL_NONE);
    }
    int connections = 0;
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
        connections++;
    return connections;
}

static void a_silent_server_is_waited_for_once(void **state UNUSED)
{
    isolate();
    setenv("DEBUGINFOD_TIMEOUT", "1", 1);
    CLEANUP_FD int listener = listen_silently(PORT);
    DESTROY(resolver) struct resolver *resolver = resolver_create(&(struct resolver_settings){0});
    assert_int_equal(ask_for_absent_files(resolver, listener), 1);
}

static void a_silent_server_does_not_take_a_live_one_with_it(void **state UNUSED)
{
    isolate();
    char *printed = call_sites_build(SERVED_BUILD);
    struct module_identity identity = {.path = "program", .build_id = build_id_of("program")};
    serve(identity.build_id);
    CLEANUP_FD int listener = listen_silently(PORT + 1);
    setenv("DEBUGINFOD_URLS",
           test_format("http://127.0.0.1:%d http://127.0.0.1:%d", PORT + 1, PORT), 1);
    setenv("DEBUGINFOD_TIMEOUT", "3", 1);
    DESTROY(resolver) struct resolver *resolver = resolver_create(&(struct resolver_settings){0});
    assert_in_range(ask_for_absent_files(resolver, listener), 1, 2); /* the request and the probe */
    call_sites_check(resolver_module(resolver, &identity), printed, EXPECT_FRAMES);
}

static void a_refused_connection_is_explained(void **state UNUSED)
{
    isolate();
    call_sites_build("build 'gcc -O2'");
    struct run run = run_shell("psample-resolve -fe program outer");
    assert_matches(run.out, "^outer$");
    assert_contains(run.err, "debuginfo of program from http://127.0.0.1:8002: Connection refused");
    assert_lacks(run_ok("ldd $(command -v psample-resolve)"), "debuginfod");
}

/* Runs a command while each request gets this response. Returns what it says on stderr. */
static char *run_against(int listener, const char *response, const char *command, int *requests)
{
    struct child *child = child_start("%s", command);
    struct pollfd events[] = {{.fd = listener, .events = POLLIN}, {.fd = child->out}};
    for (*requests = 0; poll(events, 2, TEST_TIMEOUT_SECONDS * 1000) > 0 && events[0].revents;) {
        CLEANUP_FD int connection = accept(listener, NULL, NULL);
        char request[4096];
        require(read(connection, request, sizeof request) > 0);
        require(write(connection, response, strlen(response)) == (ssize_t)strlen(response));
        ++*requests;
    }
    return child_wait(child).err;
}

#define RESPONSE(status) "HTTP/1.1 " status "\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
#define LOOK_UP "psample-resolve -fe program outer"

static void a_failure_is_not_kept_as_a_miss(void **state)
{
    isolate();
    call_sites_build("build 'gcc -O2'");
    CLEANUP_FD int listener = listen_silently(PORT);
    for (int run = 0, requests; run < 2; run++) {
        assert_contains(run_against(listener, *state, LOOK_UP, &requests),
                        "cannot download the debuginfo of program from http://127.0.0.1:8002: ");
        assert_int_equal(requests, 1);
    }
}

static void a_source_is_asked_for_again_after_a_failure(void **state UNUSED)
{
    isolate();
    scripted_self_recording("-DELSEWHERE='\"/gone/a-table.c\"'");
    CLEANUP_FD int listener = listen_silently(PORT);
    const char *report = "psample-report --format source --module self_recording -o out self.smp";
    int requests;
    run_against(listener, RESPONSE("503 Service Unavailable"), report, &requests);
    char *said = run_against(listener, RESPONSE("503 Service Unavailable"), report, &requests);
    assert_matches(said, "cannot download .*503");
    assert_string_equal(run_ok("find \"$DEBUGINFOD_CACHE_PATH\" -type f -empty"), "");
    run_against(listener, RESPONSE("404 Not Found"), report, &requests);
    assert_contains(run_ok("find \"$DEBUGINFOD_CACHE_PATH\" -type f -empty"), "table.c");
}

static void a_real_miss_is_kept_and_is_no_warning(void **state UNUSED)
{
    isolate();
    call_sites_build("build 'gcc -O2'");
    CLEANUP_FD int listener = listen_silently(PORT);
    for (int run = 0, requests; run < 2; run++) {
        assert_string_equal(run_against(listener, RESPONSE("404 Not Found"), LOOK_UP, &requests),
                            "");
        assert_int_equal(requests, run == 0);
    }
    assert_string_equal(
        run_shell("DEBUGINFOD_CACHE_PATH=other DEBUGINFOD_URLS=file://$PWD " LOOK_UP).err, "");
}

/* A listener whose queue is full lets no connection be made, which only cancelling can end. */
static void a_cancelled_lookup_is_not_kept_as_a_miss(void **state UNUSED)
{
    isolate();
    call_sites_build("build 'gcc -O2'");
    CLEANUP_FD int listener = listen_silently(PORT), filler = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    require(listen(listener, 0) == 0 &&
            connect(filler, (struct sockaddr *)&address, sizeof address) == 0);
    for (int run = 0; run < 2; run++)
        assert_contains(run_shell("DEBUGINFOD_TIMEOUT=1 " LOOK_UP).err, "no answer in time");
}

static void the_binaries_of_a_core_are_downloaded(void **state UNUSED)
{
    isolate();
    run_ok("p=%s; mkdir served; objcopy --only-keep-debug $p served/program.debug; strip $p -o "
           "program;"
           "cp program served",
           fixture_build("waits.c", "gcc -O2 -g"));
    char *core = core_at_end(start_hung("./program mutex-normal"), SIGABRT);
    serve(build_id_of("program"));
    assert_contains(run_ok("rm program; DEBUGINFOD_URLS= psample --dump --core %s", core),
                    "Not found");
    char *dump = run_ok("psample --dump -v --core %s", core);
    assert_lacks(dump, "Not found");
    assert_matches(dump, "^ +cross at parts.h:[0-9]+\n.*\n.*(clone|libc)");
    assert_contains(dump, "waits for mutex first_lock");
    /* With no -f, only psample itself is traced. */
    run_ok("rm -r \"$XDG_CACHE_HOME\"/*; ASAN_OPTIONS=detect_leaks=0 strace -qq -e signal=none -e "
           "%%network -o calls "
           "psample --dump --core %s | grep -q 'cross at' && test ! -s calls",
           core);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(binary_debug_file_and_source_are_downloaded),
        TEST(the_command_downloads_once_and_then_needs_no_server),
        TEST(the_binaries_of_a_core_are_downloaded),
        TEST(a_miss_does_not_end_downloads),
        TEST(a_silent_server_is_waited_for_once),
        TEST(a_silent_server_does_not_take_a_live_one_with_it),
        TEST(a_refused_connection_is_explained),
        TEST_CASE("503", a_failure_is_not_kept_as_a_miss, RESPONSE("503 Service Unavailable")),
        TEST_CASE("403", a_failure_is_not_kept_as_a_miss, RESPONSE("403 Forbidden")),
        TEST_CASE("an empty reply", a_failure_is_not_kept_as_a_miss, ""),
        TEST_CASE("a cut download", a_failure_is_not_kept_as_a_miss,
                  "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nshort"),
        TEST(a_source_is_asked_for_again_after_a_failure),
        TEST(a_real_miss_is_kept_and_is_no_warning),
        TEST(a_cancelled_lookup_is_not_kept_as_a_miss),
    };
    return RUN_TESTS(tests);
}
