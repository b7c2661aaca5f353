#include "sampler/cli/supervisor.h"

#include "base/array.h"
#include "base/message.h"
#include "sampler/common/control.h"
#include "sampler/common/priority.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { PAUSE_PATIENCE_MS = 3000 };

static sigset_t ending_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGQUIT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&signals, SIGHUP);
    return signals;
}

static void send_order(int socket, enum order_kind kind, int signal)
{
    struct order order = {kind, signal};
    send(socket, &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void suspend(int socket)
{
    struct order answer;
    send_order(socket, ORDER_PAUSE, 0);
    if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, PAUSE_PATIENCE_MS) > 0)
        recv(socket, &answer, sizeof answer, MSG_DONTWAIT);

    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    send_order(socket, ORDER_RESUME, 0);
}

static _Noreturn void supervise(pid_t worker, int socket, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(signals, &info);
        if (number == SIGTSTP) {
            suspend(socket);
        } else if (number > 0 && number != SIGCHLD) {
            /* The terminal sends its signals to the whole job. */
            send_order(socket, ORDER_END, info.si_code == SI_KERNEL ? 0 : number);
        } else if (waitpid(worker, &status, WNOHANG) == worker) {
            if (WIFSIGNALED(status))
                message_error("the worker process was killed: %s", strsignal(WTERMSIG(status)));
            _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
        }
    }
}

struct error *supervisor_start(struct supervisor *supervisor, int ready_fd)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_from_errno(errno, "cannot create a socket pair");
    sigset_t ending = ending_signals(), watched = ending;
    sigaddset(&watched, SIGTSTP);
    sigaddset(&watched, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &watched, &supervisor->original_mask);

    pid_t worker = fork();
    if (worker < 0)
        return error_from_errno(errno, "cannot fork");
    if (worker > 0) {
        /* A reader must see the end of these when the worker closes them. */
        close(sockets[1]);
        close(STDOUT_FILENO);
        cleanup_fd(&ready_fd);
        supervise(worker, sockets[0], &watched);
    }
    close(sockets[0]);
    supervisor->socket = sockets[1];
    supervisor->signals = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
    return NULL;
}

static void do_nothing(int number)
{
    (void)number;
}

void supervisor_leave_job(void)
{
    /* Writes report these failures themselves. SIGTTOU would stop us for printing a message. */
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTTOU, SIGTTIN};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t wake;
    sigemptyset(&wake);
    sigaddset(&wake, ENGINE_WAKE_SIGNAL);
    sigprocmask(SIG_BLOCK, &wake, NULL);
    sigaction(ENGINE_WAKE_SIGNAL, &(struct sigaction){.sa_handler = do_nothing}, NULL);

    /* The scheduler shares the CPUs among sessions first, so in one with a target of a thousand
     * busy threads we would starve. But a session would also escape the priority that a user chose.
     */
    if (!priority_is_default() || setsid() < 0)
        setpgid(0, 0);
}

struct order supervisor_next_order(struct supervisor *supervisor)
{
    struct order order = {ORDER_NONE, 0};
    struct signalfd_siginfo signal;
    if (read(supervisor->signals, &signal, sizeof signal) > 0)
        return (struct order){ORDER_END, 0};
    if (supervisor->socket < 0)
        return order;
    ssize_t got = recv(supervisor->socket, &order, sizeof order, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno == ECONNRESET)) {
        cleanup_fd(&supervisor->socket);
        order.kind = ORDER_ORPHANED;
    }
    return order;
}

void supervisor_confirm_pause(const struct supervisor *supervisor)
{
    send_order(supervisor->socket, ORDER_PAUSE, 0);
}
