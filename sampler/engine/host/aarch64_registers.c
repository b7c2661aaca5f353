/* Before a stop on its signal path, the kernel forgets the thread's syscall and settles whether to
 * restart it. So we find the call from the code, and restart one by moving the thread back. */
#include "sampler/engine/host/registers.h"

#ifdef __aarch64__

#include "base/array.h"
#include "base/file.h"
#include "base/number.h"
#include "sampler/arch/aarch64.h"
#include "sampler/engine/forgotten_call.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

/* x0 to x30, sp, pc and pstate: the order of DWARF. */
struct user_registers {
    uint64_t value[A64_PSTATE + 1];
};

/* False for a 32-bit thread too, whose sets have other sizes. */
static bool get_set(pid_t tid, long set, void *out, size_t size)
{
    struct iovec vector = {out, size};
    return ptrace(PTRACE_GETREGSET, tid, set, &vector) == 0 && vector.iov_len == size;
}

static bool put_set(pid_t tid, long set, void *in, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){in, size}) == 0;
}

static int32_t kernel_syscall(pid_t tid)
{
    int32_t number;
    return get_set(tid, NT_ARM_SYSTEM_CALL, &number, sizeof number) ? number : NO_SYSCALL;
}

struct instruction_pair {
    uint32_t before, at;
};

static struct instruction_pair instructions_around(pid_t tid, uint64_t pc)
{
    long both = ptrace(PTRACE_PEEKTEXT, tid, pc - A64_SIZE, NULL);
    return (struct instruction_pair){(uint32_t)both, (uint32_t)((unsigned long)both >> 32)};
}

/* The result may have taken x0. /proc has the argument for as long as the kernel knows the call.
 * Giving a forgotten call its number again is no help: newer kernels then copy x0 over it. */
static void read_first_argument(pid_t tid, struct stopped_registers *stopped)
{
    char path[48];
    CLEANUP(buffer_deinit) struct buffer text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", tid, tid);
    if (!file_read_at(AT_FDCWD, path, 512, &text))
        return;
    const char *cursor = strstr(buffer_string(&text), "0x");
    uint64_t argument;
    if (cursor && text.data[0] != '-' && scan_hex(&cursor, &argument))
        registers_set(&stopped->registers, A64_FIRST_ARGUMENT, argument);
}

/* The kernel puts a frame record just under the stack pointer, and the registers under that. */
static bool has_signal_frame(pid_t tid, const uint64_t *value)
{
    enum { RECORD = 16, REGISTERS = RECORD + 4688 - 312, WORD = 8 };
    const struct {
        unsigned number, depth;
    } slots[] = {{A64_FP, RECORD},
                 {A64_LR, RECORD - WORD},
                 {0, REGISTERS},
                 {A64_SP, REGISTERS - A64_SP * WORD},
                 {A64_PC, REGISTERS - A64_PC * WORD}};
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        if ((uint64_t)ptrace(PTRACE_PEEKDATA, tid, value[A64_SP] - slots[i].depth, NULL) !=
            value[slots[i].number])
            return false;
    }
    return true;
}

/* A call that failed with EINTR gets its argument back only if it is right to make it again. */
static void recall_first_argument(pid_t tid, struct stopped_registers *stopped)
{
    uint64_t *value = stopped->registers.value, argument;
    const struct syscall_row *row = syscall_row_of(stopped->machine, stopped->syscall);
    bool is_known = forgotten_call_read_argument(tid, &argument);
    value[A64_FIRST_ARGUMENT] = UINT64_MAX; /* unknown, and no descriptor */
    if ((int64_t)value[0] == -EINTR) {
        enum eintr_cause cause =
            is_known ? forgotten_call_find_cause(tid, row, argument, has_signal_frame(tid, value))
                     : EINTR_OF_EITHER;
        stopped->has_doubtful_eintr = cause == EINTR_OF_EITHER &&
                                      !reaction_goes_on(row->reaction) &&
                                      forgotten_call_may_restart(tid);
        is_known = cause == EINTR_OF_STOP;
    }
    if (is_known)
        registers_set(&stopped->registers, A64_FIRST_ARGUMENT, argument);
}

