/* A command that psample starts. */
#pragma once

#include "base/error.h"
#include "sampler/common/settings.h"

#include <signal.h>

struct launch {
    pid_t pid;  /* 0 when there is no command */
    int socket; /* open until its exec has succeeded or failed, and then readable */
    const char *name;
};

/* Forks a child that waits for launch_release. If we die first, it exits. From then on its orphans
 * are our children, since Yama lets us read only our descendants. */
MUST_CHECK struct error *launch_prepare(struct launch *launch, const struct settings *settings,
                                        const sigset_t *signal_mask);
void launch_release(const struct launch *launch);
/* Once the socket is readable: whether the exec worked. The error has a shell's exit status. */
MUST_CHECK struct error *launch_confirm(struct launch *launch);

/* From a status as wait gives it to one as a shell does. */
int launch_exit_status(int wait_status);
