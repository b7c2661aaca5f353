#include "sampler/engine/interruption_rules.h"

#include "base/array.h"
#include "format/syscalls.h"

#include <linux/net.h>
#include <string.h>

#define RULE(kind, list, ...)                            \
    {                                                    \
        .names = (list), .reaction = (kind), __VA_ARGS__ \
    }
#define SIZE(argument) .size_argument = (argument)
#define FLAGS(argument) .flags_argument = (argument)

static const struct interruption_rule unknown = {.reaction = UNKNOWN_REACTION};

static const struct interruption_rule rules[] = {
    RULE(SENDS, "write pwrite64", SIZE(2)),
    RULE(SENDS, "writev pwritev pwritev2", SIZE(1), .form = SIZE_VECTOR),
    RULE(SENDS, "sendto", SIZE(2), FLAGS(3)),
    RULE(SENDS, "sendmsg", SIZE(1), FLAGS(2), .form = SIZE_MESSAGE),
    RULE(RECEIVES, "recvfrom", SIZE(2), FLAGS(3)),
    RULE(RECEIVES, "recvmsg", SIZE(1), FLAGS(2), .form = SIZE_MESSAGE),
    RULE(READS, "read pread64", SIZE(2)),
    RULE(READS, "readv preadv preadv2", SIZE(1), .form = SIZE_VECTOR),
    RULE(MOVES_MESSAGES, "sendmmsg recvmmsg recvmmsg_time64", SIZE(2), FLAGS(3)),
    RULE(GENERATES, "getrandom", SIZE(1)),
    RULE(SENDS_FILE, "sendfile sendfile64", SIZE(3)),
    RULE(COPIES, "copy_file_range splice", SIZE(4)),
    RULE(COPIES, "tee", SIZE(2)),
    RULE(COPIES, "vmsplice", SIZE(1), .form = SIZE_VECTOR),
    RULE(COLLECTS, "io_getevents io_pgetevents io_pgetevents_time64", SIZE(1)),
    RULE(SUBMITS_AND_WAITS, "io_uring_enter", SIZE(2), FLAGS(3)),
    RULE(MULTIPLEXES, "socketcall"),
    RULE(CLOSES, "close close_range"),
    RULE(VARIES, "ioctl"),

    RULE(SLEEPS, "nanosleep", SIZE(0)),
    RULE(SLEEPS, "clock_nanosleep clock_nanosleep_time64", SIZE(2), FLAGS(1)),
    RULE(POLLS, "poll", SIZE(2)),
    RULE(WAITS_ON_FUTEX, "futex futex_time64"),
    RULE(RESTARTS, "ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 pause "
                   "rt_sigsuspend wait4 waitpid waitid msgrcv flock restart_syscall"),

    /* These fail with EINTR or restart, having done nothing. */
    RULE(UNHARMED, "epoll_wait epoll_pwait epoll_pwait2 rt_sigtimedwait rt_sigtimedwait_time64 "
                   "semop semtimedop semtimedop_time64 msgsnd ipc mq_timedsend mq_timedreceive "
                   "futex_waitv futex_wait accept accept4 connect open openat openat2 creat fcntl "
                   "fcntl64 clone clone3 fork vfork execve execveat"),
    /* Only a fatal signal ends these. getdents stops early, but then any count is a whole answer.
     */
    RULE(UNHARMED,
         "stat fstat lstat stat64 fstat64 lstat64 newfstatat fstatat64 statx statfs fstatfs "
         "statfs64 "
         "fstatfs64 access faccessat faccessat2 lseek _llseek getdents getdents64 getcwd chdir "
         "fchdir chroot readlink readlinkat mkdir mkdirat rmdir mknod mknodat link linkat unlink "
         "unlinkat symlink symlinkat rename renameat renameat2 chmod fchmod fchmodat chown fchown "
         "lchown fchownat umask utime utimes utimensat truncate ftruncate ftruncate64 fallocate "
         "fsync fdatasync sync syncfs sync_file_range fadvise64 readahead getxattr lgetxattr "
         "fgetxattr setxattr lsetxattr fsetxattr listxattr llistxattr flistxattr removexattr "
         "lremovexattr fremovexattr dup dup2 dup3 pipe pipe2 memfd_create io_setup io_submit"),
    RULE(UNHARMED,
         "mmap mmap2 munmap mremap mprotect pkey_mprotect brk madvise mincore msync mlock "
         "mlock2 munlock mlockall munlockall membarrier mbind get_mempolicy set_mempolicy "
         "shmget shmat shmdt shmctl semget semctl msgget msgctl process_vm_readv "
         "process_vm_writev"),
    RULE(UNHARMED, "socket socketpair bind listen shutdown getsockname getpeername getsockopt "
                   "setsockopt epoll_create epoll_create1 epoll_ctl eventfd eventfd2 signalfd "
                   "signalfd4 timerfd_create timerfd_settime timerfd_gettime inotify_init "
                   "inotify_init1 inotify_add_watch inotify_rm_watch pidfd_open futex_wake"),
    RULE(
        UNHARMED,
        "getpid getppid gettid getuid geteuid getgid getegid getuid32 geteuid32 getgid32 getegid32 "
        "getresuid getresgid getgroups getpgrp getpgid getsid setpgid setsid setuid setgid "
        "setreuid "
        "setregid setresuid setresgid setgroups capget capset uname sysinfo times getrusage "
        "getrlimit ugetrlimit setrlimit prlimit64 getpriority setpriority getcpu sched_yield "
        "sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
        "sched_setscheduler sched_getattr sched_setattr prctl arch_prctl set_thread_area "
        "set_tid_address set_robust_list rseq seccomp exit exit_group"),
    RULE(UNHARMED,
         "time gettimeofday clock_gettime clock_gettime64 clock_getres alarm getitimer "
         "setitimer timer_create timer_settime timer_gettime timer_delete kill tkill tgkill "
         "rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal rt_sigaction rt_sigprocmask "
         "rt_sigpending rt_sigreturn sigreturn sigaltstack"),
};

static const struct interruption_rule *rule_named(const char *name)
{
    size_t length = name ? strlen(name) : 0;
    for (const struct interruption_rule *rule = rules; name && rule < rules + COUNT_OF(rules);
         rule++) {
        for (const char *at = rule->names; (at = strstr(at, name)); at += length) {
            if ((at == rule->names || at[-1] == ' ') && (!at[length] || at[length] == ' '))
                return rule;
        }
    }
    return &unknown;
}

const struct interruption_rule *interruption_rule_of(enum machine machine, int32_t syscall)
{
    enum { CACHED = 512 };
    static const struct interruption_rule *_Atomic known[MACHINE_COUNT][CACHED];
    if (syscall < 0 || syscall >= CACHED)
        return &unknown;
    if (!known[machine][syscall])
        known[machine][syscall] = rule_named(syscall_name(machine, syscall));
    return known[machine][syscall];
}

const struct interruption_rule *interruption_rule_of_socketcall(uint64_t number)
{
    static const char *const transfers[] = {
        [SYS_SEND] = "sendto",       [SYS_SENDTO] = "sendto",     [SYS_SENDMSG] = "sendmsg",
        [SYS_SENDMMSG] = "sendmmsg", [SYS_RECV] = "recvfrom",     [SYS_RECVFROM] = "recvfrom",
        [SYS_RECVMSG] = "recvmsg",   [SYS_RECVMMSG] = "recvmmsg",
    };
    if (number >= COUNT_OF(transfers))
        return &unknown;
    return rule_named(transfers[number] ? transfers[number] : "socket");
}
