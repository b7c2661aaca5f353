#include "sampler/cli/command_line.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/number.h"
#include "base/options.h"
#include "sampler/engine/perf/events.h"
#include "sampler/engine/trace/trace.h"

#include <fcntl.h>

#define SHORTEST_INTERVAL (10 * NS_PER_US)
#define LONGEST_INTERVAL (3600 * NS_PER_SECOND)
enum { DEFAULT_HZ = 99, WATCHING_HZ = 10 };
enum { DEFAULT_MAX_FRAMES = 8192, MOST_FRAMES = 50000, DEFAULT_STORE_MIB = 1024 };

enum option_id {
    PID,
    NAME,
    ALL,
    FOLLOW,
    FREQUENCY,
    INTERVAL,
    DURATION,
    ROUNDS,
    MAX_FRAMES,
    UNWINDER,
    ENGINE,
    EVENT,
    PERIOD,
    NO_RUNTIME,
    NO_STOP,
    OUTPUT,
    ROTATE,
    KEEP,
    NO_REGISTERS,
    STORE,
    STORE_LIMIT,
    NO_STORE,
    DUMP,
    JSON,
    CHECK,
    COLLECT,
    TOP,
    UNTIL_HANG,
    SUSPECTED,
    CORE,
    EXE,
    SYSROOT,
    SYSCALLS,
    SYSCALL_STACKS,
    BUFFERS,
    SLOWER_THAN,
    FAILED,
    FUNC,
    LIST_FUNCS,
    READY_FD,
    QUIET,
    VERBOSE,
};

#define HEADING(text)          \
    {                          \
        NULL, 0, NULL, text, 0 \
    }

static const struct option_spec specs[] = {
    HEADING("Targets"),
    {"pid", 'p', "PID[,PID]", "sample these processes", PID},
    {"name", 'n', "NAME", "sample the process with this name", NAME},
    {"all", 'a', NULL, "sample what runs on every CPU (perf events)", ALL},
    {"follow", 'f', NULL, "sample children too (always, for a command)", FOLLOW},
    HEADING("Sampling"),
    {"frequency", 'F', "HZ", "rounds a second (99)", FREQUENCY},
    {"interval", 'i', "MSEC", "milliseconds between rounds, in place of -F", INTERVAL},
    {"duration", 'd', "SECONDS", "finish after this long", DURATION},
    {"rounds", 's', "ROUNDS", "finish after this many rounds", ROUNDS},
    {"max-frames", 0, "N", "keep at most N frames of a stack (8192)", MAX_FRAMES},
    {"unwinder", 0, "NAME", "cfi (default), libunwind or fp", UNWINDER},
    {"engine", 0, "NAME", "read running threads only by ptrace, or by perf", ENGINE},
    {"event", 'e', "EVENT", "sample a perf event in place of wall-clock time", EVENT},
    {"period", 'c', "N", "take a sample every N events, in place of -F", PERIOD},
    {"no-runtime", 0, NULL, "record native frames only, not Python, Go or Java", NO_RUNTIME},
    {"no-stop", 0, NULL, "never interrupt a thread", NO_STOP},
    HEADING("Output"),
    {"output", 'o', "FILE", "the recording (psample.smp); - is stdout; .gz, .zst", OUTPUT},
    {"rotate", 0, "SECONDS", "start a new file this often", ROTATE},
    {"keep", 0, "N", "with --rotate, keep only the last N files", KEEP},
    {"no-registers", 0, NULL, "leave out registers, for a smaller recording", NO_REGISTERS},
    {"store", 0, "DIR", "where to save deleted and container binaries", STORE},
    {"store-limit", 0, "MIB", "save at most this much of them (1024)", STORE_LIMIT},
    {"no-store", 0, NULL, "save no binaries", NO_STORE},
    HEADING("Hangs"),
    {"dump", 0, NULL, "look briefly, and say who waits for whom", DUMP},
    {"json", 0, NULL, "with --dump, print JSON", JSON},
    {"check", 0, NULL, "with --dump, exit with 3 if it is a hang", CHECK},
    {"collect", 0, NULL, "dump all that match into -o DIR/HOST.smp, or to -o -", COLLECT},
    {"top", 0, NULL, "show threads, waits and hot functions live", TOP},
    {"until-hang", 0, "SECONDS", "wait for a hang this long, then exit with 3", UNTIL_HANG},
    {"suspected", 0, NULL, "with --until-hang, take a suspected hang too", SUSPECTED},
    {"core", 0, "FILE", "with --dump, read this core file; - is stdin; .zst", CORE},
    {"exe", 0, "FILE", "the core's program, if it is not where it was", EXE},
    {"sysroot", 0, "DIR", "a copy of the files of the core's machine", SYSROOT},
    HEADING("Tracing"),
    {"syscalls", 0, "[=LIST]", "trace syscalls: all, or names and %classes", SYSCALLS},
    {"syscall-stacks", 0, NULL, "record the stack of each traced syscall", SYSCALL_STACKS},
    {"buffers", 0, "BYTES", "record this much of each syscall's data", BUFFERS},
    {"slower-than", 0, "SECONDS", "keep only the syscalls this slow, such as 10ms", SLOWER_THAN},
    {"failed", 0, NULL, "keep only the syscalls that fail (or are slow)", FAILED},
    {"func", 0, "PATTERN", "time the functions that match (repeatable)", FUNC},
    {"list-funcs", 0, NULL, "print what --func would trace, and exit", LIST_FUNCS},
    HEADING("General"),
    {"ready-fd", 0, "N", "write a newline to N once recording has begun", READY_FD},
    {"quiet", 'q', NULL, "print only warnings and errors", QUIET},
    {"verbose", 'v', NULL, "say more", VERBOSE},
};

