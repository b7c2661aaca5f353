#include "format/schema.h"

SCHEMA(symbol, "symbol", FIELD("module", STRING, symbol.module),
       FIELD("offset", HEX, symbol.offset), FIELD("return", BOOL, symbol.is_return),
       FIELD("address", HEX, symbol.address), FIELD("no_call", BOOL, symbol.no_call),
       FIELD("function", STRING, symbol.function), FIELD("unnamed", BOOL, symbol.unnamed),
       FIELD("file", STRING, symbol.file), FIELD("line", UINT32, symbol.line),
       FIELD("inlined", BOOL, symbol.inlined), FIELD("decl_file", STRING, symbol.declaration_file),
       FIELD("decl_line", UINT32, symbol.declaration_line),
       FIELD("tail_caller", STRING, symbol.tail_caller),
       FIELD("tail_caller_address", HEX, symbol.tail_caller_address),
       FIELD("tail_callee", STRING, symbol.tail_callee),
       FIELD("tail_callee_address", HEX, symbol.tail_callee_address),
       FIELD("tail_position", UINT32, symbol.tail_position));

SCHEMA(symbol_source, "symbol_source", FIELD("module", STRING, symbol_source.module),
       FIELD("source", STRING, symbol_source.source),
       FIELD("problem", STRING, symbol_source.problem));

SCHEMA(data_name, "data_name", FIELD("pid", INT32, data_name.pid),
       FIELD("address", HEX, data_name.address), FIELD("name", STRING, data_name.name));

SCHEMA(syscall_frame, "syscall_frame", FIELD("pid", INT32, syscall_frame.pid),
       FIELD("tid", INT32, syscall_frame.tid), FIELD("module", STRING, syscall_frame.module),
       FIELD("offset", HEX, syscall_frame.offset),
       FIELD("function", STRING, syscall_frame.function));
