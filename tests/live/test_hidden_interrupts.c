/* A stop at a chosen moment: the EINTR that it causes is hidden, and one that a signal has caused
 * stays. A sampler meets these moments only by chance. */
#include "format/syscalls.h"
#include "sampler/engine/interruption.h"
#include "tests/support/target.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum wait_kind { EPOLL, SIGNAL, RECEIVE };
enum handler { NO_HANDLER, ON_OWN_STACK, ON_ALTERNATE_STACK };
enum outcome { WOKEN = 10, GOT_EINTR, FAILED };

struct scene {
    enum wait_kind kind;
    enum handler handler;
};

static int poller, sockets[2];

/* Where a result and a first argument share a register, this leaves a likely one there. */
static void leave_a_descriptor(UNUSED int number)
{
    (void)dup2(poller, poller);
}

static void leave_a_socket(UNUSED int number)
{
    (void)dup2(sockets[0], sockets[0]);
}

static _Noreturn void wait_once(const struct scene *scene)
{
    static char stack[1 << 16];
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    sigprocmask(SIG_SETMASK, &wanted, NULL);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    bool is_alternate = scene->handler == ON_ALTERNATE_STACK;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    if (scene->handler != NO_HANDLER)
        sigaction(SIGUSR1,
                  &(struct sigaction){.sa_handler = is_alternate || scene->kind == RECEIVE
                                                        ? leave_a_socket
                                                        : leave_a_descriptor,
                                      .sa_flags = is_alternate ? SA_ONSTACK : 0},
                  NULL);
    struct epoll_event event;
    ssize_t result = scene->kind == EPOLL
                         ? epoll_wait(poller, &event, 1, TEST_TIMEOUT_SECONDS * 1000)
                     : scene->kind == SIGNAL
                         ? sigtimedwait(&wanted, NULL, &(struct timespec){TEST_TIMEOUT_SECONDS, 0})
                         : recv(sockets[0], &event, 1, 0);
    _exit(result > 0 ? WOKEN : result < 0 && errno == EINTR ? GOT_EINTR : FAILED);
}

static pid_t start_waiting(const struct scene *scene, struct target **process)
{
    poller = epoll_create1(0);
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 &&
            setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO,
                       &(struct timeval){TEST_TIMEOUT_SECONDS, 0}, sizeof(struct timeval)) == 0 &&
            epoll_ctl(poller, EPOLL_CTL_ADD, sockets[0],
                      &(struct epoll_event){.events = EPOLLIN}) == 0);
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0)
        wait_once(scene);
    require(error_report(live_target_open(pid, process)) == 0);
    struct thread_position position;
    WAIT_UNTIL(target_read_position(*process, pid, &position) && !position.running &&
               position.syscall != NO_SYSCALL && thread_state(pid) == 'S');
    require(ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
    return pid;
}

static int next_stop(pid_t pid)
{
    int status;
    require(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    return status >> 8;
}

/* Does with the stop what a sample does. */
static enum interruption_effect release(const struct target *process, int signal)
{
    struct stopped_registers stopped;
    require(arch_read_registers(process->pid, &stopped));
    interruption_hide(process->pid, &stopped);
    enum interruption_effect effect = interruption_judge(process, &stopped);
    require(ptrace(PTRACE_DETACH, process->pid, 0, signal) == 0);
    return effect;
}

static enum outcome wake(pid_t pid)
{
    int status;
    require(write(sockets[1], "x", 1) == 1 && kill(pid, SIGUSR2) == 0);
    require(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    close(poller);
    close(sockets[0]);
    close(sockets[1]);
    return WEXITSTATUS(status);
}

/* On aarch64 only epoll can be told from the return of a handler that has no frame to find. */
static bool can_be_hidden(const struct target *process, const struct scene *scene)
{
    return process->machine != MACHINE_AARCH64 || scene->kind == EPOLL ||
           scene->handler == NO_HANDLER;
}

static void the_eintr_of_a_stop_is_hidden_or_reported(void **state)
{
    DESTROY(target) struct target *process = NULL;
    pid_t pid = start_waiting(*state, &process);
    require(ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0 && next_stop(pid) >> 8 == PTRACE_EVENT_STOP);
    bool is_hidden = can_be_hidden(process, *state);
    assert_int_equal(release(process, 0), is_hidden ? EFFECT_NONE : EFFECT_MAY_HAVE_CUT);
    assert_int_equal(wake(pid), is_hidden ? WOKEN : GOT_EINTR);
}

static void an_ignored_signal_gives_no_eintr(void **state)
{
    DESTROY(target) struct target *process = NULL;
    pid_t pid = start_waiting(*state, &process);
    require(kill(pid, SIGWINCH) == 0 && next_stop(pid) == SIGWINCH);
    assert_int_equal(release(process, SIGWINCH), EFFECT_NONE);
    assert_int_equal(wake(pid), WOKEN);
}

static void an_eintr_stays_before_its_handler(void **state)
{
    DESTROY(target) struct target *process = NULL;
    pid_t pid = start_waiting(*state, &process);
    require(kill(pid, SIGUSR1) == 0 && next_stop(pid) == SIGUSR1);
    assert_int_not_equal(release(process, SIGUSR1), EFFECT_MAY_HAVE_CUT);
    assert_int_equal(wake(pid), GOT_EINTR);
}

static void an_eintr_stays_after_its_handler(void **state)
{
    DESTROY(target) struct target *process = NULL;
    pid_t pid = start_waiting(*state, &process);
    require(kill(pid, SIGUSR1) == 0 && next_stop(pid) == SIGUSR1);
    struct __ptrace_syscall_info call = {0};
    for (int signal = SIGUSR1;
         call.op != PTRACE_SYSCALL_INFO_ENTRY ||
         strcmp(syscall_name(process->machine, (int32_t)call.entry.nr), "rt_sigreturn") != 0;
         signal = 0)
        require(ptrace(PTRACE_SYSCALL, pid, 0, signal) == 0 && next_stop(pid) == (SIGTRAP | 0x80) &&
                ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call) > 0);
    require(ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0 && ptrace(PTRACE_CONT, pid, 0, 0) == 0 &&
            next_stop(pid) >> 8 == PTRACE_EVENT_STOP);
    release(process, 0);
    assert_int_equal(wake(pid), GOT_EINTR);
}

#define SCENE(test, kind, handler) \
    TEST_CASE(#test ": " #kind ", " #handler, test, (&(struct scene){kind, handler}))
#define EACH_CALL(test, handler) \
    SCENE(test, EPOLL, handler), SCENE(test, SIGNAL, handler), SCENE(test, RECEIVE, handler)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EACH_CALL(the_eintr_of_a_stop_is_hidden_or_reported, NO_HANDLER),
        EACH_CALL(the_eintr_of_a_stop_is_hidden_or_reported, ON_OWN_STACK),
        EACH_CALL(an_ignored_signal_gives_no_eintr, NO_HANDLER),
        EACH_CALL(an_eintr_stays_before_its_handler, ON_OWN_STACK),
        EACH_CALL(an_eintr_stays_after_its_handler, ON_OWN_STACK),
        EACH_CALL(an_eintr_stays_after_its_handler, ON_ALTERNATE_STACK),
    };
    return RUN_TESTS(tests);
}
