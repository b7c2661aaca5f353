/* The waits that fail with EINTR whenever they are woken, and whose timeouts start over when they
 * are restarted. */
#pragma once

#include "sampler/engine/trace/syscall/table.h"

bool syscall_is_fragile_wait(const struct syscall_kind *kind);
/* False unless the call is such a wait and has a timeout. Also gives its result on timing out. */
bool syscall_read_timeout(const struct syscall_kind *kind, struct argument call, int64_t *timeout,
                          int64_t *result);
