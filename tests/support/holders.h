/* Checks the inferred holders of fixtures/corpus/ownerless.*, whose threads are named for their
 * parts. */
#pragma once

#include "tests/support/cores.h"

struct holders_case {
    const char *name;
    const char *verdict;
    /* "waiter:rwlock:holder,holder2 right:mutex:left". No other thread may have a holder of a lock
     * but those that are listed. */
    const char *waits;
    bool may_miss; /* this build may name fewer holders, but never others */
};

/* Dumps the program, live and, if asked, from a core. */
void check_holders(const char *program, const struct holders_case *wanted, bool with_core);
/* All the cases of one program, built with this command. */
void check_c_holders(const char *command, bool with_core);
void check_cxx_holders(const char *command, bool with_core);
void check_rust_holders(const char *command, bool with_core);
