#include "sampler/engine/trace/syscall_record.h"

#include "base/clock.h"
#include "format/syscalls.h"
#include "sampler/engine/trace/syscall/text.h"
#include "sampler/engine/trace/trace.h"

#include <inttypes.h>

struct error *trace_writer_init(struct trace_writer *writer, const struct engine_host *host)
{
    *writer = (struct trace_writer){.settings = &host->settings->trace, .pipeline = host->pipeline};
    return syscall_table_create(writer->settings->syscall_list, &writer->table);
}

void trace_writer_deinit(struct trace_writer *writer)
{
    if (writer->dropped)
        pipeline_post_note(writer->pipeline, NOTE_LOST_RECORDS, 0, writer->dropped, true,
                           "%" PRIu64 " traced events were dropped, because the output fell behind",
                           writer->dropped);
    syscall_table_cleanup(&writer->table);
    descriptor_cache_deinit(&writer->descriptors);
    buffer_deinit(&writer->scratch);
}

void trace_writer_post(struct trace_writer *writer, const struct record *record)
{
    if (pipeline_backlog(writer->pipeline) > PIPELINE_BACKLOG_LIMIT)
        writer->dropped++;
    else
        pipeline_post_record(writer->pipeline, record);
}

static void drop_stack(struct traced_syscall *call)
{
    if (call->stack)
        snapshot_destroy(TAKE(call->stack));
}

void traced_syscall_deinit(struct traced_syscall *call)
{
    drop_stack(call);
    buffer_deinit(&call->text);
}

struct argument syscall_record_arguments(struct trace_writer *writer, struct caller caller,
                                         struct traced_syscall *call)
{
    return (struct argument){.process = caller.process,
                             .copies = caller.copies,
                             .tid = caller.tid,
                             .word_size = machine_info(call->machine)->word_size,
                             .descriptors = &writer->descriptors,
                             .data_limit = writer->settings->buffer_bytes,
                             .values = call->arguments,
                             .result = -1,
                             .out = &call->text};
}

static void unwrap_socketcall(struct trace_writer *writer, struct caller caller,
                              struct traced_syscall *call)
{
    struct argument argument = syscall_record_arguments(writer, caller, call);
    struct socket_call carried = socket_call_of(call->arguments[0]);
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT] = {0};
    if (!carried.name ||
        !argument_read_words(&argument, call->arguments[1], arguments, carried.argument_count))
        return;
    memcpy(call->arguments, arguments, sizeof arguments);
    call->kind = syscall_table_find(writer->table, call->machine,
                                    syscall_number(call->machine, carried.name));
}

static void forget_renamed_descriptors(struct trace_writer *writer,
                                       const struct traced_syscall *call)
{
    if (call->kind->row->classes & CLASS_RENAMES_DESCRIPTORS)
        descriptor_cache_forget(&writer->descriptors);
}

void syscall_record_begin(struct trace_writer *writer, struct caller caller,
                          struct traced_syscall *call, enum machine machine,
                          const struct thread_position *position, int64_t time)
{
    drop_stack(call);
    *call = (struct traced_syscall){
        .phase = PHASE_INSIDE,
        .machine = machine,
        .number = position->syscall,
        .kind = syscall_table_find(writer->table, machine, position->syscall),
        .pc = position->pc,
        .sp = position->sp,
        .entered = time,
        .began = time,
        .text = call->text,
    };
    uint64_t mask = machine_info(machine)->word_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        call->arguments[i] = position->arguments[i] & mask;
    if (call->kind->row->reaction == MULTIPLEXES)
        unwrap_socketcall(writer, caller, call);
    call->unwritten = caller.is_recorded && call->kind->wanted;
    call->text.length = 0;
    if (call->unwritten)
        syscall_text_entry(call->kind, syscall_record_arguments(writer, caller, call));
    forget_renamed_descriptors(writer, call);
}

static void post_stack(struct trace_writer *writer, struct traced_syscall *call)
{
    if (call->stack && pipeline_backlog(writer->pipeline) <= PIPELINE_BACKLOG_LIMIT / 2)
        pipeline_post_syscall_stack(writer->pipeline, TAKE(call->stack));
    drop_stack(call);
}

void syscall_record_add_stack(struct trace_writer *writer, struct traced_syscall *call,
                              struct snapshot *stack)
{
    drop_stack(call);
    call->stack = stack;
    stack->time = clock_to_unix(call->entered);
    if (!trace_is_filtered(writer->settings))
        post_stack(writer, call);
}

static bool is_slow(const struct trace_settings *settings, int64_t duration)
{
    return settings->slower_than && duration >= settings->slower_than;
}

void syscall_record_leave_program(struct trace_writer *writer, struct traced_syscall *call,
                                  int64_t time)
{
    if (is_slow(writer->settings, time - call->entered))
        post_stack(writer, call);
    drop_stack(call);
}

void syscall_record_write(struct trace_writer *writer, struct caller caller,
                          struct traced_syscall *call, bool returned)
{
    const struct trace_settings *settings = writer->settings;
    bool due = call->unwritten && !caller.is_before_exec;
    bool failed = returned && syscall_failed(call->result);
    bool is_kept = !trace_is_filtered(settings) || (settings->keeps_failed && failed) ||
                   is_slow(settings, call->left - call->entered);
    call->unwritten = false;
    forget_renamed_descriptors(writer, call);
    if (!due || !is_kept) {
        drop_stack(call);
        return;
    }
    post_stack(writer, call);

    struct argument argument = syscall_record_arguments(writer, caller, call);
    argument.result = returned ? call->result : -1;
    syscall_text_exit(call->kind, argument);
    argument.out = &writer->scratch;
    argument.out->length = 0;
    if (returned)
        syscall_text_result(call->kind, argument);
    else
        buffer_append_char(argument.out, '?');

    char numbered[32];
    if (!call->kind->name)
        snprintf(numbered, sizeof numbered, "syscall_%d", call->number);
    struct record record;
    record.kind = RECORD_SYSCALL;
    record.syscall = (struct syscall_record){
        .time = clock_to_unix(call->entered),
        .duration = call->left - call->entered,
        .pid = caller.pid,
        .tid = caller.tid,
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
    trace_writer_post(writer, &record);
}

void signal_record_write(struct trace_writer *writer, struct caller caller, const siginfo_t *info,
                         int64_t time)
{
    if (!caller.is_recorded)
        return;
    CLEANUP(buffer_deinit) struct buffer name = {0};
    argument_append_signal(info->si_signo, &name);
    writer->scratch.length = 0;
    signal_text(info, &writer->scratch);
    struct signal_record signal = {clock_to_unix(time), caller.pid, caller.tid,
                                   buffer_string(&name), buffer_string(&writer->scratch)};
    trace_writer_post(writer, &(struct record){RECORD_SIGNAL, .signal = signal});
}
