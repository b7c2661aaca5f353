/* Builds and starts the program of a row, with the compilers and interpreters that PATH has. */
#pragma once

#include "tests/support/corpus/table.h"

struct corpus_program {
    const struct corpus_row *row;
    const char *folder; /* its own working directory */
    struct child *child;
    pid_t pid;           /* to look at */
    const char *skipped; /* why this machine cannot run it; NULL if it can */
    bool busy;           /* it keeps a processor at work */
};

/* Returns once the program is in the state that its row is about. */
struct corpus_program corpus_start(const struct corpus_row *row);
/* Kills it and removes its folder, so that the row can be started again. */
void corpus_end(const struct corpus_program *program);
/* May end the program. Returns the path. */
const char *corpus_make_core(const struct corpus_program *program);