bool arch_read_registers(pid_t tid, struct stopped_registers *out)
{
    struct user_registers user;
    *out = (struct stopped_registers){.machine = MACHINE_AARCH64, .syscall = kernel_syscall(tid)};
    if (!get_set(tid, NT_PRSTATUS, &user, sizeof user))
        return false;
    for (unsigned number = 0; number < COUNT_OF(user.value); number++)
        registers_set(&out->registers, number, user.value[number]);
    get_set(tid, NT_ARM_TLS, &out->thread_pointer, sizeof out->thread_pointer);
    if (out->syscall != NO_SYSCALL) {
        registers_set(&out->registers, A64_SYSCALL, (uint64_t)out->syscall);
        read_first_argument(tid, out);
    } else {
        uint64_t pc = user.value[A64_PC];
        struct instruction_pair pair = instructions_around(tid, pc);
        struct code_view code = {out->machine, (const uint8_t *)&pair, sizeof pair, pc - A64_SIZE};
        out->forgotten = aarch64_arch.recover_syscall(&code, &out->registers);
        out->syscall = (int32_t)out->registers.value[A64_SYSCALL];
        if (out->forgotten == CALL_HAS_RETURNED)
            recall_first_argument(tid, out);
    }
    out->result = (int64_t)out->registers.value[0];
    return true;
}

bool arch_set_syscall_result(pid_t tid, int64_t result)
{
    struct user_registers user;
    if (!get_set(tid, NT_PRSTATUS, &user, sizeof user))
        return false;
    struct instruction_pair pair = instructions_around(tid, user.value[A64_PC]);
    if (pair.before != A64_SVC && pair.at != A64_SVC)
        return false;
    user.value[A64_PC] += pair.before == A64_SVC ? 0 : A64_SIZE;
    user.value[0] = (uint64_t)result;
    return put_set(tid, NT_PRSTATUS, &user, sizeof user);
}

/* Whether it is a move that has been made already. */
static bool changes_nothing(uint32_t word, const struct user_registers *user)
{
    uint64_t mask = word >> 31 ? UINT64_MAX : UINT32_MAX;
    unsigned target = a64_destination(word), source = a64_bits(word, 16, 5);
    if (target == A64_SP)
        return false;
    if ((word & 0x7fe00000) == 0x52800000)
        return user->value[target] == a64_bits(word, 5, 16);
    return (word & 0x7fe0ffe0) == 0x2a0003e0 &&
           user->value[target] == (source == A64_SP ? 0 : user->value[source] & mask);
}

/* A call such as epoll_pwait leaves its own signal mask in force. Reading gives the thread's. */
static void restore_signal_mask(pid_t tid)
{
    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0)
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

bool arch_restart_syscall(pid_t tid, const struct stopped_registers *stopped)
{
    struct user_registers user;
    if (stopped->forgotten == CALL_WAS_NONE)
        return arch_set_syscall_result(tid, -ERESTARTNOHAND);
    if (!registers_has(&stopped->registers, A64_FIRST_ARGUMENT) ||
        !get_set(tid, NT_PRSTATUS, &user, sizeof user))
        return false;
    /* The kernel turns the call into restart_syscall if it finds the thread still at the svc. */
    if (stopped->forgotten == CALL_IS_REWOUND &&
        !changes_nothing(instructions_around(tid, user.value[A64_PC]).before, &user))
        return false;
    user.value[0] = stopped->registers.value[A64_FIRST_ARGUMENT];
    user.value[A64_PC] -= A64_SIZE;
    restore_signal_mask(tid);
    return put_set(tid, NT_PRSTATUS, &user, sizeof user);
}

#endif
