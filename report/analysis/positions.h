/* Cuts each thread's entry and exit events into windows, and counts each kind of event at each
 * position. Holds one recording at a time. Start with {.window = N}. */
#pragma once

#include "report/analysis/lifetimes.h"

struct position_event {
    const char *syscall;
    bool is_exit;
};

/* Only the counts that are not zero exist, so a large window costs no memory. */
struct position_cell {
    struct position_event event;
    uint32_t thread, position;
    uint64_t count;
};

struct position_thread {
    int64_t begin, end;
    uint64_t events;
    struct position_event last;
};

struct positions {
    uint32_t window;
    struct lifetimes lifetimes;
    ARRAY(struct position_thread) threads; /* indexed like the lifetimes */
    ARRAY(struct position_cell) cells;
    struct interner names, cell_keys;
    uint64_t events;
};

/* Leaves it ready for another recording. */
void positions_deinit(struct positions *positions);
void positions_add(struct positions *positions, const struct profile *profile,
                   const struct syscall_record *syscall, uint32_t thread);
/* Orders the cells by thread, syscall, entry before exit, and position. Nothing can be added
 * afterwards. */
void positions_sort(struct positions *positions);
/* Turns the cells into those of a single thread 0 that has the sums of all, in the same order. */
void positions_sum_threads(struct positions *positions);

/* Fills counts[window] from the cells of one thread and event, moves past them, and returns their
 * sum. */
uint64_t positions_take_row(const struct positions *positions, const struct position_cell **cell,
                            uint64_t *counts);
