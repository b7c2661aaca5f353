#include "format/schema.h"

SCHEMA(runtime, "runtime", FIELD("pid", INT32, runtime.pid),
       FIELD("language", NAME, runtime.language), FIELD("version", STRING, runtime.version),
       FIELD("problem", STRING, runtime.problem));

SCHEMA(runtime_frame, "runtime_frame", FIELD("id", UINT32, runtime_frame.id),
       FIELD("language", NAME, runtime_frame.language),
       FIELD("function", NAME, runtime_frame.function), FIELD("file", STRING, runtime_frame.file),
       FIELD("line", UINT32, runtime_frame.line),
       FIELD("declaration_line", UINT32, runtime_frame.declaration_line),
       FIELD("inlined", BOOL, runtime_frame.inlined),
       FIELD("library", BOOL, runtime_frame.library));

SCHEMA(runtime_thread, "runtime_thread", FIELD("pid", INT32, runtime_thread.pid),
       FIELD("tid", INT32, runtime_thread.tid), FIELD("name", STRING, runtime_thread.name),
       FIELD("state", STRING, runtime_thread.state),
       FIELD("internal", BOOL, runtime_thread.internal));
