#include "format/schema.h"

static const char *const call_ends[CALL_END_COUNT + 1] = {
    [CALL_RETURNED] = "returned", [CALL_UNWOUND] = "unwound", [CALL_UNFINISHED] = "unfinished"};

SCHEMA(syscall, "syscall", FIELD("t", SECONDS, syscall.time),
       FIELD("duration", SECONDS, syscall.duration), FIELD("pid", INT32, syscall.pid),
       FIELD("tid", INT32, syscall.tid), FIELD("name", NAME, syscall.name),
       FIELD("arguments", STRING, syscall.arguments), FIELD("result", STRING, syscall.result),
       FIELD("value", INT64, syscall.value), FIELD("error", STRING, syscall.error),
       FIELD("under_way", BOOL, syscall.under_way), FIELD("unfinished", BOOL, syscall.unfinished));

SCHEMA(syscall_stack, "syscall_stack", FIELD("pid", INT32, syscall_stack.pid),
       FIELD("tid", INT32, syscall_stack.tid), FIELD("stack", STACK, syscall_stack.stack));

SCHEMA(signal, "signal", FIELD("t", SECONDS, signal.time), FIELD("pid", INT32, signal.pid),
       FIELD("tid", INT32, signal.tid), FIELD("name", NAME, signal.name),
       FIELD("details", STRING, signal.details));

SCHEMA(spawn, "spawn", FIELD("t", SECONDS, spawn.time), FIELD("pid", INT32, spawn.pid),
       FIELD("tid", INT32, spawn.tid), FIELD("child_pid", INT32, spawn.child_pid),
       FIELD("child_tid", INT32, spawn.child_tid));

SCHEMA(exec, "exec", FIELD("t", SECONDS, exec.time), FIELD("pid", INT32, exec.pid),
       FIELD("former_tid", INT32, exec.former_tid), FIELD("path", STRING, exec.path));

SCHEMA(call, "call", FIELD("t", SECONDS, call.time), FIELD("duration", SECONDS, call.duration),
       FIELD("self", SECONDS, call.self), FIELD("pid", INT32, call.pid),
       FIELD("tid", INT32, call.tid), FIELD("function", NAME, call.function),
       FIELD("depth", UINT32, call.depth), WORD_FIELD("end", call.end, call_ends));

SCHEMA(probe_cost, "probe_cost", FIELD("engine", STRING, probe_cost.engine),
       FIELD("cost", SECONDS, probe_cost.cost));
