#include "sampler/capture/interruption.h"

#include "base/text.h"
#include "format/syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/net.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* The kernel's code for "restart, unless a handler runs". ERESTARTSYS would also restart after a
 * handler with SA_RESTART, and so swallow a real signal's EINTR. */
enum { ERESTARTNOHAND = 514 };

enum { NO_FLAGS = -1, MEMORY_DEVICES = 1 };

enum size_form { SIZE_PLAIN, SIZE_VECTOR, SIZE_MESSAGE };
enum direction {
    SENDS,    /* stops early if it has to wait for room */
    RECEIVES, /* the same with MSG_WAITALL */
    READS,    /* stops early only on /dev/zero and the random devices */
    GENERATES,
};

static const struct transfer {
    const char *name;
    enum direction direction;
    enum size_form form;
    int size_argument, flags_argument;
    uint64_t socketcall; /* its number in i386's multiplexer */
} transfers[] = {
    {"write", SENDS, SIZE_PLAIN, 2, NO_FLAGS, 0},
    {"writev", SENDS, SIZE_VECTOR, 1, NO_FLAGS, 0},
    {"pwritev2", SENDS, SIZE_VECTOR, 1, NO_FLAGS, 0},
    {"send", SENDS, SIZE_PLAIN, 2, 3, SYS_SEND},
    {"sendto", SENDS, SIZE_PLAIN, 2, 3, SYS_SENDTO},
    {"sendmsg", SENDS, SIZE_MESSAGE, 1, 2, SYS_SENDMSG},
    {"recv", RECEIVES, SIZE_PLAIN, 2, 3, SYS_RECV},
    {"recvfrom", RECEIVES, SIZE_PLAIN, 2, 3, SYS_RECVFROM},
    {"recvmsg", RECEIVES, SIZE_MESSAGE, 1, 2, SYS_RECVMSG},
    {"read", READS, SIZE_PLAIN, 2, NO_FLAGS, 0},
    {"getrandom", GENERATES, SIZE_PLAIN, 1, NO_FLAGS, 0},
};

struct call {
    const struct proc_process *process;
    const char *name;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
};

static struct call call_at(const struct proc_process *process, int32_t syscall,
                           const uint64_t *arguments)
{
    const char *name = syscall == NO_SYSCALL ? NULL : syscall_name(process->machine, syscall);
    struct call call = {.process = process, .name = name ? name : ""};
    memcpy(call.arguments, arguments, sizeof call.arguments);
    return call;
}

/* Words that cannot be read stay as they were. */
static void read_words(const struct proc_process *process, uint64_t address, uint64_t *words,
                       size_t count)
{
    size_t width = machine_info(process->machine)->word_size;
    CLEANUP_FREE uint8_t *bytes = mem_alloc(count * width);
    count = proc_read_memory(process, address, bytes, count * width) / width;
    for (size_t i = 0; i < count; i++) {
        words[i] = 0;
        memcpy(&words[i], bytes + i * width, width);
    }
}

static const struct transfer *find_transfer(struct call *call)
{
    bool multiplexed = strcmp(call->name, "socketcall") == 0;
    for (const struct transfer *row = transfers; row < transfers + COUNT_OF(transfers); row++) {
        if (multiplexed && row->socketcall && row->socketcall == call->arguments[0]) {
            read_words(call->process, call->arguments[1], call->arguments, 4);
            return row;
        }
        if (strcmp(row->name, call->name) == 0)
            return row;
    }
    return NULL;
}

static uint64_t vector_size(const struct proc_process *process, uint64_t address, uint64_t count)
{
    if (count > IOV_MAX)
        return 0;
    CLEANUP_FREE uint64_t *pairs = mem_zalloc(2 * count, sizeof *pairs);
    read_words(process, address, pairs, 2 * count);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pairs[2 * i + 1];
    return total;
}

static uint64_t requested_size(const struct call *call, const struct transfer *transfer)
{
    const uint64_t *argument = &call->arguments[transfer->size_argument];
    if (transfer->form == SIZE_PLAIN)
        return argument[0];
    if (transfer->form == SIZE_VECTOR)
        return vector_size(call->process, argument[0], argument[1]);
    uint64_t header[4] = {0};
    read_words(call->process, argument[0], header, COUNT_OF(header));
    return vector_size(call->process, header[2], header[3]);
}

