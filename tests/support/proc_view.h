/* How much of the machine psample can see in /proc, which decides what it can prove. */
#pragma once

#include <stdbool.h>

/* For main: starts the test program again where psample sees and may read every process, if that is
 * allowed. Few machines give even root that view, so it is a pid namespace whose process 2 is made
 * to look like a kernel thread. */
void tests_enter_whole_view(char *program);

bool view_is_whole(void);
bool in_machines_pid_namespace(void);
