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

/* The surest first. Of a hang: the system's own records show it; nothing in sight is going to end
 * it; it has lasted, but something in sight still may. */
enum certainty { CERTAINTY_PROVED, CERTAINTY_INFERRED, CERTAINTY_SUSPECTED };

enum { EXIT_HANG_FOUND = 3 };

/* The words in JSON: "deadlock", "abandoned-lock"; "proved". */
const char *verdict_name(enum verdict verdict);
const char *certainty_name(enum certainty certainty);

static inline bool verdict_is_hang(enum verdict verdict)
{
    return verdict < VERDICT_PROGRESS;
}

static inline enum certainty less_certain(enum certainty left, enum certainty right)
{
    return left > right ? left : right;
}
