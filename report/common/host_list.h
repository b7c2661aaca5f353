/* Lists of hosts as pdsh and Slurm write them: "node[01-16,20],gpu3". */
#pragma once

#include "base/error.h"
#include "base/intern.h"

enum { HOST_LIST_LIMIT = 1000000 };

/* Adds each name. "@FILE" stands for the first word of each line of a host file. */
MUST_CHECK struct error *host_list_parse(const char *list, struct interner *hosts);