static const char usage[] =
    "Usage: psample [options] -p PID[,PID] | -n NAME | -a | [--] COMMAND [ARG...]\n"
    "Samples every thread of a process without disturbing it.\n\n"
    "  psample -p 4242 -d 10 -o run.smp; psample-report run.smp   where the time goes\n"
    "  psample --dump -p 4242                                     why it is hung\n"
    "  psample --dump --core core.4242                            why it was\n";

static struct error *add_pids(struct target_settings *targets, const char *list)
{
    for (const char *cursor = list;; cursor++) {
        uint64_t pid;
        cursor += strspn(cursor, " \n");
        if (!scan_unsigned(&cursor, &pid) || pid < 1 || pid > INT32_MAX || !strchr(", \n", *cursor))
            return error_usage("'%s' is not a list of process ids (for a name, use -n)", list);
        ARRAY_PUSH(&targets->pids, (pid_t)pid);
        if (!*cursor)
            return NULL;
    }
}

static struct error *set_interval(struct sampling_settings *sampling, int id, const char *argument)
{
    int64_t billionths = 0;
    int64_t interval = !parse_seconds(argument, &billionths) || !billionths ? 0
                       : id == FREQUENCY ? NS_PER_SECOND * NS_PER_SECOND / billionths
                                         : billionths / 1000;
    if (interval < SHORTEST_INTERVAL || interval > LONGEST_INTERVAL)
        return error_usage("'%s' is not a number from %s", argument,
                           id == FREQUENCY ? "0.0003 to 100000" : "0.01 to 3600000");
    sampling->interval = interval;
    return NULL;
}

/* Reads a whole number within bounds into a field of any integer type. */
#define SET_INTEGER(field, minimum, maximum)                                        \
    ({                                                                              \
        int64_t value_ = 0;                                                         \
        struct error *error_ = option_integer(argument, minimum, maximum, &value_); \
        (field) = (__typeof__(field))value_;                                        \
        error_;                                                                     \
    })

static struct error *apply_sampling(struct sampling_settings *sampling, int id,
                                    const char *argument)
{
    static const char *const engines[] = {"ptrace", "perf"};
    const struct perf_event_kind *event;
    size_t choice;
    switch (id) {
    case FREQUENCY:
    case INTERVAL:
        return set_interval(sampling, id, argument);
    case DURATION:
        return option_duration(argument, &sampling->duration);
    case ROUNDS:
        return SET_INTEGER(sampling->rounds, 1, INT32_MAX);
    case MAX_FRAMES:
        return SET_INTEGER(sampling->max_frames, 1, MOST_FRAMES);
    case PERIOD:
        return SET_INTEGER(sampling->period, 1, INT64_MAX);
    case UNWINDER:
        TRY(option_choice(argument, unwinder_names, COUNT_OF(unwinder_names), &choice));
        sampling->unwinder = (enum unwinder_kind)choice;
        return NULL;
    case ENGINE:
        TRY(option_choice(argument, engines, COUNT_OF(engines), &choice));
        sampling->engine = choice ? ENGINE_PERF : ENGINE_PTRACE;
        return NULL;
    case EVENT:
        sampling->event = argument;
        return perf_event_find(argument, &event);
    case NO_RUNTIME:
        sampling->no_runtime = true;
        return NULL;
    default:
        sampling->no_stop = true;
        return NULL;
    }
}

