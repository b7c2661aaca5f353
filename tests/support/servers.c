#include "tests/support/servers.h"

#include "tests/support/target.h"

#include <stdlib.h>
#include <unistd.h>

pid_t redis_start_loaded(const char *options)
{
    struct child *server =
        child_start("redis-server --port 0 --unixsocket socket --save '' --logfile log");
    WAIT_UNTIL(run_shell("redis-cli -s socket ping").status == 0);
    child_start("redis-benchmark -s socket -l -q %s >/dev/null", options);
    WAIT_UNTIL(strstr(run_ok("redis-cli -s socket info keyspace"), "db0"));
    return server->pid;
}

struct postgres postgres_start(void)
{
    char *bin = run_ok("ls -d /usr/lib/postgresql/*/bin | tail -1 | tr -d '\\n'");
    const char *as_user = geteuid() ? "" : AS_NOBODY;
    run_ok("chmod a+rwx . && %s %s/initdb --no-sync -A trust -U test data", as_user, bin);
    char *folder = run_ok("pwd | tr -d '\\n'");
    char *control = test_format("%s %s/pg_ctl -D %s/data -w", as_user, bin, folder);
    test_defer("%s -m immediate stop", control);
    run_ok("%s -l log -o \"-F -k %s -h '' -c dynamic_shared_memory_type=mmap\" start", control,
           folder);
    return (struct postgres){(pid_t)strtol(read_text("data/postmaster.pid"), NULL, 10), bin,
                             test_format("-h %s -U test postgres", folder)};
}

pid_t postgres_start_loaded(const char *options)
{
    struct postgres server = postgres_start();
    run_ok("%s/pgbench %s -i", server.tools, server.connection);
    child_start("%s/pgbench %s -c 2 -T 600 %s", server.tools, server.connection, options);
    WAIT_UNTIL(strstr(run_ok("%s/psql -XAt %s -c \"select count(*) from "
                             "pg_stat_activity where application_name = 'pgbench'\"",
                             server.tools, server.connection),
                      "2"));
    return server.pid;
}
