#pragma once

#include "report/view/view.h"

/* As print_stack, which it is with -v. Otherwise each run of library frames is shown by the call
 * that the program made, the code that starts a thread is left out, and long names are shortened.
 */
void hang_print_stack(const struct view_context *context, uint32_t index, unsigned indent);
/* The frame's line of source, if it may be shown. */
void hang_print_source_line(const struct view_context *context, const struct profile_frame *frame);
