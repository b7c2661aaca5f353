/* Runs rows of the corpus, live and from cores, and holds each report against its row. */
#pragma once

#include "tests/support/corpus/table.h"
#include "tests/support/hang_report.h"

/* Prints the score, and then fails the test if a row that is no known miss went wrong. For a
 * HANG_TEST, once. CORPUS_SHOW=1 in the environment prints every report. */
void corpus_check(struct corpus_rows rows);
/* The same for the rows of one suffix, such as ".py", with this folder first in PATH. */
void corpus_check_toolchain(const char *suffix, const char *bin_folder);
