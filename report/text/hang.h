/* The sentences of the hang analysis. None is yet safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/hang.h"

/* What stands before the headline: "Deadlock", "Idle"; "Waiting" where idle is only suspected. */
const char *hang_title(const struct hang *hang);
/* One sentence with no full stop. The caller frees it. */
char *hang_headline(const struct hang *hang, const struct profile *profile);

/* Appends "waits for mutex ledger_lock, held by thread 102 (audit)", "sleeps for 5 s", "runs". */
void hang_describe_wait(const struct hang *hang, const struct profile *profile,
                        const struct hang_thread *thread, struct buffer *out);

/* For a thread with a symptom. Appends a whole clause. */
void hang_describe_symptom(const struct profile *profile, const struct hang_thread *thread,
                           struct buffer *out);

/* Appends `thread 102 (audit)`, or `process 7 (sort)` for the main thread of one that is no target.
 */
void hang_name_thread(const struct profile *profile, const struct hang_thread *thread,
                      struct buffer *out);
/* Appends what it waits for, with no verb and no holder: "recursive mutex ledger_lock". */
void hang_name_object(const struct hang_thread *thread, struct buffer *out);

/* The processes that a search for holders could not cover; NULL if there are none. */
const char *hang_describe_unseen(const struct hang *hang);

/* For a core that a signal made. Appends "thread 102 took SIGSEGV on address 0x8". */
void hang_describe_signal(const struct hang *hang, struct buffer *out);
/* The same with the place, for one that has a crashed thread, as a new string. */
char *hang_crash_headline(const struct hang *hang, const struct profile *profile);
/* Whether the note says what a core lacks. */
bool hang_note_is_of_core(const struct profile_note *note);
