/* The files of --rotate: run.smp.gz becomes run.20240131T235959.123Z.smp.gz, by the time in UTC at
 * which each begins, so that the names sort by age. */
#pragma once

#include <stdint.h>

char *rotation_path(const char *path, int64_t time);

/* Removes all but the newest `keep` of our files with such names, those of earlier runs too. */
void rotation_prune(const char *path, unsigned keep);
