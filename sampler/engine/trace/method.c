/* Which of the two ways traces the syscalls. */
#include "base/message.h"
#include "sampler/engine/perf/events.h"
#include "sampler/engine/trace/trace.h"
#include "sampler/engine/trace/tracepoints/program.h"

/* The reason, if these settings need or want ptrace wherever they run. */
static struct error *check_settings_allow_tracepoints(const struct settings *settings,
                                                      bool is_demanded)
{
    const struct trace_settings *trace = &settings->trace;
    if (trace->functions.count)
        return error_create("--func needs a tracer");
    if (trace->syscall_stacks && settings->sampling.event)
        return error_create("--syscall-stacks with -e needs a tracer");
    if (trace->syscall_stacks && !is_demanded && !trace_is_filtered(trace))
        return error_create("only ptrace copies stacks of any depth; --engine perf stops nothing");
    return NULL;
}

static struct error *load(const struct settings *settings, bool is_demanded,
                          struct trace_program **program)
{
    bool with_kernel;
    TRY(check_settings_allow_tracepoints(settings, is_demanded));
    /* Whoever names no engine may count on every call being there. */
    bool must_be_complete = !is_demanded && !trace_is_filtered(&settings->trace);
    TRY(trace_program_check_host());
    if (must_be_complete)
        TRY(trace_program_check_completeness());
    TRY(perf_check_access(&with_kernel));
    return trace_program_load(&settings->trace, must_be_complete, program);
}

struct error *trace_choose_method(struct settings *settings, struct trace_program **program)
{
    struct sampling_settings *sampling = &settings->sampling;
    if (!settings->trace.syscalls || sampling->engine == ENGINE_PTRACE)
        return NULL;
    bool is_demanded = sampling->no_stop || (sampling->engine == ENGINE_PERF && !sampling->event);
    DESTROY(error) struct error *refusal = load(settings, is_demanded, program);
    if (!refusal) {
        sampling->no_stop = true;
        return NULL;
    }
    if (sampling->no_stop)
        return error_create("--syscalls with --no-stop: %s", refusal->message);
    (is_demanded ? message_warning : message_info)(
        "tracing with ptrace, which stops a thread twice for every syscall, listed or not, and "
        "can slow a busy server many times over: %s",
        refusal->message);
    return NULL;
}
