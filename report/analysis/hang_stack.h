/* What a stack and a syscall's name say of a wait, where the recording says no more. */
#pragma once

#include "report/model/profile.h"

/* Fills in the kind and access of a wait that has no record, or of a futex that its memory did not
 * give away, as with musl and Rust. It never names an owner. */
void hang_refine_wait(const struct profile *profile, const struct profile_activity *activity,
                      struct wait_record *wait);
