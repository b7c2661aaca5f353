#include "report/view/terminal/terminal.h"

#include "base/array.h"
#include "base/file.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE_END "\033[K"
#define CLEAR_SCREEN_END "\033[J"

enum { DEFAULT_COLUMNS = 80, DEFAULT_ROWS = 24 };

struct terminal {
    int screen, keyboard, signals, stop;
    struct termios saved;
    sigset_t saved_mask;
    pthread_t watcher;
    pthread_mutex_t lock; /* of the screen and of `paused` */
    bool paused;
};

static void enter(struct terminal *terminal)
{
    if (tcgetattr(terminal->keyboard, &terminal->saved) == 0) {
        struct termios mode = terminal->saved;
        mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
        tcsetattr(terminal->keyboard, TCSANOW, &mode);
    }
    file_write_all(terminal->screen, ENTER, strlen(ENTER));
}

static void leave(struct terminal *terminal)
{
    file_write_all(terminal->screen, LEAVE, strlen(LEAVE));
    tcsetattr(terminal->keyboard, TCSANOW, &terminal->saved);
}

/* A key, or the key that a signal stands for; 0 when the terminal is being destroyed. */
static char next_key(struct terminal *terminal)
{
    struct pollfd sources[] = {{terminal->stop, POLLIN, 0},
                               {terminal->signals, POLLIN, 0},
                               {terminal->keyboard, POLLIN, 0}};
    if (poll(sources, COUNT_OF(sources), -1) < 0)
        return '?';
    struct signalfd_siginfo signal;
    char key;
    if (sources[0].revents)
        return 0;
    if (sources[1].revents && read(terminal->signals, &signal, sizeof signal) == sizeof signal)
        return signal.ssi_signo == SIGTSTP ? CSUSP : 'q';
    if (read(terminal->keyboard, &key, 1) != 1)
        return 'q';
    if (!key)
        return '?';
    return key;
}

static void *watch(void *argument)
{
    struct terminal *terminal = argument;
    for (char key; (key = next_key(terminal));) {
        pthread_mutex_lock(&terminal->lock);
        if (key == 'q') {
            leave(terminal);
            _exit(EXIT_SUCCESS);
        } else if (key == CSUSP) {
            leave(terminal);
            raise(SIGSTOP);
            enter(terminal);
        } else if (key == ' ') {
            terminal->paused = !terminal->paused;
        }
        pthread_mutex_unlock(&terminal->lock);
    }
    return NULL;
}

static void release(struct terminal *terminal)
{
    pthread_sigmask(SIG_SETMASK, &terminal->saved_mask, NULL);
    cleanup_fd(&terminal->keyboard);
    cleanup_fd(&terminal->signals);
    cleanup_fd(&terminal->stop);
    free(terminal);
}

struct error *terminal_create(int fd, struct terminal **out)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&signals, caught[i]);

    struct terminal *terminal = mem_alloc(sizeof *terminal);
    /* Not stdin, which is the recording. */
    *terminal = (struct terminal){.screen = fd,
                                  .keyboard = open("/dev/tty", O_RDWR | O_CLOEXEC),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_sigmask(SIG_BLOCK, &signals, &terminal->saved_mask);
    terminal->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    terminal->stop = eventfd(0, EFD_CLOEXEC);
    int failure = terminal->signals < 0 || terminal->stop < 0 ? errno : 0;
    enter(terminal);
    if (!failure)
        failure = pthread_create(&terminal->watcher, NULL, watch, terminal);
    if (failure) {
        leave(terminal);
        release(terminal);
        return error_from_errno(failure, "cannot watch the keyboard");
    }
    *out = terminal;
    return NULL;
}

void terminal_destroy(struct terminal *terminal)
{
    if (!terminal)
        return;
    eventfd_write(terminal->stop, 1);
    pthread_join(terminal->watcher, NULL);
    leave(terminal);
    release(terminal);
}

void terminal_size(const struct terminal *terminal, unsigned *columns, unsigned *rows)
{
    struct winsize size = {0};
    ioctl(terminal->screen, TIOCGWINSZ, &size);
    *columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    *rows = size.ws_row ? size.ws_row : DEFAULT_ROWS;
}

void terminal_show(struct terminal *terminal, const char *lines)
{
    CLEANUP(buffer_deinit) struct buffer screen = {0};
    buffer_append_string(&screen, HOME);
    for (const char *cursor = lines; *cursor; cursor++) {
        /* A newline after the last line would scroll. */
        if (*cursor != '\n')
            buffer_append_char(&screen, *cursor);
        else if (cursor[1])
            buffer_append_string(&screen, CLEAR_LINE_END "\n");
    }
    buffer_append_string(&screen, CLEAR_SCREEN_END);
    pthread_mutex_lock(&terminal->lock);
    if (!terminal->paused)
        file_write_all(terminal->screen, screen.data, screen.length);
    pthread_mutex_unlock(&terminal->lock);
}
