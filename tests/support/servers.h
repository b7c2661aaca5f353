/* Servers on Unix sockets in the test's folder, under load until the test ends. Each returns the
 * pid of the first process. */
#pragma once

#include "tests/support/test.h"

/* With these options of redis-benchmark. */
pid_t redis_start_loaded(const char *options);

struct postgres {
    pid_t pid;
    const char *tools, *connection; /* its bin folder, and the arguments of a client */
};

/* With no load. */
struct postgres postgres_start(void);
/* With these options of pgbench. */
pid_t postgres_start_loaded(const char *options);
