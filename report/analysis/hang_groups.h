#pragma once

#include "report/analysis/hang.h"

/* Fills in hang.groups, once the threads are judged. */
void hang_group_threads(struct hang *hang, const struct profile *profile);
