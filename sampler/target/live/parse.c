/* The text of a thread's files in /proc. */
#include "sampler/target/live/thread.h"

#include "base/number.h"
#include "base/text.h"

#include <linux/sched.h>
#include <linux/seccomp.h>

/* From the kernel's task flags. */
enum { PF_FORKNOEXEC = 0x40, PF_KTHREAD = 0x200000 };

/* Numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_TERMINAL = 7,
    STAT_FOREGROUND_GROUP = 8,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_START_STACK = 28,
    STAT_CPU = 39,
    STAT_POLICY = 41,
};

static bool skip(const char **cursor, char character)
{
    if (**cursor != character)
        return false;
    ++*cursor;
    return true;
}

bool thread_position_parse(const char *text, struct thread_position *position)
{
    *position = (struct thread_position){.syscall = NO_SYSCALL};
    position->running = text_starts_with(text, "running");
    if (position->running)
        return true;
    int64_t number;
    if (!scan_signed(&text, &number) || number < INT32_MIN || number > INT32_MAX)
        return false;
    if (number >= 0) {
        position->syscall = (int32_t)number;
        for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++) {
            if (!skip(&text, ' ') || !scan_hex(&text, &position->arguments[i]))
                return false;
        }
    }
    return skip(&text, ' ') && scan_hex(&text, &position->sp) && skip(&text, ' ') &&
           scan_hex(&text, &position->pc);
}

bool thread_stat_parse(const char *text, struct thread_stat *stat)
{
    /* The name may hold anything, parentheses and spaces too. */
    const char *name = strchr(text, '('), *end = strrchr(text, ')');
    if (!name || !end || end < name || end[1] != ' ' || !end[2])
        return false;
    *stat = (struct thread_stat){.state = end[2]};
    size_t length = (size_t)(end - name - 1);
    memcpy(stat->name, name + 1, length < THREAD_NAME_SIZE ? length : THREAD_NAME_SIZE - 1);

    uint64_t fields[STAT_POLICY + 1] = {0};
    const char *cursor = end + 3;
    size_t field = STAT_PARENT;
    for (; field <= STAT_POLICY && skip(&cursor, ' '); field++) {
        skip(&cursor, '-');
        if (!scan_unsigned(&cursor, &fields[field]))
            break;
    }
    if (field <= STAT_START_STACK)
        return false;
    uint64_t policy = fields[STAT_POLICY];
    stat->cpu = field > STAT_CPU && fields[STAT_CPU] <= INT32_MAX ? (int)fields[STAT_CPU] : -1;
    stat->is_real_time = policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
    stat->is_in_background =
        fields[STAT_TERMINAL] && fields[STAT_FOREGROUND_GROUP] != fields[STAT_GROUP];
    stat->user_ticks = fields[STAT_USER_TIME];
    stat->system_ticks = fields[STAT_SYSTEM_TIME];
    stat->parent = (pid_t)fields[STAT_PARENT];
    stat->is_kernel_thread = fields[STAT_FLAGS] & PF_KTHREAD;
    stat->forked_without_exec = fields[STAT_FLAGS] & PF_FORKNOEXEC;
    stat->thread_count = (size_t)fields[STAT_THREADS];
    stat->start_ticks = fields[STAT_START_TIME];
    stat->main_stack_top = fields[STAT_START_STACK];
    return true;
}

/* The key has the newline before it and the tab after it. */
static const char *status_value(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? line + strlen(key) : "";
}

static uint64_t first_number(const char *value)
{
    uint64_t number = 0;
    scan_unsigned(&value, &number);
    return number;
}

static uint64_t last_number(const char *value, uint64_t otherwise)
{
    while (scan_unsigned(&value, &otherwise) && skip(&value, '\t')) {
    }
    return otherwise;
}

