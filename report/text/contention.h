/* Locks and stalls as words and as JSON. No text is yet safe for a terminal. */
#pragma once

#include "base/buffer.h"
#include "report/analysis/stalls.h"

struct json;

/* Each appends. "mutex ledger_lock", "the GIL". */
void lock_describe(const struct profile *profile, const struct lock_cost *cost, struct buffer *out);
/* "thread 102 (audit)", "7 threads". */
void lock_party_name(const struct profile *profile, const struct lock_party *party,
                     struct buffer *out);
/* "running", "in read", "stack not caught". */
void lock_party_state(const struct lock_party *party, struct buffer *out);
/* One sentence with no full stop: "on average 6.8 threads wait for mutex ledger_lock, whose holder
 * is mostly in rebuild_index". */
void lock_headline(const struct profile *profile, const struct lock_cost *cost, uint64_t duration,
                   struct buffer *out);
/* "waits for mutex ledger_lock", "computes", "is blocked in read". */
void stall_describe(const struct stall *stall, struct buffer *out);

/* The arrays of --format locks --json and --format stalls --json. */
void json_locks(struct json *json, const char *key, const struct profile *profile,
                const struct locks *locks);
void json_stalls(struct json *json, const char *key, const struct profile *profile,
                 const struct stalls *stalls);
