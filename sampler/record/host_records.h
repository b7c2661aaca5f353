/* The records of format/record_host.h. Each function appends their lines. */
#pragma once

#include "sampler/common/settings.h"
#include "sampler/record/roster.h"

/* The same throughout this run of psample, and in no other. */
uint64_t host_records_run_id(void);

void host_records_write_origin(const struct settings *settings, struct buffer *out);
/* Adds to the lines that introduce a process, which may be NULL. Returns whether it has a rank. */
bool host_records_add_launch(const struct target *process, char **introduction);
/* The connections and the shared memory. With ranks on this host, it takes 0.2 s. */
void host_records_write_channels(const struct settings *settings, const struct roster *roster,
                                 struct buffer *out);
