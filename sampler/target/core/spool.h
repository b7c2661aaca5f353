/* Makes a core that is compressed, or comes through a pipe, into a file that can be read anywhere.
 */
#pragma once

#include "base/error.h"

/* "-" is stdin. A plain file is simply opened. Anything else is copied to a nameless file in
 * $TMPDIR or /var/tmp, with holes for its zeros. */
MUST_CHECK struct error *spool_open(const char *path, int *fd);
