/* Text to records: our recordings and classic ones.
 *
 * A classic file has no header, process or round records. Its T: lines are thread records and its
 * M: lines are mapping records, with pid 0. A sample's machine comes from its registers' names, and
 * a classic sample's syscall from r_oeax. */
#pragma once

#include "format/lines.h"
#include "format/record.h"

/* The reader refuses a deeper stack, and a larger count on a sample or a round. */
enum { STACK_FRAME_LIMIT = 1 << 18, SAMPLE_COUNT_LIMIT = 1000000000 };

/* Ways to do less for each sample. */
enum reader_flag {
    /* sample.stack is left empty and unchecked: see reader_stack_text and reader_expand_stack. */
    READER_LAZY_STACKS = 1,
    /* Registers are checked and give sample.machine, but sample.registers.known is 0. */
    READER_SKIP_REGISTERS = 2,
};

struct reader;

/* Whether the input starts like a recording. Consumes nothing, and waits for no more of a pipe than
 * it needs. Input with only blank lines and comments counts as one. */
MUST_CHECK struct error *reader_recognises(struct lines *lines, bool *recognised);

/* Borrows the lines. `flags` are reader_flags. */
NEVER_NULL struct reader *reader_create(struct lines *lines, unsigned flags);
void reader_destroy(struct reader *reader);
DEFINE_DESTROY(reader)

/* *record is NULL at the end, and otherwise valid until the next call. An error names the file, the
 * line and the cause. */
MUST_CHECK struct error *reader_next(struct reader *reader, const struct record **record);

/* Puts the file and line of the record just read before an error, which may be NULL. */
MUST_CHECK struct error *reader_locate(const struct reader *reader, struct error *error);

/* For the sample just read. Equal bytes mean an equal stack: addresses, flags and end. */
struct bytes reader_stack_text(const struct reader *reader);
/* Parses the stack of the sample just read. The frames are valid until the next reader_next. */
MUST_CHECK struct error *reader_expand_stack(struct reader *reader, struct call_stack *stack);

/* After the end: what the user should be told, such as "run.smp:812: the last line is cut short and
 * was left out". NULL past the last one. */
const char *reader_warning(const struct reader *reader, size_t index);

/* Sends every record of a file ("-" is stdin) to the sink, in full. Prints the warnings. */
MUST_CHECK struct error *recording_read(const char *path, struct record_sink sink);
