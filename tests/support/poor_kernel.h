#pragma once

/* Goes before a command that runs psample. The words are those of fixtures/programs/poor_kernel.c.
 * The library is put in the test's folder, where any user may load it. */
char *poor_kernel(const char *words);
