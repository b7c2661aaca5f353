#include "base/message.h"
#include "sampler/cli/collect.h"
#include "sampler/cli/command_line.h"
#include "sampler/cli/core_dump.h"
#include "sampler/cli/report_pipe.h"
#include "sampler/cli/session.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/target/live/attach.h"

static void handles_deinit(target_array *handles)
{
    ARRAY_FOR_EACH(handle, handles)
        target_destroy(*handle);
    ARRAY_DEINIT(handles);
}

static bool is_among(pid_t pid, const pid_t *pids, size_t count)
{
    while (count && pids[count - 1] != pid)
        count--;
    return count > 0;
}

/* Leaves one pid for each process, in the order of the handles. */
static struct error *open_targets(struct target_settings *targets, target_array *handles)
{
    if (targets->name) {
        pid_t pid;
        TRY(attach_find_by_name(targets->name, targets->follow_children, &pid));
        ARRAY_PUSH(&targets->pids, pid);
    }
    ARRAY_FOR_EACH(pid, &targets->pids) {
        DESTROY(target) struct target *process = NULL;
        TRY(attach_open(*pid, &process));
        if (process->pid != *pid)
            message_info("%d is a thread of process %d, all of which is sampled", *pid,
                         process->pid);
        if (!is_among(process->pid, targets->pids.items, handles->count)) {
            targets->pids.items[handles->count] = process->pid;
            ARRAY_PUSH(handles, TAKE(process));
        }
    }
    targets->pids.count = handles->count;
    if (targets->command)
        ARRAY_PUSH(handles, NULL);
    return NULL;
}

static struct error *run(int argc, char **argv, int *exit_status)
{
    CLEANUP(settings_deinit) struct settings settings;
    CLEANUP(handles_deinit) target_array handles = {0};
    CLEANUP(collection_deinit) struct collection collection = {0};
    TRY(command_line_read(argc, argv, &settings));
    if (settings.hang.collect) {
        TRY(collection_prepare(&collection, &settings, &handles));
        return handles.count ? session_run(&settings, handles.items, exit_status)
                             : collection_write_empty(&settings);
    }
    TRY(open_targets(&settings.targets, &handles));
    if (settings.trace.list_functions)
        return trace_list_functions(&settings, settings.targets.pids.items,
                                    settings.targets.pids.count);
    if (settings.hang.dump || settings.hang.top)
        TRY(front_prepare(&settings));
    if (settings.targets.core)
        return core_dump_run(&settings, exit_status);
    return session_run(&settings, handles.items, exit_status);
}

int main(int argc, char **argv)
{
    int exit_status = EXIT_SUCCESS;
    struct error *error = run(argc, argv, &exit_status);
    return error ? error_report(error) : exit_status;
}
