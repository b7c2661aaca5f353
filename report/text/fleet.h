/* The sentences about many hosts. None is yet safe for a terminal. */
#pragma once

#include "report/text/ranges.h"

enum { RANGES_SHOWN = 6 };

/* What some processes are called. A zeroed one is empty. */
struct process_names {
    name_list hosts, pods, units;
    number_ranges ranks;
    const char *job; /* NULL unless all are of one */
};

void process_names_init(struct process_names *names, const struct profile *profile,
                        const struct hang_list *processes);
void process_names_deinit(struct process_names *names);
/* Appends "ranks 0-6 on node[1-2]", "pods web-[0-2]" or "nginx.service on edge1". */
void fleet_name_processes(const struct hang *hang, const struct profile *profile,
                          const struct hang_list *processes, struct buffer *out);
/* Appends "rank 3" or "ranks 0-2,4". */
void append_ranks(struct buffer *out, const number_ranges *ranks);

/* The job that the headline is about; NULL if the threads' own headline says more. */
const struct job *fleet_leading_job(const struct hang *hang);
/* Appends a whole clause. */
void fleet_describe_job(const struct hang *hang, const struct profile *profile,
                        const struct job *job, struct buffer *out);
/* Appends a headline, and returns true, if it is one that only a fleet can have. */
bool fleet_headline(const struct hang *hang, const struct profile *profile, struct buffer *out);
/* Appends what follows any headline: "; ranks 0-2 wait for it", "; 1 host is missing". */
void fleet_finish_headline(const struct hang *hang, struct buffer *out);
