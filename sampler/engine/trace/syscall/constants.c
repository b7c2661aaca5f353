#include "sampler/engine/trace/syscall/constants.h"

#include "base/array.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* clang-format off */
#define C(name) {(uint32_t)(name), #name}
#define LIST(...) (const struct constant[]){__VA_ARGS__, {0, NULL}}
#define CHOICE(name, ...) {name, UINT32_MAX, LIST(__VA_ARGS__), NULL}
#define FLAGS(name, ...) {name, 0, NULL, LIST(__VA_ARGS__)}

/* O_LARGEFILE is 0 in 64-bit headers. */
#ifdef __aarch64__
enum { LARGE_FILE = 0400000 };
#else
enum { LARGE_FILE = 0100000 };
#endif

/* A flag that includes another comes before it. */
#define OPEN_FLAGS                                                                          \
    LIST(C(O_CREAT), C(O_EXCL), C(O_NOCTTY), C(O_TRUNC), C(O_APPEND), C(O_NONBLOCK),        \
         C(O_SYNC), C(O_DSYNC), C(O_DIRECT), {LARGE_FILE, "O_LARGEFILE"}, C(O_NOFOLLOW),       \
         C(O_NOATIME), C(O_CLOEXEC), C(O_PATH), C(O_TMPFILE), C(O_DIRECTORY), C(O_ASYNC))
#define SOCKET_FLAGS LIST(C(SOCK_CLOEXEC), C(SOCK_NONBLOCK))

