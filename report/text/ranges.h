/* Many names and numbers in few words, as pdsh and Slurm write them. With a `limit`, the ranges
 * past so many become "and 12 more". */
#pragma once

#include "base/buffer.h"
#include "report/analysis/fleet.h"

#define ALL_RANGES SIZE_MAX

/* Adds a number that is not below the last. */
void number_ranges_add(number_ranges *ranges, uint32_t number);
uint64_t number_ranges_count(const number_ranges *ranges);
/* "0-6,9" */
void append_number_ranges(struct buffer *out, const number_ranges *ranges, size_t limit);
/* "gpu3,node[0001-0416,0418-0999]". A name may be given twice. Not yet safe for a terminal. */
void append_name_ranges(struct buffer *out, const name_list *names, size_t limit);
