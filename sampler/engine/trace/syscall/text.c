#include "sampler/engine/trace/syscall/text.h"

#include "format/syscalls.h"

static unsigned first_output(const struct syscall_kind *kind)
{
    unsigned index = 0;
    while (index < kind->argument_count &&
           !(kind->arguments[index].type && kind->arguments[index].type->is_output))
        index++;
    return index;
}

static void append_arguments(const struct syscall_kind *kind, struct argument *call, unsigned first,
                             unsigned end)
{
    for (call->index = first; call->index < end; call->index++) {
        const struct syscall_argument *declared = &kind->arguments[call->index];
        size_t before = call->out->length;
        if (call->index)
            buffer_append(call->out, ", ", 2);
        size_t start = call->out->length;
        call->value = call->values[call->index];
        if (!declared->type)
            constant_set_format(declared->constants, (uint32_t)call->value, call->out);
        else if (declared->type->is_output && call->result < 0)
            argument_format_pointer(call);
        else
            declared->type->format(call);
        if (call->out->length == start)
            call->out->length = before;
    }
}

void syscall_text_entry(const struct syscall_kind *kind, struct argument call)
{
    append_arguments(kind, &call, 0, first_output(kind));
}

void syscall_text_exit(const struct syscall_kind *kind, struct argument call)
{
    append_arguments(kind, &call, first_output(kind), kind->argument_count);
}

static void append_failure(int64_t result, struct buffer *out)
{
    int number = (int)-result;
    const char *name = errno_name(number), *meaning = strerrordesc_np(number);
    if (!name)
        buffer_printf(out, "-1 (errno %d)", number);
    else if (syscall_will_restart(result))
        buffer_printf(out, "? %s (Interrupted by a signal)", name);
    else if (meaning)
        buffer_printf(out, "-1 %s (%s)", name, meaning);
    else
        buffer_printf(out, "-1 %s", name);
}

void syscall_text_result(const struct syscall_kind *kind, struct argument call)
{
    call.value = call.word_size == 4 ? (uint32_t)call.result : (uint64_t)call.result;
    if (syscall_failed(call.result))
        append_failure(call.result, call.out);
    else if (kind->result)
        kind->result->format(&call);
    else
        buffer_append_decimal(call.out, call.result);
}

static void append_kernel_details(const siginfo_t *info, struct buffer *out)
{
    switch (info->si_signo) {
    case SIGCHLD:
        buffer_printf(out, ", si_pid=%d, si_uid=%u, si_status=", info->si_pid, info->si_uid);
        if (info->si_code == CLD_EXITED)
            buffer_append_decimal(out, info->si_status);
        else
            argument_append_signal(info->si_status, out);
        break;
    case SIGSEGV:
    case SIGBUS:
    case SIGILL:
    case SIGFPE:
    case SIGTRAP:
        buffer_append_string(out, ", si_addr=");
        argument_format_pointer(&(struct argument){.value = (uintptr_t)info->si_addr, .out = out});
        break;
    case SIGIO:
        buffer_printf(out, ", si_band=%ld, si_fd=%d", info->si_band, info->si_fd);
        break;
    case SIGSYS:
        buffer_printf(out, ", si_syscall=%d", info->si_syscall);
        break;
    default:
        break;
    }
}

void signal_text(const siginfo_t *info, struct buffer *out)
{
    const char *name = signal_name(info->si_signo);
    bool from_kernel = info->si_code > 0 && info->si_code != SI_KERNEL;
    const struct constant_set *codes = from_kernel && name ? constant_set_find(name) : NULL;

    buffer_append_string(out, "{si_signo=");
    argument_append_signal(info->si_signo, out);
    buffer_append_string(out, ", si_code=");
    constant_set_format(codes ? codes : constant_set_find("signal_sender"), (uint32_t)info->si_code,
                        out);
    if (from_kernel)
        append_kernel_details(info, out);
    else if (info->si_code == SI_TIMER)
        buffer_printf(out, ", si_timerid=%d, si_overrun=%d", info->si_timerid, info->si_overrun);
    else if (info->si_code != SI_KERNEL && info->si_code != SI_SIGIO)
        buffer_printf(out, ", si_pid=%d, si_uid=%u", info->si_pid, info->si_uid);
    if (info->si_code == SI_QUEUE || info->si_code == SI_TIMER)
        buffer_printf(out, ", si_int=%d", info->si_int);
    buffer_append_char(out, '}');
}
