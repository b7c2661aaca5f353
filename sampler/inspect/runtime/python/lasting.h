/* Which code objects have lasted. A sample is named after its thread has run on, when the address
 * of one that was compiled and dropped may hold another, so a copy takes the names of all the rest.
 * Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* False for some that have, which only costs time. */
bool code_has_lasted(pid_t pid, uint64_t code);
void code_set_lasted(pid_t pid, uint64_t code, bool has_lasted);