bool thread_status_parse(const char *text, struct thread_status *status)
{
    uint64_t pid = first_number(status_value(text, "\nTgid:\t"));
    uint64_t tid = first_number(status_value(text, "\nPid:\t"));
    *status = (struct thread_status){
        .pid = (pid_t)pid,
        .tracer = (pid_t)first_number(status_value(text, "\nTracerPid:\t")),
        .inner_pid = (pid_t)last_number(status_value(text, "\nNStgid:\t"), pid),
        .inner_tid = (pid_t)last_number(status_value(text, "\nNSpid:\t"), tid),
        .lacks_inner_ids = !*status_value(text, "\nNSpid:\t"),
        .uid = (uid_t)first_number(status_value(text, "\nUid:\t")),
        .voluntary_switches = first_number(status_value(text, "\nvoluntary_ctxt_switches:\t")),
        .filters_syscalls =
            first_number(status_value(text, "\nSeccomp:\t")) != SECCOMP_MODE_DISABLED,
    };
    status->switches = status->voluntary_switches +
                       first_number(status_value(text, "\nnonvoluntary_ctxt_switches:\t"));
    const char *capabilities = status_value(text, "\nCapEff:\t");
    scan_hex(&capabilities, &status->capabilities);
    return status->pid > 0;
}

bool run_mark_parse(const char *text, struct run_mark *mark)
{
    *mark = (struct run_mark){0};
    return scan_unsigned(&text, &mark->run_time) && skip(&text, ' ') &&
           scan_unsigned(&text, &mark->wait_time) && skip(&text, ' ') &&
           scan_unsigned(&text, &mark->run_count);
}

/* The scheduler's own frames are left out, so the first is whoever called it. */
enum kernel_position kernel_position_parse(const char *text, char call[CALL_NAME_SIZE])
{
    static const char *const exit_loops[] = {"exit_to_user", "] do_notify_resume+"};
    static const char *const interrupt_entries[] = {
        "] asm_sysvec_", "] asm_common_interrupt", "] asm_exc_", "] retint_user", "] el0t_64_irq+"};
    /* aarch64 has one entry for calls and faults. */
    static const char *const fault_handlers[] = {"] el0_da+", "] el0_ia+"};
    /* The outermost of __x64_sys_NAME, __se_sys_NAME and the like, below the dispatcher. */
    call[0] = '\0';
    for (const char *at = text; (at = strstr(at, "_sys_")); at++) {
        const char *name = at + strlen("_sys_");
        if (!text_starts_with(name, "call+"))
            snprintf(call, CALL_NAME_SIZE, "%.*s", (int)strcspn(name, "+.\n"), name);
    }
    const char *first_end = strchr(text, '\n');
    if (!first_end || !memchr(text, '+', (size_t)(first_end - text)))
        return KERNEL_POSITION_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(exit_loops); i++) {
        const char *exit_loop = strstr(text, exit_loops[i]);
        if (exit_loop && exit_loop < first_end)
            return KERNEL_POSITION_OUTSIDE_CALLS;
    }
    for (size_t i = 0; i < COUNT_OF(fault_handlers); i++) {
        if (strstr(text, fault_handlers[i]))
            return KERNEL_POSITION_OUTSIDE_CALLS;
    }
    const char *outermost = strrchr(text, ']');
    for (size_t i = 0; outermost && i < COUNT_OF(interrupt_entries); i++) {
        if (text_starts_with(outermost, interrupt_entries[i]))
            return KERNEL_POSITION_OUTSIDE_CALLS;
    }
    return KERNEL_POSITION_IN_CALL;
}

bool charge_time_parse(const char *text, int64_t *time)
{
    /* The thread's name comes first, and is too short to imitate the key. */
    const char *at = status_value(text, "\nse.exec_start    ");
    at += strspn(at, " :");
    uint64_t milliseconds, nanoseconds;
    return scan_unsigned(&at, &milliseconds) && skip(&at, '.') &&
           scan_unsigned(&at, &nanoseconds) &&
           !__builtin_mul_overflow(milliseconds, 1000000, time) &&
           !__builtin_add_overflow(*time, nanoseconds, time);
}