static struct error *apply_output(struct output_settings *output, int id, const char *argument)
{
    switch (id) {
    case OUTPUT:
        output->path = argument;
        return *argument ? NULL : error_usage("the file name is empty");
    case ROTATE:
        return option_duration(argument, &output->rotate);
    case KEEP:
        return SET_INTEGER(output->keep, 1, 1000000);
    case NO_REGISTERS:
        output->no_registers = true;
        return NULL;
    case STORE:
        output->store = argument;
        return NULL;
    case STORE_LIMIT:
        TRY(SET_INTEGER(output->store_limit, 0, INT32_MAX));
        output->store_limit <<= 20;
        return NULL;
    default:
        output->store_limit = 0;
        return NULL;
    }
}

static struct error *apply_trace(struct trace_settings *trace, int id, const char *argument)
{
    if (id == FUNC)
        ARRAY_PUSH(&trace->functions, argument);
    if (id == SYSCALLS)
        trace->syscall_list = argument;
    trace->syscalls |= id >= SYSCALLS && id <= FAILED;
    trace->keeps_failed |= id == FAILED;
    trace->syscall_stacks |= id == SYSCALL_STACKS;
    trace->list_functions |= id == LIST_FUNCS;
    if (id == SLOWER_THAN)
        return option_duration(argument, &trace->slower_than);
    return id == BUFFERS ? SET_INTEGER(trace->buffer_bytes, 1, 65536) : NULL;
}

static struct error *apply(void *context, int id, const char *argument)
{
    struct settings *settings = context;
    if (id >= FREQUENCY && id <= NO_STOP)
        return apply_sampling(&settings->sampling, id, argument);
    if (id >= OUTPUT && id <= NO_STORE)
        return apply_output(&settings->output, id, argument);
    if (id >= SYSCALLS && id <= LIST_FUNCS)
        return apply_trace(&settings->trace, id, argument);
    if (id == PID)
        return add_pids(&settings->targets, argument);
    if (id == UNTIL_HANG)
        return option_duration(argument, &settings->hang.until_hang);
    if (id == READY_FD)
        return SET_INTEGER(settings->ready_fd, 3, INT32_MAX);
    if (id == CORE)
        settings->targets.core = argument;
    if (id == EXE)
        settings->targets.executable = argument;
    if (id == SYSROOT)
        settings->targets.sysroot = argument;
    if (id == NAME)
        settings->targets.name = argument;
    if (id == QUIET || id == VERBOSE)
        message_set_verbosity(id == QUIET ? VERBOSITY_QUIET : VERBOSITY_VERBOSE);
    settings->targets.machine_wide |= id == ALL;
    settings->targets.follow_children |= id == FOLLOW;
    settings->hang.dump |= id == DUMP || id == COLLECT;
    settings->hang.collect |= id == COLLECT;
    settings->hang.json |= id == JSON;
    settings->hang.check |= id == CHECK;
    settings->hang.suspected |= id == SUSPECTED;
    settings->hang.top |= id == TOP;
    return NULL;
}

