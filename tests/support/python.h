/* Checks of one Python interpreter, for the distribution's and for the matrix of versions. */
#pragma once

#include "tests/support/hang_report.h"

/* Dumps fixtures/programs/python_stacks.py, live and from a core, and holds the frames against its
 * own traceback and faulthandler. */
void python_check_stacks(const char *python);

struct python_profile {
    char *folded;
    double seconds;   /* that the job took, by its own clock */
    double worst_gap; /* between a part's share and what the job measured, in points */
    double unread;    /* the percentage of the job's samples that have no frames */
    uint64_t samples;
};

/* Samples a case of fixtures/programs/python_job.py at 1 kHz into last.smp. Fails on a stack that
 * the job cannot have had. `psample` is the command and its flags, or NULL to run the job alone. */
struct python_profile python_profile(const char *python, const char *job, const char *psample);
