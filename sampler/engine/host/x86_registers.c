#include "sampler/engine/host/registers.h"

#ifdef __x86_64__

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include <asm/ldt.h>

enum { CODE_SEGMENT_32 = 0x23, GET_THREAD_AREA = 25 };

static void set_all(struct registers *registers, const uint64_t *values, unsigned count,
                    uint64_t mask)
{
    for (unsigned number = 0; number < count; number++)
        registers_set(registers, number, values[number] & mask);
}

static uint64_t thread_area_base(pid_t tid, uint64_t selector)
{
    struct user_desc area = {0};
    if (!selector || ptrace((enum __ptrace_request)GET_THREAD_AREA, tid, selector >> 3, &area) < 0)
        return 0;
    return area.base_addr;
}

bool arch_read_registers(pid_t tid, struct stopped_registers *out)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return false;
    out->registers.known = 0;
    out->forgotten = CALL_WAS_NONE;
    out->has_doubtful_eintr = false;
    out->syscall = (int32_t)r.orig_rax < 0 ? NO_SYSCALL : (int32_t)r.orig_rax;
    if (r.cs == CODE_SEGMENT_32) {
        const uint64_t values[] = {r.rax, r.rcx, r.rdx, r.rbx,    r.rsp,     r.rbp,
                                   r.rsi, r.rdi, r.rip, r.eflags, r.orig_rax};
        set_all(&out->registers, values, sizeof values / sizeof *values, UINT32_MAX);
        out->machine = MACHINE_I386;
        out->result = (int32_t)r.rax;
        out->thread_pointer = thread_area_base(tid, r.gs);
    } else {
        const uint64_t values[] = {r.rax, r.rdx, r.rcx, r.rbx,    r.rsi,     r.rdi, r.rbp,
                                   r.rsp, r.r8,  r.r9,  r.r10,    r.r11,     r.r12, r.r13,
                                   r.r14, r.r15, r.rip, r.eflags, r.orig_rax};
        set_all(&out->registers, values, sizeof values / sizeof *values, UINT64_MAX);
        out->machine = MACHINE_X86_64;
        out->result = (int64_t)r.rax;
        out->thread_pointer = r.fs_base;
    }
    return true;
}

bool arch_set_syscall_result(pid_t tid, int64_t result)
{
    return ptrace(PTRACE_POKEUSER, tid, offsetof(struct user_regs_struct, rax), result) == 0;
}

bool arch_restart_syscall(pid_t tid, const struct stopped_registers *stopped)
{
    (void)stopped;
    return arch_set_syscall_result(tid, -ERESTARTNOHAND);
}

#endif
