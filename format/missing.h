/* The topics of notes about evidence that the system did not give. The verdict weighs them. */
#pragma once

#include "base/text.h"

#define NOTE_MISSING "missing-"
#define NOTE_MISSING_SCHEDSTAT NOTE_MISSING "schedstat"
#define NOTE_MISSING_SYSCALL NOTE_MISSING "syscall"
#define NOTE_MISSING_STOPS NOTE_MISSING "stops"
#define NOTE_MISSING_IDS NOTE_MISSING "ids"

/* "schedstat" and so on; NULL for any other topic. */
static inline const char *missing_evidence_of(const char *topic)
{
    return text_starts_with(topic, NOTE_MISSING) ? topic + strlen(NOTE_MISSING) : NULL;
}