static const struct constant_set sets[] = {
    {"open_flags", O_ACCMODE, LIST(C(O_RDONLY), C(O_WRONLY), C(O_RDWR)), OPEN_FLAGS},
    {"fd_flags", 0, NULL, OPEN_FLAGS},
    FLAGS("at_flags", C(AT_SYMLINK_NOFOLLOW), C(AT_SYMLINK_FOLLOW), C(AT_NO_AUTOMOUNT),
          C(AT_EMPTY_PATH)),
    FLAGS("unlink_flags", C(AT_REMOVEDIR)),
    FLAGS("access_flags", C(AT_EACCESS), C(AT_SYMLINK_NOFOLLOW), C(AT_EMPTY_PATH)),
    FLAGS("access_mode", C(F_OK), C(R_OK), C(W_OK), C(X_OK)),
    CHOICE("file_type", C(S_IFREG), C(S_IFDIR), C(S_IFLNK), C(S_IFCHR), C(S_IFBLK), C(S_IFIFO),
           C(S_IFSOCK)),
    CHOICE("whence", C(SEEK_SET), C(SEEK_CUR), C(SEEK_END), C(SEEK_DATA), C(SEEK_HOLE)),
    FLAGS("flock_operation", C(LOCK_SH), C(LOCK_EX), C(LOCK_NB), C(LOCK_UN)),
    CHOICE("lock_type", C(F_RDLCK), C(F_WRLCK), C(F_UNLCK)),
    CHOICE("fcntl_command", C(F_DUPFD), C(F_GETFD), C(F_SETFD), C(F_GETFL), C(F_SETFL), C(F_GETLK),
           C(F_SETLK), C(F_SETLKW), {12, "F_GETLK64"}, {13, "F_SETLK64"}, {14, "F_SETLKW64"},
           C(F_SETOWN), C(F_GETOWN), C(F_OFD_GETLK), C(F_OFD_SETLK), C(F_OFD_SETLKW),
           C(F_DUPFD_CLOEXEC), C(F_SETPIPE_SZ), C(F_GETPIPE_SZ), C(F_ADD_SEALS), C(F_GET_SEALS)),
    CHOICE("ioctl_request", C(TCGETS), C(TCSETS), C(TCSETSW), C(TCSETSF), C(TIOCGPGRP),
           C(TIOCSPGRP), C(TIOCGWINSZ), C(TIOCSWINSZ), C(TIOCSCTTY), C(FIONREAD), C(FIONBIO),
           C(FIOCLEX), C(FIONCLEX), C(FIOASYNC)),
    FLAGS("protection", C(PROT_NONE), C(PROT_READ), C(PROT_WRITE), C(PROT_EXEC)),
    {"map_flags", MAP_TYPE, LIST(C(MAP_SHARED), C(MAP_PRIVATE), C(MAP_SHARED_VALIDATE)),
     LIST(C(MAP_FIXED), C(MAP_ANONYMOUS), C(MAP_NORESERVE), C(MAP_POPULATE), C(MAP_GROWSDOWN),
          C(MAP_DENYWRITE), C(MAP_LOCKED), C(MAP_STACK), C(MAP_HUGETLB), C(MAP_FIXED_NOREPLACE))},
    FLAGS("remap_flags", C(MREMAP_MAYMOVE), C(MREMAP_FIXED)),
    FLAGS("msync_flags", C(MS_ASYNC), C(MS_INVALIDATE), C(MS_SYNC)),
    CHOICE("advice", C(MADV_NORMAL), C(MADV_RANDOM), C(MADV_SEQUENTIAL), C(MADV_WILLNEED),
           C(MADV_DONTNEED), C(MADV_FREE), C(MADV_REMOVE), C(MADV_DONTFORK), C(MADV_DOFORK),
           C(MADV_HUGEPAGE), C(MADV_NOHUGEPAGE), C(MADV_DONTDUMP), C(MADV_DODUMP)),
    CHOICE("family", C(AF_UNSPEC), C(AF_UNIX), C(AF_INET), C(AF_INET6), C(AF_NETLINK),
           C(AF_PACKET), C(AF_VSOCK)),
    {"socket_type", 0xf, LIST(C(SOCK_STREAM), C(SOCK_DGRAM), C(SOCK_RAW), C(SOCK_SEQPACKET)),
     SOCKET_FLAGS},
    {"socket_flags", 0, NULL, SOCKET_FLAGS},
    CHOICE("socket_level", C(SOL_SOCKET), C(IPPROTO_IP), C(IPPROTO_TCP), C(IPPROTO_UDP),
           C(IPPROTO_IPV6)),
    CHOICE("socket_option", C(SO_REUSEADDR), C(SO_TYPE), C(SO_ERROR), C(SO_BROADCAST),
           C(SO_SNDBUF), C(SO_RCVBUF), C(SO_KEEPALIVE), C(SO_LINGER), C(SO_REUSEPORT),
           C(SO_PASSCRED), C(SO_PEERCRED), C(SO_RCVTIMEO), C(SO_SNDTIMEO)),
    CHOICE("shutdown_mode", C(SHUT_RD), C(SHUT_WR), C(SHUT_RDWR)),
    FLAGS("message_flags", C(MSG_OOB), C(MSG_PEEK), C(MSG_TRUNC), C(MSG_DONTWAIT), C(MSG_EOR),
          C(MSG_WAITALL), C(MSG_ERRQUEUE), C(MSG_NOSIGNAL), C(MSG_MORE), C(MSG_CMSG_CLOEXEC)),
    FLAGS("clone_bits", C(CLONE_VM), C(CLONE_FS), C(CLONE_FILES), C(CLONE_SIGHAND), C(CLONE_PIDFD),
          C(CLONE_PTRACE), C(CLONE_VFORK), C(CLONE_PARENT), C(CLONE_THREAD), C(CLONE_NEWNS),
          C(CLONE_SYSVSEM), C(CLONE_SETTLS), C(CLONE_PARENT_SETTID), C(CLONE_CHILD_CLEARTID),
          C(CLONE_UNTRACED), C(CLONE_CHILD_SETTID), C(CLONE_NEWCGROUP), C(CLONE_NEWUTS),
          C(CLONE_NEWIPC), C(CLONE_NEWUSER), C(CLONE_NEWPID), C(CLONE_NEWNET), C(CLONE_IO)),
    FLAGS("wait_options", C(WNOHANG), C(WSTOPPED), C(WEXITED), C(WCONTINUED), C(WNOWAIT),
          C(__WNOTHREAD), C(__WALL), C(__WCLONE)),
    CHOICE("id_type", C(P_ALL), C(P_PID), C(P_PGID), {3, "P_PIDFD"}),
    CHOICE("mask_change", C(SIG_BLOCK), C(SIG_UNBLOCK), C(SIG_SETMASK)),
    CHOICE("resource", C(RLIMIT_CPU), C(RLIMIT_FSIZE), C(RLIMIT_DATA), C(RLIMIT_STACK),
           C(RLIMIT_CORE), C(RLIMIT_NPROC), C(RLIMIT_NOFILE), C(RLIMIT_MEMLOCK), C(RLIMIT_AS)),
    {"futex_operation", 0x7f,
     LIST(C(FUTEX_WAIT), C(FUTEX_WAKE), C(FUTEX_REQUEUE), C(FUTEX_CMP_REQUEUE), C(FUTEX_WAKE_OP),
          C(FUTEX_LOCK_PI), C(FUTEX_UNLOCK_PI), C(FUTEX_TRYLOCK_PI), C(FUTEX_WAIT_BITSET),
          C(FUTEX_WAKE_BITSET), C(FUTEX_WAIT_REQUEUE_PI), C(FUTEX_CMP_REQUEUE_PI)),
     LIST(C(FUTEX_PRIVATE_FLAG), C(FUTEX_CLOCK_REALTIME))},
    FLAGS("poll_events", C(POLLIN), C(POLLPRI), C(POLLOUT), C(POLLERR), C(POLLHUP), C(POLLNVAL),
          C(POLLRDNORM), C(POLLWRNORM), C(POLLRDHUP)),
    CHOICE("epoll_operation", C(EPOLL_CTL_ADD), C(EPOLL_CTL_DEL), C(EPOLL_CTL_MOD)),
    FLAGS("epoll_bits", C(EPOLLIN), C(EPOLLPRI), C(EPOLLOUT), C(EPOLLERR), C(EPOLLHUP),
          C(EPOLLRDHUP), C(EPOLLEXCLUSIVE), C(EPOLLONESHOT), C(EPOLLET)),
    FLAGS("epoll_flags", C(EPOLL_CLOEXEC)),
    CHOICE("clock", C(CLOCK_REALTIME), C(CLOCK_MONOTONIC), C(CLOCK_PROCESS_CPUTIME_ID),
           C(CLOCK_THREAD_CPUTIME_ID), C(CLOCK_MONOTONIC_RAW), C(CLOCK_BOOTTIME)),
    FLAGS("timer_flags", C(TIMER_ABSTIME)),
    CHOICE("signal_sender", C(SI_USER), C(SI_KERNEL), C(SI_QUEUE), C(SI_TIMER), C(SI_MESGQ),
           C(SI_ASYNCIO), C(SI_SIGIO), C(SI_TKILL)),
    CHOICE("SIGCHLD", C(CLD_EXITED), C(CLD_KILLED), C(CLD_DUMPED), C(CLD_TRAPPED), C(CLD_STOPPED),
           C(CLD_CONTINUED)),
    CHOICE("SIGSEGV", C(SEGV_MAPERR), C(SEGV_ACCERR), C(SEGV_BNDERR), C(SEGV_PKUERR)),
    CHOICE("SIGBUS", C(BUS_ADRALN), C(BUS_ADRERR), C(BUS_OBJERR)),
    CHOICE("SIGILL", C(ILL_ILLOPC), C(ILL_ILLOPN), C(ILL_ILLADR), C(ILL_PRVOPC)),
    CHOICE("SIGFPE", C(FPE_INTDIV), C(FPE_INTOVF), C(FPE_FLTDIV), C(FPE_FLTOVF), C(FPE_FLTUND),
           C(FPE_FLTRES), C(FPE_FLTINV)),
    CHOICE("SIGTRAP", C(TRAP_BRKPT), C(TRAP_TRACE)),
    CHOICE("SIGIO", C(POLL_IN), C(POLL_OUT), C(POLL_MSG), C(POLL_ERR), C(POLL_PRI), C(POLL_HUP)),
};
/* clang-format on */