static struct error *check_combinations(const struct settings *settings)
{
    const struct target_settings *targets = &settings->targets;
    const struct sampling_settings *sampling = &settings->sampling;
    const struct hang_settings *hang = &settings->hang;
    bool to_stdout = settings->output.path && strcmp(settings->output.path, "-") == 0;
    bool traces = trace_is_wanted(&settings->trace), has_viewer = hang->dump || hang->top;
    bool by_event = sampling->event || targets->machine_wide;
    int kinds = (targets->pids.count > 0) + (targets->name != NULL) + (targets->core != NULL) +
                (targets->command || targets->machine_wide);
    const struct {
        bool wrong;
        const char *why;
    } rules[] = {
        {kinds == 0, "name a target: -p PID, -n NAME, -a or a command"},
        {kinds > 1, "name one kind of target: -p PID, -n NAME, -a, --core FILE or a command"},
        {hang->collect && !targets->name && !targets->pids.count,
         "--collect needs -n NAME or -p PID"},
        {hang->collect && (hang->json || hang->check),
         "--collect gives no verdict: pass --json and --check to psample-report"},
        {targets->core && !hang->dump, "--core goes with --dump"},
        {!targets->core && (targets->executable || targets->sysroot),
         "--exe and --sysroot go with --core"},
        {targets->core &&
             (traces || targets->follow_children || sampling->interval || sampling->duration ||
              sampling->rounds || sampling->engine || sampling->event || settings->ready_fd >= 0),
         "a core is one instant of one process: there is nothing to time, trace, follow or wait "
         "for"},
        {hang->json && !hang->dump, "--json goes with --dump"},
        {hang->check && !hang->dump, "--check goes with --dump"},
        {hang->suspected && !hang->until_hang, "--suspected goes with --until-hang"},
        {hang->dump && hang->top, "--dump and --top exclude each other"},
        {has_viewer && to_stdout && !hang->collect,
         "--dump and --top print to stdout, so -o needs a file"},
        {has_viewer && settings->output.rotate, "--rotate goes with neither --dump nor --top"},
        {has_viewer && hang->until_hang, "--until-hang goes with neither --dump nor --top"},
        {by_event && (hang->dump || hang->until_hang),
         "-e and -a see no blocked threads, which --dump and --until-hang need"},
        {by_event && sampling->engine == ENGINE_PTRACE && !settings->trace.functions.count,
         "-e and -a need --engine perf"},
        {sampling->period && !sampling->event, "--period goes with -e"},
        {sampling->period && sampling->interval, "give either --period or -F"},
        {settings->output.keep && !settings->output.rotate, "--keep goes with --rotate"},
        {settings->output.rotate && to_stdout, "--rotate needs a file, not stdout"},
        {traces && targets->machine_wide, "--syscalls and --func need a process, not -a"},
        {settings->trace.functions.count && sampling->no_stop,
         "--func stops threads, which --no-stop forbids"},
        {traces && sampling->no_stop && sampling->engine == ENGINE_PTRACE,
         "--syscalls with --engine ptrace stops threads, which --no-stop forbids"},
        {settings->trace.list_functions && !settings->trace.functions.count,
         "--list-funcs goes with --func PATTERN"},
        {settings->ready_fd >= 0 && fcntl(settings->ready_fd, F_SETFD, FD_CLOEXEC) < 0,
         "--ready-fd names a descriptor that is not open"},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].wrong)
            return error_usage("%s", rules[i].why);
    }
    return traces ? trace_check_settings(&settings->trace) : NULL;
}

static void fill_in_defaults(struct settings *settings)
{
    struct sampling_settings *sampling = &settings->sampling;
    if (!sampling->interval)
        sampling->interval = perf_default_interval(sampling->event);
    if (!sampling->interval)
        sampling->interval = NS_PER_SECOND / (settings->hang.until_hang ? WATCHING_HZ : DEFAULT_HZ);
    if (settings->targets.machine_wide && !sampling->event)
        sampling->event = "cpu-clock";
    if (sampling->event && sampling->engine == ENGINE_DEFAULT && !settings->trace.functions.count)
        sampling->engine = ENGINE_PERF;
    bool with_kernel;
    DESTROY(error) struct error *refusal = perf_check_access(&with_kernel);
    sampling->prefers_perf = sampling->engine == ENGINE_DEFAULT && !sampling->event && !refusal;
    settings->targets.follow_children |= settings->targets.command || settings->trace.syscalls;
    if (!settings->output.path && !settings->hang.dump && !settings->hang.top)
        settings->output.path = "psample.smp";
}

struct error *command_line_read(int argc, char **argv, struct settings *settings)
{
    static const struct command_line command_line = {.usage = usage,
                                                     .specs = specs,
                                                     .spec_count = COUNT_OF(specs),
                                                     .stop_at_operand = true,
                                                     .apply = apply};
    *settings = (struct settings){.sampling.max_frames = DEFAULT_MAX_FRAMES,
                                  .output.store_limit = (uint64_t)DEFAULT_STORE_MIB << 20,
                                  .ready_fd = -1};
    int first_operand;
    TRY(options_parse(&command_line, argc, argv, settings, &first_operand));
    if (first_operand < argc)
        settings->targets.command = argv + first_operand;
    TRY(check_combinations(settings));
    fill_in_defaults(settings);
    return NULL;
}

void settings_deinit(struct settings *settings)
{
    ARRAY_DEINIT(&settings->targets.pids);
    ARRAY_DEINIT(&settings->trace.functions);
}
