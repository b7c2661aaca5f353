/* What the rest of the sampler needs for --syscalls, --func and --list-funcs. */
#pragma once

#include "sampler/engine/engine.h"

typedef struct error *engine_constructor(const struct engine_host *host, struct engine **engine);

static inline bool trace_is_wanted(const struct trace_settings *settings)
{
    return settings->syscalls || settings->functions.count > 0;
}

static inline bool trace_is_filtered(const struct trace_settings *settings)
{
    return settings->slower_than || settings->keeps_failed;
}

/* Refuses a bad list of syscalls or pattern, before anything is launched or attached. */
MUST_CHECK struct error *trace_check_settings(const struct trace_settings *settings);

/* Decides between tracepoints and ptrace, and says what ptrace costs if that was not asked for.
 * With tracepoints it loads `program`, which the engine's host lends it, and forbids every stop. */
MUST_CHECK struct error *trace_choose_method(struct settings *settings,
                                             struct trace_program **program);

/* The engine for any settings that want tracing. It takes the samples itself, unless it is given
 * the constructor of an engine that needs no ptrace, which it then runs beside the tracing.
 *
 * It takes SIGCHLD, so no other thread may. The calling thread must end right after `destroy`:
 * that is what releases blocked threads, without waking them. */
MUST_CHECK struct error *trace_engine_create_beside(const struct engine_host *host,
                                                    engine_constructor *create_sampler,
                                                    struct engine **engine);

/* --list-funcs: prints what --func would trace in these processes, or, when there are none, in the
 * settings' command, which is loaded but not run. */
MUST_CHECK struct error *trace_list_functions(const struct settings *settings, const pid_t *pids,
                                              size_t pid_count);
