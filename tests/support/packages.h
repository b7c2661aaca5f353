/* For tests of the ways to hand psample out. */
#pragma once

#include "tests/support/hang_report.h"

#define OWN_MAKE "env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS make -s"

/* In the source tree, on the build under test, with the results in the current folder. */
char *make_here(const char *arguments);

/* The folder "root" has a C library, and the compiler builds for it. Records programs inside that
 * root, and reads the recordings outside. A deadlock of plain mutexes must get the verdict, and
 * wait in the file with `library` in its name. */
void check_static_recorder(const char *compiler, const char *library, const char *verdict);
