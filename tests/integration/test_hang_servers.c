/* Real servers: stuck in a command, behind a row lock, frozen, and merely loaded. */
#include "tests/support/hang_report.h"
#include "tests/support/servers.h"
#include "tests/support/target.h"

#include <unistd.h>

static char *dump_that_starts(const char *flags, pid_t pid, const char *start)
{
    char *text = run_ok("psample --dump %s -p %d", flags, pid);
    assert_matches(text, test_format("\\`%s", start));
    return text;
}

static pid_t redis_start(void)
{
    struct child *redis = child_start("redis-server --port 0 --unixsocket socket --save '' "
                                      "--logfile log --enable-debug-command yes");
    WAIT_UNTIL(run_shell("redis-cli -s socket ping").status == 0);
    return redis->pid;
}

static void redis_in_an_endless_script(UNUSED void **state)
{
    pid_t redis = redis_start();
    child_start("redis-cli -s socket eval 'local t = {} while true do t[1] = tostring(t) end' 0");
    await_computing(redis);
    assert_contains(dump_that_starts("", redis, "Spinning[^\n]*event loop"), "evalGenericCommand");

    /* Past this threshold it answers BUSY from inside the script. */
    WAIT_UNTIL(strstr(run_shell("redis-cli -s socket ping").out, "BUSY"));
    dump_that_starts("", redis, "Spinning[^\n]*event loop");
    assert_int_equal(run_shell("psample --until-hang 1 --suspected -d 30 -p %d", redis).status, 3);
}

static void redis_in_one_short_script_after_another(UNUSED void **state)
{
    pid_t redis = redis_start();
    child_start("redis-benchmark -s socket -l -q -c 4 -P 1000 eval 'for i = 1, 1e6 do end' 0");
    await_computing(redis);
    dump_that_starts("", redis, "Making progress");
}

static void redis_asleep_in_a_command(UNUSED void **state)
{
    pid_t redis = redis_start();
    child_start("redis-cli -s socket debug sleep 600");
    WAIT_UNTIL(strstr(run_ok("cat /proc/%d/wchan", redis), "nanosleep"));
    assert_contains(dump_that_starts("", redis, "Blocked[^\n]*event loop"), "debugCommand");
}

/* Zeros compress so well that the socket never fills, and so the worker never polls. */
static void nginx_compressing_without_end(UNUSED void **state)
{
    run_ok("chmod a+rx . && mkdir www && echo hello >www/small && truncate -s 200G www/large && "
           "cat >nginx.conf <<END\n"
           "daemon off; master_process off; pid $PWD/pid; error_log $PWD/log; events {}\n"
           "http { access_log off; gzip on; gzip_types *; gzip_comp_level 9;\n"
           "  client_body_temp_path $PWD; proxy_temp_path $PWD; fastcgi_temp_path $PWD;\n"
           "  uwsgi_temp_path $PWD; scgi_temp_path $PWD;\n"
           "  server { listen unix:$PWD/socket; root $PWD/www; } }\nEND");
    pid_t nginx = child_start("nginx -e log -p $PWD -c nginx.conf")->pid;
    const char *curl = "curl -s --unix-socket socket -H 'Accept-Encoding: gzip' http://localhost";
    WAIT_UNTIL(run_shell("%s/small", curl).status == 0);
    child_start("%s/'small?[1-100000000]' >/dev/null", curl);
    await_computing(nginx);
    dump_that_starts("", nginx, "(Making progress|Idle)");

    child_start("%s/large >large.gz", curl);
    WAIT_UNTIL(run_shell("test -s large.gz").status == 0);
    assert_contains(dump_that_starts("", nginx, "Spinning[^\n]*event loop"), "ngx_output_chain");
}

static void await_lock_waits(const char *psql, int count)
{
    WAIT_UNTIL(strtol(run_ok("%s -c 'select count(*) from pg_locks where not granted'", psql), NULL,
                      10) == count);
}

static void postgres_behind_an_open_transaction(UNUSED void **state)
{
    struct postgres server = postgres_start();
    const char *psql = test_format("%s/psql -XAtq %s", server.tools, server.connection);
    run_ok("%s -c 'create table t as select 1 as a'", psql);
    struct child *holder = child_start("%s", psql), *innocent = child_start("%s", psql);
    child_send(innocent, "select 'here';\n");
    child_expect(innocent, "here");
    await_quiet(server.pid);
    dump_that_starts("-f", server.pid, "(Idle|Making progress)");

    child_send(holder, "begin; update t set a = 2; select 'backend ' || pg_backend_pid();\n");
    const char *backend = child_expect(holder, "backend ");
    child_start("%s -c 'update t set a = 3'", psql);
    await_lock_waits(psql, 1);
    char *text = dump_that_starts("-f", server.pid, "Blocked");
    assert_matches(text, test_format("a PostgreSQL lock, held by [a-z]+ %s ", backend));
    assert_matches(text, test_format("^1 thread [a-z ]+: %s .*\n  command: postgres: .* idle in "
                                     "transaction",
                                     backend));

    /* With two in a transaction, only the server can tell which it is. */
    child_send(innocent, "begin; select 'inside';\n");
    child_expect(innocent, "inside");
    text = dump_that_starts("-f", server.pid, "Blocked");
    assert_lacks(text, "held by");
    char *query = strstr(text, "SELECT pid, state");
    require(query);
    assert_matches(run_ok("%s -c '%.*s'", psql, (int)strcspn(query, "\n"), query),
                   test_format("\\`%s\\|idle in transaction", backend));
}

