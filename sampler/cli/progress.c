#include "sampler/cli/progress.h"

#include "base/clock.h"
#include "base/message.h"
#include "sampler/target/live/thread.h"

#include <inttypes.h>

static double in_seconds(int64_t time)
{
    return (double)time / (double)NS_PER_SECOND;
}

/* An engine that replaces the rounds has no held samples, so its stacks are its samples. */
static uint64_t sample_count(const struct control *control)
{
    return control->samples > control->stacks ? control->samples : control->stacks;
}

void progress_show(const struct settings *settings, const struct control *control, int64_t elapsed)
{
    /* A viewer, or a launched command, has the terminal. */
    if (settings->hang.top || (settings->hang.dump && elapsed < NS_PER_SECOND) ||
        (settings->targets.command && isatty(STDOUT_FILENO)) || !control->started ||
        !isatty(STDERR_FILENO))
        return;
    /* We have left the job, but our supervisor has not. */
    struct thread_stat supervisor;
    if (!proc_read_stat_of(getppid(), &supervisor) || supervisor.is_in_background)
        return;
    uint64_t threads = control->threads;
    if (settings->sampling.event)
        message_status("%.1f s, %" PRIu64 " samples (Ctrl-C to finish)", in_seconds(elapsed),
                       sample_count(control));
    else
        message_status("%.1f s, %" PRIu64 " samples, %" PRIu64
                       " thread%s, %.0f Hz (Ctrl-C to finish)",
                       in_seconds(elapsed), sample_count(control), threads, threads == 1 ? "" : "s",
                       (double)control->rounds / in_seconds(elapsed + 1));
}

void progress_conclude(const struct settings *settings, const struct control *control,
                       const struct pause_totals *pauses, int64_t elapsed, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    buffer_printf(&line, "%" PRIu64 " samples in %.2f s", sample_count(control),
                  in_seconds(elapsed));
    if (control->rounds > 1)
        buffer_printf(&line, " at %.1f Hz",
                      (double)(control->rounds - 1) / in_seconds(elapsed + 1));
    if (pauses->stops)
        buffer_printf(&line, "; pause %.0f us a sample (%" PRIu64 " stops)",
                      (double)pauses->total / (double)pauses->stops / (double)NS_PER_US,
                      pauses->stops);
    else
        buffer_append_string(&line, "; no pause");
    if (control->stacks) {
        /* Rounded down, so that 100% means all. */
        uint64_t per_mille = control->whole_stacks * 1000 / control->stacks;
        buffer_printf(&line, "; %.1f%% of stacks whole", (double)per_mille / 10);
    }

    bool has_viewer = settings->hang.dump || settings->hang.top;
    if (has_viewer) {
        message_verbose("%s", buffer_string(&line));
        return;
    }
    message_info("%s", buffer_string(&line));
    if (settings->hang.until_hang && !control->found_hang)
        message_info("no hang was seen");
    else if (path && strcmp(path, "-") != 0)
        message_info("%swrote %s; read it with: psample-report %s%s",
                     control->found_hang ? "found a hang; " : "", path,
                     control->found_hang ? "--format hang " : "", path);
}