/* AT_STATX_DONT_SYNC keeps a hung network file system out of it. */
static struct statx describe_descriptor(const struct call *call)
{
    char path[32];
    struct statx status = {0};
    snprintf(path, sizeof path, "fd/%d", (int)call->arguments[0]);
    CLEANUP_FD int located = proc_open(call->process, path, O_PATH);
    statx(located, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status);
    return status;
}

static bool descriptor_blocks(const struct call *call)
{
    char path[32];
    snprintf(path, sizeof path, "fdinfo/%d", (int)call->arguments[0]);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    const char *flags =
        proc_read_file(call->process, path, &text) ? strstr(text.data, "flags:") : NULL;
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* Whether the call would move more than `moved` bytes if no signal came. */
static bool would_move_more(struct call *call, uint64_t moved)
{
    const struct transfer *transfer = find_transfer(call);
    if (!transfer)
        return false;
    uint64_t flags =
        transfer->flags_argument == NO_FLAGS ? 0 : call->arguments[transfer->flags_argument];
    if ((flags & MSG_DONTWAIT) || (transfer->direction == RECEIVES && !(flags & MSG_WAITALL)))
        return false;
    /* The memory devices look for signals between pages. */
    if (transfer->direction == READS && (!moved || moved % PIPE_BUF))
        return false;
    if (requested_size(call, transfer) <= moved)
        return false;
    if (transfer->direction == GENERATES)
        return true;

    struct statx file = describe_descriptor(call);
    if (transfer->direction == READS)
        return S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEMORY_DEVICES;
    return !S_ISREG(file.stx_mode) && !S_ISBLK(file.stx_mode) && descriptor_blocks(call);
}

bool interruption_hide(pid_t tid, const struct stopped_registers *stopped)
{
    if (stopped->syscall == NO_SYSCALL || stopped->result != -EINTR)
        return false;
    /* close has given up the descriptor even when it fails. */
    const char *name = syscall_name(stopped->machine, stopped->syscall);
    return !(name && strcmp(name, "close") == 0) && arch_set_syscall_result(tid, -ERESTARTNOHAND);
}

bool interruption_cut_transfer(const struct proc_process *process,
                               const struct stopped_registers *stopped)
{
    if (stopped->syscall == NO_SYSCALL || stopped->result <= 0)
        return false;
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        arguments[i] =
            stopped->registers.value[machine_info(stopped->machine)->syscall_arguments[i]];
    struct call call = call_at(process, stopped->syscall, arguments);
    return would_move_more(&call, (uint64_t)stopped->result);
}

bool interruption_could_cut(const struct proc_process *process,
                            const struct thread_position *position)
{
    struct call call = call_at(process, position->syscall, position->arguments);
    if (text_starts_with(call.name, "sendfile"))
        return true;
    const struct transfer *transfer = find_transfer(&call);
    if (!transfer || transfer->direction == READS)
        return false;
    /* A small message is sent, and so arrives, in one piece. */
    bool waits_for_all =
        transfer->direction != RECEIVES || (call.arguments[transfer->flags_argument] & MSG_WAITALL);
    return waits_for_all && requested_size(&call, transfer) > PIPE_BUF &&
           !S_ISREG(describe_descriptor(&call).stx_mode);
}

bool interruption_is_unseen(const struct proc_process *process,
                            const struct thread_position *position)
{
    static const char *const restarted[] = {
        "futex",    "futex_time64",    "nanosleep",    "clock_nanosleep", "clock_nanosleep_time64",
        "poll",     "ppoll",           "ppoll_time64", "select",          "_newselect",
        "pselect6", "pselect6_time64", "pause",        "rt_sigsuspend",   "wait4",
        "waitpid",  "waitid",          "msgrcv",       "flock",           "restart_syscall",
    };
    struct call call = call_at(process, position->syscall, position->arguments);
    for (size_t i = 0; i < COUNT_OF(restarted); i++) {
        if (strcmp(call.name, restarted[i]) == 0)
            return true;
    }
    /* A socket may have a timeout, and a device may do anything. */
    return strcmp(call.name, "read") == 0 && S_ISFIFO(describe_descriptor(&call).stx_mode);
}
