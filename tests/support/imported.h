/* What an importer makes of its input, as a line for each record. Times are in microseconds since
 * the trace's start:
 *
 *   10/11 read(3, "a", 1) = 1 @20 +5 unfinished under-way     (+? for an unknown duration)
 *   10/11 signal SIGINT {...} @30          10/11 frame write in /lib/libc.so.6
 *   10/11 spawn 12/12    10 exec /bin/ls   10/11 exit 0x300    10/11 named worker
 *   10 parent 1          header SOURCE     note TOPIC COUNT TEXT     error MESSAGE */
#pragma once

#include "tests/support/test.h"

/* A file or a folder. exec_name is that of --exec, or NULL. The text starts with a newline. */
char *imported(const char *path, const char *exec_name);
char *imported_text(const char *log, const char *exec_name);

/* Checks the records of a log of fixtures/programs/family.c. */
void assert_family_imported(const char *path, bool follows_children);
