/* Names for where calls and jumps go. */
#pragma once

#include "base/buffer.h"
#include "resolve/image/decoder.h"
#include "resolve/resolver.h"

/* Appends " <post+0x1c>", safe for a terminal, or nothing if the instruction has no known target.
 */
void branch_target_append(struct resolved_module *module, const struct instruction *instruction,
                          struct buffer *out);
