/* What a process's launcher calls it: its rank, its pod and its unit. */
#pragma once

#include "format/record.h"
#include "sampler/target/target.h"

/* Sends a launch record, if there is anything to say. The sink never fails. Returns whether the
 * process has a rank. */
bool proc_describe_launch(const struct target *process, struct record_sink sink);
