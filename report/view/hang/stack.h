#pragma once

#include "report/view/view.h"

/* As print_stack, which it is with -v. Otherwise each run of library frames is shown by the call
 * that the program made, the code that starts a thread is left out, and long names are shortened.
 */
void hang_print_stack(const struct view_context *context, uint32_t index, unsigned indent);
