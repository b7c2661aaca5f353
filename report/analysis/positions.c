#include "report/analysis/positions.h"

#include "report/analysis/durations.h"

void positions_deinit(struct positions *positions)
{
    lifetimes_deinit(&positions->lifetimes);
    ARRAY_DEINIT(&positions->threads);
    ARRAY_DEINIT(&positions->cells);
    interner_deinit(&positions->names);
    interner_deinit(&positions->cell_keys);
    *positions = (struct positions){.window = positions->window};
}

static void add_event(struct positions *positions, uint32_t index, uint32_t name, bool is_exit,
                      int64_t time)
{
    struct position_thread *thread = &positions->threads.items[index];
    uint32_t position = (uint32_t)(thread->events % positions->window);
    if (!thread->events++)
        thread->begin = thread->end = time;
    thread->end = time > thread->end ? time : thread->end;
    thread->last = (struct position_event){positions->names.entries.items[name].bytes, is_exit};
    positions->events++;
    uint32_t key[] = {index, name, is_exit, position};
    bool added;
    uint32_t cell = intern(&positions->cell_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&positions->cells, (struct position_cell){thread->last, index, position, 0});
    positions->cells.items[cell].count++;
}

void positions_add(struct positions *positions, const struct profile *profile,
                   const struct syscall_record *syscall, uint32_t thread)
{
    if (syscall->under_way && syscall->unfinished)
        return;
    uint32_t index = lifetimes_use(&positions->lifetimes, profile, thread);
    ARRAY_EXTEND_TO(&positions->threads, positions->lifetimes.all.count);
    uint32_t name = intern(&positions->names, syscall->name, strlen(syscall->name), NULL);
    if (!syscall->under_way)
        add_event(positions, index, name, false, syscall->time);
    if (!syscall->unfinished)
        add_event(positions, index, name, true,
                  time_sum(syscall->time, syscall->duration > 0 ? syscall->duration : 0));
}

static int compare_rows(const struct position_cell *left, const struct position_cell *right)
{
    if (left->thread != right->thread)
        return COMPARE(left->thread, right->thread);
    if (left->event.syscall != right->event.syscall)
        return strcmp(left->event.syscall, right->event.syscall);
    return COMPARE(left->event.is_exit, right->event.is_exit);
}

static int compare_cells(const void *left_pointer, const void *right_pointer)
{
    const struct position_cell *left = left_pointer, *right = right_pointer;
    int order = compare_rows(left, right);
    return order ? order : COMPARE(left->position, right->position);
}

void positions_sort(struct positions *positions)
{
    interner_deinit(&positions->cell_keys);
    positions->cell_keys = (struct interner){0};
    ARRAY_SORT(&positions->cells, compare_cells);
}

void positions_sum_threads(struct positions *positions)
{
    ARRAY_FOR_EACH(cell, &positions->cells)
        cell->thread = 0;
    positions_sort(positions);
}

uint64_t positions_take_row(const struct positions *positions, const struct position_cell **cell,
                            uint64_t *counts)
{
    const struct position_cell *first = *cell,
                               *end = positions->cells.items + positions->cells.count;
    uint64_t sum = 0;
    memset(counts, 0, positions->window * sizeof *counts);
    for (; *cell < end && compare_rows(first, *cell) == 0; ++*cell) {
        counts[(*cell)->position] += (*cell)->count;
        sum += (*cell)->count;
    }
    return sum;
}
