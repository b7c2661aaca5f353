#include "format/schema.h"

static const char *const evidence_words[] = {"no-stack", "inferred", "recorded",
                                             "skipped",  "outside",  NULL};

SCHEMA(lock_wait, "lock_wait", FIELD("pid", INT32, lock_wait.lock.pid),
       FIELD("tid", INT32, lock_wait.tid), FIELD("address", HEX, lock_wait.lock.address),
       FIELD("object", STRING, lock_wait.lock.object),
       WORD_FIELD("kind", lock_wait.kind, wait_kind_words), FIELD("type", STRING, lock_wait.type));

SCHEMA(lock_hold, "lock_hold", FIELD("pid", INT32, lock_hold.lock.pid),
       FIELD("tid", INT32, lock_hold.tid), FIELD("address", HEX, lock_hold.lock.address),
       FIELD("object", STRING, lock_hold.lock.object),
       WORD_FIELD("evidence", lock_hold.evidence, evidence_words),
       FIELD("name", STRING, lock_hold.name), FIELD("stack", STACK, lock_hold.stack));
