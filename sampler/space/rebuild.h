/* The last resort for a file that cannot be opened: put it together from what was loaded. */
#pragma once

#include "format/maps.h"
#include "sampler/proc/process.h"

/* Fills an empty buffer with an ELF image that has the code, unwind tables and dynamic symbols of
 * the file behind an executable mapping. It has no sections, and none of the process's data. */
bool rebuild_image(const struct proc_process *process, const struct mapping *mapping,
                   struct buffer *out);
