#include "format/schema.h"

SCHEMA(task_list, "task_list", FIELD("t", SECONDS, task_list.time),
       FIELD("pid", INT32, task_list.pid), FIELD("language", NAME, task_list.language),
       FIELD("problem", STRING, task_list.problem));

SCHEMA(task, "task", FIELD("pid", INT32, task.pid), FIELD("id", UINT64, task.id),
       FIELD("name", STRING, task.name), FIELD("state", STRING, task.state),
       FIELD("tid", INT32, task.tid), FIELD("main", BOOL, task.is_main),
       FIELD("internal", BOOL, task.internal), FIELD("stack", STACK, task.stack),
       FIELD("origin", STACK, task.origin), FIELD("waits", BOOL, task.waits),
       FIELD("waited", SECONDS, task.waited), WORD_FIELD("kind", task.kind, wait_kind_words),
       WORD_FIELD("access", task.access, wait_access_words), FIELD("type", STRING, task.type),
       FIELD("object", STRING, task.object), FIELD("address", HEX, task.address),
       FIELD("timed", BOOL, task.timed), FIELD("holders", IDS, task.holders),
       FIELD("inferred", BOOL, task.holders_inferred), FIELD("never_wakes", BOOL, task.never_wakes),
       FIELD("holds_lock", BOOL, task.holds_lock), FIELD("members", STRING, task.members),
       FIELD("detail", STRING, task.detail), FIELD("needs_all", BOOL, task.needs_all_holders),
       FIELD("moving", BOOL, task.moving), FIELD("stuck", BOOL, task.stuck),
       FIELD("parked", BOOL, task.parked));
