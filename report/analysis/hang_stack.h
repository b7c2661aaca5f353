/* What a stack and a syscall's name say of a wait, where the recording says no more. */
#pragma once

#include "report/model/profile.h"

/* Fills in the kind and access of a wait that has no record, or of a futex that its memory did not
 * give away, as with musl and Rust. It never names an owner. */
void hang_refine_wait(const struct profile *profile, const struct profile_activity *activity,
                      struct wait_record *wait);

/* Of libc, of the language's library or runtime, or no code at all. */
bool hang_is_library_frame(const struct profile *profile, const struct profile_frame *frame);

/* A program's own lock sleeps in whatever it likes, such as epoll in PostgreSQL. This is the name
 * of a function near the wait that sounds as if it takes one, or NULL. A hint, never a verdict. */
const char *hang_own_lock_function(const struct profile *profile, uint32_t stack);