static void mariadb_behind_a_row_lock(UNUSED void **state)
{
    run_ok("mkdir data");
    struct child *server = child_start(
        "/usr/sbin/mariadbd --no-defaults --datadir=$PWD/data --socket=$PWD/socket --user=$(id "
        "-un) "
        "--skip-networking --skip-grant-tables --innodb-log-file-size=4M --innodb-use-native-aio=0 "
        "--innodb-lock-wait-timeout=600 --log-error=log");
    const char *client = "mariadb --no-defaults -S socket -Nn";
    WAIT_UNTIL(run_shell("%s -e 'select 1'", client).status == 0);
    run_ok("%s -e 'create database d; create table d.t(a int); insert into d.t values (1)'",
           client);
    struct child *holder = child_start("%s", client);
    child_send(holder, "begin; update d.t set a = 2; select 'held';\n");
    child_expect(holder, "held");
    dump_that_starts("", server->pid, "(Idle|Making progress)");

    child_start("%s -e 'update d.t set a = 3'", client);
    WAIT_UNTIL(strstr(run_ok("%s -e 'show engine innodb status'", client), "LOCK WAIT"));
    assert_contains(dump_that_starts("", server->pid, "Blocked[^\n]*an InnoDB row lock"),
                    "sys.innodb_lock_waits");
    child_start("%s -e 'drop table d.t'", client);
    WAIT_UNTIL(strstr(run_ok("%s -e 'show processlist'", client), "metadata lock"));
    assert_contains(dump_that_starts("", server->pid, "Blocked"), "a metadata lock");
}

struct freezer {
    const char *mounts, *control, *freeze, *thaw, *is_frozen;
};

static void a_frozen_cgroup_is_stopped(void **state)
{
    const struct freezer *freezer = *state;
    char *group = run_ok("for mount in %s; do mkdir $mount/psample-%d 2>/dev/null || continue; "
                         "test -e $mount/psample-%d/%s && printf %%s $mount/psample-%d && break; "
                         "rmdir $mount/psample-%d; done; true",
                         freezer->mounts, getpid(), getpid(), freezer->control, getpid(), getpid());
    if (!*group)
        test_skip("no such cgroup may be made");
    test_defer("echo %s >%s/%s; xargs -r kill -9 <%s/cgroup.procs; "
               "timeout 10 sh -c 'until rmdir %s; do :; done' 2>/dev/null",
               freezer->thaw, group, freezer->control, group, group);
    struct child *target =
        start_hung("sh -c 'echo $$ >%s/cgroup.procs; echo ready; exec cat'", group);
    dump_that_starts("", target->pid, "Idle");
    run_ok("echo %s >%s/%s", freezer->freeze, group, freezer->control);
    WAIT_UNTIL(run_shell("cd %s && %s", group, freezer->is_frozen).status == 0);
    dump_that_starts("", target->pid, test_format("Stopped[^\n]*frozen[^\n]*psample-%d", getpid()));
    run_ok("echo %s >%s/%s", freezer->thaw, group, freezer->control);
    child_send(target, "alive\n");
    child_expect(target, "alive");
}

int main(void)
{
    static const struct freezer first = {"/sys/fs/cgroup/freezer", "freezer.state", "FROZEN",
                                         "THAWED", "grep FROZEN freezer.state"};
    static const struct freezer second = {"/sys/fs/cgroup/unified /sys/fs/cgroup", "cgroup.freeze",
                                          "1", "0", "grep 'frozen 1' cgroup.events"};
    const struct CMUnitTest tests[] = {
        HANG_TEST(redis_in_an_endless_script),
        HANG_TEST(redis_in_one_short_script_after_another),
        HANG_TEST(redis_asleep_in_a_command),
        HANG_TEST(nginx_compressing_without_end),
        HANG_TEST(postgres_behind_an_open_transaction),
        HANG_TEST(mariadb_behind_a_row_lock),
        HANG_CASE("frozen by cgroup 1", a_frozen_cgroup_is_stopped, &first),
        HANG_CASE("frozen by cgroup 2", a_frozen_cgroup_is_stopped, &second),
    };
    return RUN_TESTS(tests);
}
