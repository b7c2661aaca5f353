#include "sampler/engine/trace/syscall_record.h"

#include "format/syscalls.h"
#include "sampler/engine/trace/syscall/text.h"

struct argument syscall_record_arguments(struct tracer *tracer, struct tracee *tracee)
{
    return (struct argument){.process = tracee->process->proc,
                             .tid = tracee->tid,
                             .word_size = machine_info(tracee->call.machine)->word_size,
                             .descriptors = &tracer->descriptors,
                             .data_limit = tracer->host.settings->trace.buffer_bytes,
                             .values = tracee->call.arguments,
                             .result = -1,
                             .out = &tracee->call.text};
}

static void unwrap_socketcall(struct tracer *tracer, struct tracee *tracee)
{
    struct traced_syscall *call = &tracee->call;
    struct argument argument = syscall_record_arguments(tracer, tracee);
    struct socket_call carried = socket_call_of(call->arguments[0]);
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT] = {0};
    if (!carried.name ||
        !argument_read_words(&argument, call->arguments[1], arguments, carried.argument_count))
        return;
    memcpy(call->arguments, arguments, sizeof arguments);
    call->kind = syscall_table_find(tracer->syscalls, call->machine,
                                    syscall_number(call->machine, carried.name));
}

static void forget_renamed_descriptors(struct tracer *tracer, const struct traced_syscall *call)
{
    if (call->kind->row->classes & CLASS_RENAMES_DESCRIPTORS)
        descriptor_cache_forget(&tracer->descriptors);
}

void syscall_record_begin(struct tracer *tracer, struct tracee *tracee)
{
    struct traced_syscall *call = &tracee->call;
    if (call->kind->row->reaction == MULTIPLEXES)
        unwrap_socketcall(tracer, tracee);
    call->unwritten =
        tracer_traces_syscalls(tracer) && tracee->process->is_target && call->kind->wanted;
    call->text.length = 0;
    if (call->unwritten)
        syscall_text_entry(call->kind, syscall_record_arguments(tracer, tracee));
    forget_renamed_descriptors(tracer, call);
}

void syscall_record_write(struct tracer *tracer, struct tracee *tracee, bool returned)
{
    struct traced_syscall *call = &tracee->call;
    bool due = call->unwritten && !tracee->process->before_exec;
    call->unwritten = false;
    forget_renamed_descriptors(tracer, call);
    if (!due)
        return;

    struct argument argument = syscall_record_arguments(tracer, tracee);
    argument.result = returned ? call->result : -1;
    syscall_text_exit(call->kind, argument);
    argument.out = &tracer->scratch;
    argument.out->length = 0;
    if (returned)
        syscall_text_result(call->kind, argument);
    else
        buffer_append_char(argument.out, '?');

    char numbered[32];
    if (!call->kind->name)
        snprintf(numbered, sizeof numbered, "syscall_%d", call->number);
    bool failed = returned && syscall_failed(call->result);
    struct record record;
    record.kind = RECORD_SYSCALL;
    record.syscall = (struct syscall_record){
        .time = clock_to_unix(call->entered),
        .duration = call->left - call->entered,
        .pid = tracee->process->pid,
        .tid = tracee->tid,
        .name = call->kind->name ? call->kind->name : numbered,
        .arguments = buffer_string(&call->text),
        .result = buffer_string(argument.out),
        .value = failed     ? -1
                 : returned ? call->result
                            : 0,
        .error = failed ? errno_name((int)-call->result) : NULL,
        .under_way = call->under_way,
        .unfinished = !returned,
    };
    tracer_post(tracer, &record);
}

void signal_record_write(struct tracer *tracer, const struct tracee *tracee, const siginfo_t *info,
                         int64_t time)
{
    if (!tracer_traces_syscalls(tracer) || !tracee->process->is_target)
        return;
    CLEANUP(buffer_deinit) struct buffer name = {0};
    argument_append_signal(info->si_signo, &name);
    tracer->scratch.length = 0;
    signal_text(info, &tracer->scratch);
    tracer_post(tracer, &(struct record){RECORD_SIGNAL,
                                         .signal = {clock_to_unix(time), tracee->process->pid,
                                                    tracee->tid, buffer_string(&name),
                                                    buffer_string(&tracer->scratch)}});
}
