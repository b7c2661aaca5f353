/* An environment holds secrets. Only the variables that this file names leave it. */
#include "sampler/target/live/launcher.h"

#include "base/number.h"
#include "base/text.h"
#include "sampler/target/live/process.h"

enum { LONGEST_LABEL = 253 };

/* One launcher may start another, so the innermost is first. */
static const struct launcher {
    const char *name, *rank, *ranks, *job;
} launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    {"openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"},
    {"pmi", "PMI_RANK", "PMI_SIZE", "SLURM_JOB_ID"},
    /* A batch script has SLURM_PROCID too, but is no task of a step. */
    {"slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID"},
    {"pmix", "PMIX_RANK", NULL, "PMIX_NAMESPACE"},
};

static const char *find_variable(const struct buffer *environment, const char *name)
{
    for (size_t at = 0; name && at < environment->length;
         at += strlen(environment->data + at) + 1) {
        const char *entry = environment->data + at;
        if (!text_starts_with(entry, name) || entry[strlen(name)] != '=')
            continue;
        const char *value = entry + strlen(name) + 1;
        return *value && strlen(value) <= LONGEST_LABEL ? value : NULL;
    }
    return NULL;
}

static bool find_number(const struct buffer *environment, const char *name, int64_t *number)
{
    const char *value = find_variable(environment, name);
    return value && parse_integer(value, 0, INT32_MAX, number);
}

static void find_rank(const struct buffer *environment, struct launch_record *launch)
{
    for (size_t i = 0; i < COUNT_OF(launchers) && !launch->launcher; i++) {
        const struct launcher *launcher = &launchers[i];
        int64_t rank, ranks = 0;
        if (!find_number(environment, launcher->rank, &rank) ||
            (launcher->ranks &&
             (!find_number(environment, launcher->ranks, &ranks) || rank >= ranks)))
            continue;
        launch->launcher = launcher->name;
        launch->job = find_variable(environment, launcher->job);
        launch->rank = (uint32_t)rank;
        launch->ranks = (uint32_t)ranks;
    }
}

/* The innermost service on the path of a cgroup. A user's manager is above everything of theirs. */
static const char *find_unit(char *cgroups)
{
    const char *unit = NULL;
    for (char *name; (name = strsep(&cgroups, "/\n"));) {
        if (text_ends_with(name, ".service") && !text_starts_with(name, "user@"))
            unit = name;
        else if (text_ends_with(name, ".scope"))
            unit = NULL;
    }
    return unit;
}

bool proc_describe_launch(const struct target *process, struct record_sink sink)
{
    CLEANUP(buffer_deinit) struct buffer environment = {0};
    CLEANUP(buffer_deinit) struct buffer cgroups = {0};
    struct launch_record launch = {.pid = process->pid};
    if (proc_read_file(process, "environ", &environment)) {
        find_rank(&environment, &launch);
        if (find_variable(&environment, "KUBERNETES_SERVICE_HOST"))
            launch.pod =
                find_variable(&environment, "POD_NAME") ?: find_variable(&environment, "HOSTNAME");
    }
    if (proc_read_file(process, "cgroup", &cgroups))
        launch.unit = find_unit(cgroups.data);
    if (launch.launcher || launch.pod || launch.unit)
        sink.accept(sink.context, &(struct record){RECORD_LAUNCH, .launch = launch});
    return launch.launcher;
}
