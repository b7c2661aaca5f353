/* Other languages, and servers as a distribution builds them, unwind to their start. */
#include "tests/support/servers.h"
#include "tests/support/unwinding.h"

#include <signal.h>
#include <unistd.h>

#define WHOLE_SHARE 0.995

/* Enough that a rare odd stack does not decide the test, however busy the machine. */
enum { SAMPLE_COUNT = 600 };

/* Leaves run.smp, and returns its folded stacks. */
static char *require_whole(pid_t pid, const char *options)
{
    do
        run_ok("psample -q --no-store -p %d -F 999 -d 0.7 %s -o - >>run.smp", pid, options);
    while (tally_stacks("run.smp").samples < SAMPLE_COUNT);
    struct stack_tally tally = tally_stacks("run.smp");
    print_message("%zu stacks, %zu whole, %zu with a guess\n", tally.samples, tally.whole,
                  tally.guessed);
    require_whole_stacks("run.smp", WHOLE_SHARE);
    return folded_stacks("--no-debuginfod run.smp");
}

static pid_t start_ready(const char *command)
{
    struct child *target = child_start("%s", command);
    child_expect(target, "ready");
    return target->pid;
}

/* The version is in the command so that each Go has fixtures of its own. */
static char *build_go(const char *source, int cgo, const char *options)
{
    char *version = run_ok("go env GOVERSION | tr -d '\\n'");
    return fixture_build(source, test_format("env GOCACHE=\"$PWD/../cache-%s\" CGO_ENABLED=%d "
                                             "CC=gcc go build %s",
                                             version, cgo, options));
}

static void go(void **state)
{
    char *stacks = require_whole(start_ready(build_go("goroutines.go", 0, *state)), "");
    assert_matches(stacks, "^runtime.goexit[^;]*;main.compute;main.fibonacci;main.fibonacci");
    assert_matches(stacks, "^runtime.goexit[^;]*;runtime.main;main.main;main.awaitInput;");
}

/* Go's code does not start where .text does, and its table may have no section of its own. */
static void go_with_c(void **state)
{
    char *stacks = require_whole(start_ready(build_go("calls_c.go", 1, *state)), "");
    assert_matches(stacks, "^runtime.goexit[^;]*;main.compute;main.fibonacci;main.fibonacci");
    struct stack_tally tally = tally_stacks("run.smp");
    assert_true(tally.guessed * 2 < tally.samples);
}

static void rust(UNUSED void **state)
{
    char *stacks = require_whole(start_ready(fixture_build("rust_threads.rs", "rustc -O")), "");
    assert_matches(stacks, "rust_threads::work;rust_threads::fill");
    assert_matches(stacks, "^_start;.*;rust_threads::main;");
}

static void node(UNUSED void **state)
{
    write_text(
        "busy.js",
        "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }\n"
        "function serve() { JSON.stringify(Array.from({length: 500}, () => fibonacci(14))); }\n"
        "for (let i = 0; i < 100; i++) serve();\n"
        "console.log('ready');\n"
        "(function again() { serve(); setImmediate(again); })();\n");
    pid_t pid = start_ready("node --perf-basic-prof busy.js");
    test_defer("rm -f /tmp/perf-%d.map", pid);
    assert_matches(require_whole(pid, ""), "^_start;.*uv_run.*serve .*;[^;]*fibonacci ");
}

static void python(UNUSED void **state)
{
    write_text("busy.py", "import hashlib, json, re, threading, zlib\n"
                          "def work() -> None:\n"
                          "    while True:\n"
                          "        text = json.dumps([{'key': str(n)} for n in range(2000)])\n"
                          "        hashlib.sha256(zlib.compress(text.encode())).digest()\n"
                          "        sorted(re.findall('[0-9]+', text), key=int)\n"
                          "threading.Thread(target=work).start()\n"
                          "print('ready', flush=True)\n"
                          "work()\n");
    assert_contains(require_whole(start_ready("/usr/bin/python3 busy.py"), ""), ";work;dumps;");
    assert_contains(folded_stacks("--no-debuginfod --native run.smp"), "_PyEval_EvalFrameDefault");
}

static void redis(UNUSED void **state)
{
    pid_t server = redis_start_loaded("-n 5000 -P 16 -r 1000");
    assert_matches(require_whole(server, ""), ";main;aeMain;.*processCommand");
}

static void nginx(UNUSED void **state)
{
    write_text(
        "nginx.conf",
        "daemon off; master_process off; pid pid; error_log log; events {}\n"
        "http { access_log /dev/null; gzip on; gzip_types *; keepalive_requests 100000000;\n"
        "  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;\n"
        "  uwsgi_temp_path tmp; scgi_temp_path tmp; server { listen unix:socket; root .; } }\n");
    write_text("load.py", "import socket\n"
                          "server = socket.socket(socket.AF_UNIX)\n"
                          "server.connect('socket')\n"
                          "while True:\n"
                          "    server.sendall(b'GET /page HTTP/1.1\\r\\nHost: "
                          "a\\r\\nAccept-Encoding: gzip\\r\\n\\r\\n')\n"
                          "    while not server.recv(1 << 16).endswith(b'\\r\\n\\r\\n'):\n"
                          "        pass\n");
    run_ok("seq 500 >page");
    struct child *server =
        child_start("env PATH=\"$PATH:/usr/sbin\" nginx -p \"$PWD\" -e log -c nginx.conf");
    WAIT_UNTIL(access("pid", F_OK) == 0);
    child_start("/usr/bin/python3 load.py");
    assert_matches(require_whole(server->pid, ""), ";main;.*ngx_http_core_run_phases");
}

static void postgres(UNUSED void **state)
{
    assert_matches(require_whole(postgres_start_loaded(""), "-f"),
                   ";main;PostmasterMain;.*;PostgresMain;.*ExecutorRun");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_CASE("go", go, ""),
        TEST_CASE("go, stripped", go, "-ldflags='-s -w'"),
        TEST_CASE("go, stripped PIE", go, "-buildmode=pie -ldflags='-s -w'"),
        TEST_CASE("cgo", go_with_c, ""),
        TEST_CASE("cgo, stripped", go_with_c, "-ldflags='-s -w'"),
        TEST_CASE("cgo, stripped PIE", go_with_c, "-buildmode=pie -ldflags='-s -w'"),
        TEST_CASE("cgo, stripped PIE by lld", go_with_c,
                  "-buildmode=pie -ldflags='-s -w -extldflags=-fuse-ld=lld'"),
        TEST(rust),
        TEST(node),
        TEST(python),
        TEST(redis),
        TEST(nginx),
        TEST(postgres),
    };
    return RUN_TESTS(tests);
}
