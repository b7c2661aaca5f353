/* --dump and --top: psample-report, run as a child that reads the recording as it is made. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

struct report_pipe;

/* A new string: the path of another of our programs, beside psample or on PATH. NULL for none. */
char *find_companion(const char *name);

/* Call before the output is created. If --dump finds no psample-report and no -o was given, this
 * sets the output path, so that the recording is kept. --top with no viewer or no terminal fails.
 */
MUST_CHECK struct error *front_prepare(struct settings *settings);

/* Starts the viewer. *recording_fd, for output_add_copy, is -1 when there is none. */
MUST_CHECK struct error *report_pipe_start(const struct settings *settings,
                                           struct report_pipe **report, int *recording_fd);

/* Polls as readable or hung up once the viewer has quit; -1 when there is no viewer. */
int report_pipe_quit_fd(const struct report_pipe *report);

/* The shell writes its prompt as soon as psample stops, so --top must give the terminal back first.
 * report_pipe_suspend waits for that, a second at most. */
void report_pipe_suspend(const struct report_pipe *report);
void report_pipe_resume(const struct report_pipe *report);

/* Call once the recording's descriptor is closed. Waits for the viewer, and fails if it did. With
 * no viewer it says what to run on the recording. A hang under --check sets *exit_status. */
MUST_CHECK struct error *report_pipe_finish(struct report_pipe *report, int *exit_status);

/* Ends a viewer that was not waited for, so that it reports nothing on a failed recording. */
void report_pipe_destroy(struct report_pipe *report);
DEFINE_DESTROY(report_pipe)
