#include "format/verdict.h"

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_DEADLOCK] = "deadlock", [VERDICT_ABANDONED_LOCK] = "abandoned-lock",
        [VERDICT_STOPPED] = "stopped",   [VERDICT_UNINTERRUPTIBLE] = "uninterruptible",
        [VERDICT_BLOCKED] = "blocked",   [VERDICT_SPINNING] = "spinning",
        [VERDICT_PROGRESS] = "progress", [VERDICT_IDLE] = "idle",
    };
    return names[verdict];
}

const char *certainty_name(enum certainty certainty)
{
    static const char *const names[] = {[CERTAINTY_PROVED] = "proved",
                                        [CERTAINTY_INFERRED] = "inferred",
                                        [CERTAINTY_SUSPECTED] = "suspected"};
    return names[certainty];
}
