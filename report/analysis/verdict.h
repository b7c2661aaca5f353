/* What a process, a thread or a task amounts to, and how sure that is. */
#pragma once

#include <stdbool.h>

/* The gravest first. */
enum verdict {
    VERDICT_DEADLOCK,
    VERDICT_ABANDONED_LOCK,
    VERDICT_STOPPED,
    VERDICT_UNINTERRUPTIBLE,
    VERDICT_BLOCKED,
    VERDICT_SPINNING,
    VERDICT_PROGRESS,
    VERDICT_IDLE,
};

/* The surest first. */
enum certainty { CERTAINTY_PROVED, CERTAINTY_INFERRED, CERTAINTY_SUSPECTED };

/* The word in JSON: "deadlock", "abandoned-lock". */
const char *verdict_name(enum verdict verdict);

static inline bool verdict_is_hang(enum verdict verdict)
{
    return verdict < VERDICT_PROGRESS;
}