const struct constant_set *constant_set_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (strcmp(sets[i].name, name) == 0)
            return &sets[i];
    return NULL;
}

void constant_format_hex(uint64_t value, struct buffer *out)
{
    if (value)
        buffer_append_string(out, "0x");
    buffer_append_hex(out, value);
}

static void append_name(struct buffer *out, size_t start, const char *name)
{
    if (out->length > start)
        buffer_append_char(out, '|');
    buffer_append_string(out, name);
}

void constant_set_format(const struct constant_set *set, uint64_t value, struct buffer *out)
{
    size_t start = out->length;
    uint64_t left = value;
    for (const struct constant *choice = set->choices; choice && choice->name; choice++) {
        if (choice->value == (value & set->choice_mask)) {
            append_name(out, start, choice->name);
            left &= ~set->choice_mask;
            break;
        }
    }
    for (const struct constant *flag = set->flags; flag && flag->name; flag++) {
        if (flag->value ? (left & flag->value) == flag->value : value == 0) {
            append_name(out, start, flag->name);
            left &= ~flag->value;
        }
    }
    if (left || out->length == start) {
        append_name(out, start, "");
        constant_format_hex(left, out);
    }
}

void constant_format(const char *set_name, uint64_t value, struct buffer *out)
{
    constant_set_format(constant_set_find(set_name), value, out);
}
