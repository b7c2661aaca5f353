#include "sampler/target/split_stack.h"

#include "resolve/image/cursor.h"

enum { HEADER_WORDS = 7 };

/* A segment is whole pages, and starts with a header. */
static bool read_segment(const struct target *process, enum machine machine, uint64_t start,
                         struct stack_segment *segment)
{
    uint8_t bytes[HEADER_WORDS * sizeof(uint64_t)];
    size_t word = machine_info(machine)->word_size, header_size = HEADER_WORDS * word;
    uint64_t page = machine_info(machine)->page_size;
    if (!start || start % page)
        return false;
    struct cursor header = {.next = bytes,
                            .left = target_read_memory(process, start, bytes, header_size)};
    segment->start = start;
    segment->previous = cursor_unsigned(&header, word);
    segment->next = cursor_unsigned(&header, word);
    segment->end = start + header_size + cursor_unsigned(&header, word);
    segment->outer_sp = cursor_unsigned(&header, word);
    return !header.failed && segment->end > start && segment->end % page == 0;
}

static bool holds(const struct stack_segment *segment, uint64_t sp)
{
    return sp > segment->start && sp <= segment->end;
}

bool split_stack_find(const struct target *process, enum machine machine, uint64_t limit,
                      uint64_t sp, struct stack_segment *segment)
{
    if (!read_segment(process, machine, limit - limit % machine_info(machine)->page_size, segment))
        return false;
    /* For a few instructions of each switch, the limit is that of the outer segment. */
    return holds(segment, sp) ||
           (read_segment(process, machine, segment->next, segment) && holds(segment, sp));
}

bool split_stack_step_out(const struct target *process, enum machine machine,
                          struct stack_segment *segment)
{
    struct stack_segment outer;
    if (!read_segment(process, machine, segment->previous, &outer) ||
        !holds(&outer, segment->outer_sp))
        return false;
    *segment = outer;
    return true;
}
