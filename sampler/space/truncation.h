#pragma once

/* `cp new.so old.so` truncates a file that we may have mapped. From here on, what is gone of such a
 * file reads as zeros instead of raising SIGBUS, in any thread that does not block that signal. */
void truncation_guard_install(void);
