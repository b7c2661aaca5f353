#include "sampler/cli/core_dump.h"

#include "resolve/image/store.h"
#include "sampler/cli/download.h"
#include "sampler/cli/report_pipe.h"
#include "sampler/record/pipeline_queue.h"
#include "sampler/record/recorder.h"
#include "sampler/rounds/core_round.h"
#include "sampler/target/core/spool.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static struct error *open_core(const struct settings *settings, struct core_target **core)
{
    const struct target_settings *targets = &settings->targets;
    CLEANUP_FREE char *default_store = store_default_directory();
    struct core_request request = {targets->executable, targets->sysroot,
                                   settings->output.store ? settings->output.store : default_store,
                                   download_binaries};
    int fd;
    TRY(spool_open(targets->core, &fd));
    return core_target_open(fd, &request, core);
}

static struct error *record(const struct settings *settings, const char *name,
                            struct core_target *core, struct control *control,
                            struct output *output)
{
    struct recorder_host host = {
        .settings = settings,
        .pipeline = pipeline_create(),
        .output = output,
        .control = control,
        .method = {.engine = ENGINE_NAME_CORE, .event = "wall", .source = name},
    };
    core_round_post(core, host.pipeline);
    struct error *error = recorder_run(&host);
    pipeline_destroy(host.pipeline);
    return error;
}

/* The output is emptied when it is first written, and the core may be the only evidence. */
static bool is_same_file(int fd, const char *path)
{
    struct stat ours, theirs;
    return path && fstat(fd, &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

struct error *core_dump_run(const struct settings *settings, int *exit_status)
{
    const char *path = settings->targets.core, *name = strcmp(path, "-") == 0 ? "stdin" : path;
    CLEANUP_FD int given =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_PATH | O_CLOEXEC);
    if (is_same_file(given, settings->output.path))
        return error_usage("-o names the core itself");
    cleanup_fd(&given);
    DESTROY(core_target) struct core_target *core = NULL;
    struct error *error = open_core(settings, &core);
    if (error)
        return error_context(error, "%s", name);

    signal(SIGPIPE, SIG_IGN);
    CLEANUP(control_deinit) struct control control = {0};
    DESTROY(output) struct output *output = NULL;
    DESTROY(report_pipe) struct report_pipe *report = NULL;
    int copy;
    TRY(control_init(&control));
    TRY(output_create(settings, &control.give_up, &output));
    TRY(report_pipe_start(settings, &report, &copy));
    if (copy >= 0)
        output_add_copy(output, copy);
    TRY(record(settings, name, core, &control, output));
    output_destroy(TAKE(output));
    return report_pipe_finish(report, exit_status);
}
