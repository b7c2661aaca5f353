/* Where the runtime keeps things. Offsets come from the binary's own descriptors of types, which
 * the collector needs, and so stripping keeps. */
#pragma once

#include "sampler/inspect/runtime/go/code.h"
#include "sampler/inspect/runtime/go/memory.h"

enum { GO_STRUCT_LIMIT = 1024 };

/* A size of 0 says that this Go has no such field. */
struct go_field {
    uint32_t offset, size;
};

/* The names are the runtime's own. */
struct go_layout {
    struct {
        struct go_field whole, lo, hi, sp, pc, lr, self, ctxt, syscallsp, syscallpc, param, status,
            goid, waitsince, waitreason, trackingSeq, m, defer, gopc, startpc, waiting;
    } g;
    struct {
        struct go_field procid;
    } m;
    struct {
        struct go_field g, elem, waitlink, c;
    } sudog;
    struct {
        struct go_field qcount, dataqsiz, elemtype, recvq, sendq;
    } hchan;
    struct {
        struct go_field sp, fn, link, fd;
    } defer;
    /* Without the rest, goroutines can still be listed. */
    struct {
        struct go_field fd, rg, wg, rd, wd, self;
    } poll;
    struct {
        struct go_field wbBuf, timers, timer_heap;
    } p;
    struct {
        struct go_field whole, startAddr, npages, freeindex, allocBits, spanclass, state, elemsize,
            limit, specials, special, special_next, special_offset;
    } span;
    bool knows_poll, knows_heap;

    uint64_t wait_reasons;
    /* The addresses of slices. While it collects, the runtime has a second one of goroutines. */
    uint64_t all_goroutines[4], all_processors, all_spans;
    size_t all_goroutines_count;
};

/* Returns what could not be found, or NULL. */
const char *go_layout_read(struct go_layout *layout, const struct go_code *code,
                           struct go_memory *memory);
bool go_is_goroutine_list(const struct go_layout *layout, struct go_memory *memory, uint64_t items,
                          uint64_t count);
/* These two append nothing if there is no such name. */
void go_type_name(const struct go_code *code, struct go_memory *memory, uint64_t type,
                  struct buffer *out);
void go_wait_reason(const struct go_layout *layout, struct go_memory *memory, unsigned reason,
                    struct buffer *out);

static inline uint64_t go_read_field(struct go_memory *memory, uint64_t base, struct go_field field)
{
    return go_read_number(memory, base + field.offset, field.size);
}

/* Of a structure that was read whole. */
static inline uint64_t go_field_in(const uint8_t *bytes, struct go_field field)
{
    uint64_t number = 0;
    memcpy(&number, bytes + field.offset, field.size);
    return number;
}
