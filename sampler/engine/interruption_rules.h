/* How each syscall reacts to a signal that has no handler, which is what an interrupt is to it. */
#pragma once

#include "format/machine.h"

enum reaction {
    UNKNOWN_REACTION,
    UNHARMED, /* does not look for signals, or does nothing and can be made again */
    CLOSES,   /* has given up its descriptor even when it fails */
    VARIES,   /* by driver; only a positive result can be a partial one */

    /* These go on by themselves, with their timeout kept. */
    RESTARTS,
    SLEEPS, /* through restart_syscall, as the next two can */
    POLLS,
    WAITS_ON_FUTEX,

    /* These return what they have done so far. */
    SENDS,          /* if it has to wait for room */
    RECEIVES,       /* with MSG_WAITALL */
    READS,          /* from a terminal, /dev/zero or the random devices */
    MOVES_MESSAGES, /* if it has to wait between two */
    GENERATES,
    SENDS_FILE,
    COPIES,
    COLLECTS, /* waits for a number of events */
    SUBMITS_AND_WAITS,

    MULTIPLEXES, /* i386's socketcall */
};

enum size_form { SIZE_PLAIN, SIZE_VECTOR, SIZE_MESSAGE };

struct interruption_rule {
    const char *names; /* with spaces between */
    enum reaction reaction;
    enum size_form form;
    uint8_t size_argument;  /* how much it asks for, or for how long */
    uint8_t flags_argument; /* 0 for none */
};

/* Neither is ever NULL. */
const struct interruption_rule *interruption_rule_of(enum machine machine, int32_t syscall);
const struct interruption_rule *interruption_rule_of_socketcall(uint64_t number);
