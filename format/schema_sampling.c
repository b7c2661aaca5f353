#include "format/schema.h"

static const char *const machines[MACHINE_COUNT + 1] = {[MACHINE_UNKNOWN] = "unknown",
                                                        [MACHINE_X86_64] = "x86_64",
                                                        [MACHINE_I386] = "i386",
                                                        [MACHINE_AARCH64] = "aarch64"};

static const char *const time_bases[TIME_BASE_COUNT + 1] = {[TIME_UNIX] = "unix",
                                                            [TIME_OF_DAY] = "day",
                                                            [TIME_RELATIVE] = "relative",
                                                            [TIME_ORDER_ONLY] = "order"};

SCHEMA(header, "header", FIELD("version", UINT32, header.version),
       FIELD("tool", STRING, header.tool), FIELD("t", SECONDS, header.time),
       FIELD("host", STRING, header.host), FIELD("kernel", STRING, header.kernel),
       FIELD("engine", STRING, header.engine), FIELD("unwinder", STRING, header.unwinder),
       FIELD("event", STRING, header.event), FIELD("interval", SECONDS, header.interval),
       FIELD("period", UINT64, header.period), FIELD("machine_wide", BOOL, header.machine_wide),
       FIELD("tells_waiting", BOOL, header.tells_waiting),
       FIELD("no_registers", BOOL, header.no_registers), FIELD("source", STRING, header.source),
       WORD_FIELD("time_base", header.time_base, time_bases));

SCHEMA(process, "process", FIELD("t", SECONDS, process.time), FIELD("pid", INT32, process.pid),
       FIELD("parent", INT32, process.parent), FIELD("inner_pid", INT32, process.inner_pid),
       WORD_FIELD("machine", process.machine, machines), FIELD("name", STRING, process.name),
       FIELD("executable", STRING, process.executable),
       FIELD("command_line", STRING, process.command_line),
       FIELD("related", BOOL, process.related));

SCHEMA(thread, "thread", FIELD("t", SECONDS, thread.time), FIELD("pid", INT32, thread.pid),
       FIELD("tid", INT32, thread.tid), FIELD("inner_tid", INT32, thread.inner_tid),
       FIELD("name", STRING, thread.name));

SCHEMA(exit, "exit", FIELD("t", SECONDS, exit.time), FIELD("pid", INT32, exit.pid),
       FIELD("tid", INT32, exit.tid), FIELD("has_status", BOOL, exit.has_status),
       FIELD("status", INT32, exit.status));

/* The rest of a mapping is on the M: line that follows. */
SCHEMA(mapping, "mapping", FIELD("t", SECONDS, mapping.time), FIELD("pid", INT32, mapping.pid),
       FIELD("build_id", BYTES, mapping.build_id), FIELD("file_size", UINT64, mapping.file_size),
       FIELD("file_time", SECONDS, mapping.file_time), FIELD("has_bias", BOOL, mapping.has_bias),
       FIELD("bias", HEX, mapping.bias), FIELD("elf_offset", HEX, mapping.elf_offset),
       FIELD("copy", HEX, mapping.copy), FIELD("path", STRING, mapping.mapping.path));

SCHEMA(unmap, "unmap", FIELD("t", SECONDS, unmap.time), FIELD("pid", INT32, unmap.pid),
       FIELD("start", HEX, unmap.start), FIELD("end", HEX, unmap.end));

SCHEMA(image, "image", FIELD("build_id", BYTES, image.build_id),
       FIELD("contents", BYTES, image.contents));

SCHEMA(code_name, "code_name", FIELD("pid", INT32, code_name.pid),
       FIELD("start", HEX, code_name.start), FIELD("size", HEX, code_name.size),
       FIELD("name", NAME, code_name.name));

SCHEMA(round, "round", FIELD("t", SAMPLE_TIME, round.time), FIELD("n", COUNT, round.count));

/* A sample is an E: line. */
const struct schema sample_schema = {0};

SCHEMA(wake, "wake", FIELD("tid", INT32, wake.tid));

SCHEMA(note, "note", FIELD("t", SECONDS, note.time), FIELD("topic", NAME, note.topic),
       FIELD("tid", INT32, note.tid), FIELD("count", UINT64, note.count),
       FIELD("text", STRING, note.text));

SCHEMA(totals, "totals", FIELD("t", SECONDS, totals.time), FIELD("rounds", UINT64, totals.rounds),
       FIELD("samples", UINT64, totals.samples), FIELD("whole", UINT64, totals.whole),
       FIELD("stops", UINT64, totals.stops), FIELD("pause_total", SECONDS, totals.pause_total),
       FIELD("pause_longest", SECONDS, totals.pause_longest));
