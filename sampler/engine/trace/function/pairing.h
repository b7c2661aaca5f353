/* Pairs one thread's entries with its returns, for both engines.
 *
 * A call is known by its stack pointer, which is the same at its entry, at its return, and at a
 * tail jump. So return addresses are never touched. Times are monotonic. */
#pragma once

#include "base/array.h"
#include "format/record.h"

enum next_entry { NEXT_IS_NEW, NEXT_IS_TAIL_CALL, NEXT_IS_LOOP };

struct open_call {
    const char *function;
    uint64_t sp;
    int64_t entered, inner;
    enum next_entry next; /* what an entry with the same stack pointer would be */
    bool above_outer;     /* it, or a call around it, is on a stack higher than its caller's */
};

struct call_pairing {
    pid_t pid, tid;
    struct record_sink sink; /* never fails */
    ARRAY(struct open_call) calls;
    uint64_t thrown_from;
    int64_t last_seen;
};

void pairing_deinit(struct call_pairing *pairing);

void pairing_enter(struct call_pairing *pairing, const char *function, uint64_t sp, int64_t time);
/* Returns the innermost function that it ends, or NULL. */
const char *pairing_return(struct call_pairing *pairing, uint64_t sp, int64_t time);
/* A jump to the start of a function: another one, or the one that is running. */
void pairing_jump(struct call_pairing *pairing, uint64_t sp, enum next_entry next);
/* An exception or a longjmp sets out, and arrives. */
void pairing_throw(struct call_pairing *pairing, uint64_t sp);
void pairing_land(struct call_pairing *pairing, uint64_t sp, int64_t time);
/* Events were lost, so no open call can be paired with what follows. */
void pairing_lose(struct call_pairing *pairing);
void pairing_end_all(struct call_pairing *pairing, enum call_end end, int64_t time);
