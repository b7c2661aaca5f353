/* The one escaping rule: %XX stands for a byte. It is used for a space, a percent sign, and each
 * byte of a control character or of broken UTF-8. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

void escape_append(struct buffer *out, const char *text);
/* In place. False for a % that two hex digits do not follow, and for %00. */
bool escape_undo(char *text);
