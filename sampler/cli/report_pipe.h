/* --dump and --top: psample-report, run as a child that reads the recording as it is made. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

struct front;

/* Call before the output is created. If --dump finds no psample-report and no -o was given, this
 * sets the output path, so that the recording is kept. --top with no viewer or no terminal fails.
 */
MUST_CHECK struct error *front_prepare(struct settings *settings);

/* Starts the viewer. *recording_fd, for output_add_copy, is -1 when there is none. */
MUST_CHECK struct error *front_start(const struct settings *settings, struct front **front,
                                     int *recording_fd);

/* Polls as readable or hung up once the viewer has quit; -1 when there is no viewer. */
int front_quit_fd(const struct front *front);
bool front_has_quit(const struct front *front);

/* The shell writes its prompt as soon as psample stops, so --top must give the terminal back first.
 * front_suspend waits for that, a second at most. */
void front_suspend(const struct front *front);
void front_resume(const struct front *front);

/* Call once the recording's descriptor is closed. Waits for the viewer, and fails if it did. With
 * no viewer it says what to run on the recording. */
MUST_CHECK struct error *front_finish(struct front *front);

/* Ends a viewer that was not waited for, so that it reports nothing on a failed recording. */
void front_destroy(struct front *front);
DEFINE_DESTROY(front)
