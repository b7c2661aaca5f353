/* The structures of the file, process, signal, futex and polling calls. */
#include "sampler/engine/trace/syscall/arguments.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>

static void format_fd_pair(const struct argument *argument)
{
    int fds[2];
    if (!argument_fetch(argument, fds, sizeof fds))
        return;
    buffer_append_char(argument->out, '[');
    argument_append_descriptor(argument, fds[0]);
    buffer_append_string(argument->out, ", ");
    argument_append_descriptor(argument, fds[1]);
    buffer_append_char(argument->out, ']');
}

/* A 32-bit target has several layouts, and gets the pointer. */
static void format_stat(const struct argument *argument)
{
    struct stat status;
    if (argument->word_size != sizeof(long)) {
        argument_format_pointer(argument);
    } else if (argument_fetch(argument, &status, sizeof status)) {
        buffer_append_string(argument->out, "{st_mode=");
        constant_format("file_type", status.st_mode & S_IFMT, argument->out);
        buffer_printf(argument->out, "|%#03o, st_size=%lld, ...}", status.st_mode & ALLPERMS,
                      (long long)status.st_size);
    }
}

static void format_lock(const struct argument *argument)
{
    struct flock lock;
    if (argument->word_size != sizeof(long)) {
        argument_format_pointer(argument);
    } else if (argument_fetch(argument, &lock, sizeof lock)) {
        buffer_append_string(argument->out, "{l_type=");
        constant_format("lock_type", (uint16_t)lock.l_type, argument->out);
        buffer_append_string(argument->out, ", l_whence=");
        constant_format("whence", (uint16_t)lock.l_whence, argument->out);
        buffer_printf(argument->out, ", l_start=%lld, l_len=%lld}", (long long)lock.l_start,
                      (long long)lock.l_len);
    }
}

static void format_fcntl_argument(const struct argument *argument)
{
    switch ((int)argument->values[argument->index - 1]) {
    case F_GETFD:
    case F_GETFL:
    case F_GETOWN:
    case F_GETPIPE_SZ:
    case F_GET_SEALS:
        break;
    case F_SETFL:
        constant_format("open_flags", (uint32_t)argument->value, argument->out);
        break;
    case F_SETFD:
        buffer_append_string(argument->out, argument->value & FD_CLOEXEC ? "FD_CLOEXEC" : "0");
        break;
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
    case F_SETOWN:
    case F_SETPIPE_SZ:
        buffer_append_decimal(argument->out, (int)argument->value);
        break;
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        format_lock(argument);
        break;
    default:
        constant_format_hex(argument->value, argument->out);
    }
}

static void format_clone_flags(const struct argument *argument)
{
    uint64_t flags = argument->value & ~(uint64_t)CSIGNAL;
    int signal = (int)(argument->value & CSIGNAL);
    buffer_append_string(argument->out, "flags=");
    if (flags || !signal)
        constant_format("clone_bits", flags, argument->out);
    if (flags && signal)
        buffer_append_char(argument->out, '|');
    if (signal)
        argument_append_signal(signal, argument->out);
}

static void format_clone_arguments(const struct argument *argument)
{
    enum { FLAGS, EXIT_SIGNAL = 4, FIELD_COUNT };
    uint64_t fields[FIELD_COUNT];
    if (!argument_fetch(argument, fields, sizeof fields))
        return;
    buffer_append_string(argument->out, "{flags=");
    constant_format("clone_bits", fields[FLAGS], argument->out);
    buffer_append_string(argument->out, ", exit_signal=");
    argument_append_signal((int)fields[EXIT_SIGNAL], argument->out);
    buffer_append_string(argument->out, ", ...}");
}

static void format_status(const struct argument *argument)
{
    int status;
    struct buffer *out = argument->out;
    if (argument->result == 0) {
        argument_format_pointer(argument);
    } else if (!argument_fetch(argument, &status, sizeof status)) {
        return;
    } else if (WIFEXITED(status)) {
        buffer_printf(out, "[{WIFEXITED(s) && WEXITSTATUS(s) == %d}]", WEXITSTATUS(status));
    } else if (WIFCONTINUED(status)) {
        buffer_append_string(out, "[{WIFCONTINUED(s)}]");
    } else {
        buffer_append_string(out, WIFSTOPPED(status) ? "[{WIFSTOPPED(s) && WSTOPSIG(s) == "
                                                     : "[{WIFSIGNALED(s) && WTERMSIG(s) == ");
        argument_append_signal(WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status), out);
        buffer_append_string(out, "}]");
    }
}

static void format_signals(const struct argument *argument)
{
    uint64_t set;
    if (!argument_fetch(argument, &set, sizeof set))
        return;
    bool inverted = __builtin_popcountll(set) > 32;
    buffer_append_string(argument->out, inverted ? "~[" : "[");
    for (uint64_t left = inverted ? ~set : set; left;) {
        argument_append_signal(__builtin_ctzll(left) + 1, argument->out);
        left &= left - 1;
        buffer_append_string(argument->out, left ? " " : "");
    }
    buffer_append_char(argument->out, ']');
}

static void append_time(const struct argument *argument, unsigned word_size, const char *fraction)
{
    struct argument sized = *argument;
    sized.word_size = word_size;
    uint64_t time[2];
    if (argument_read_words(&sized, argument->value, time, 2))
        buffer_printf(argument->out, "{tv_sec=%" PRId64 ", %s=%" PRIu32 "}", (int64_t)time[0],
                      fraction, (uint32_t)time[1]);
    else
        argument_format_pointer(argument);
}

static void format_timespec(const struct argument *argument)
{
    append_time(argument, argument->word_size, "tv_nsec");
}

static void format_timespec64(const struct argument *argument)
{
    append_time(argument, sizeof(uint64_t), "tv_nsec");
}

static void format_timeval(const struct argument *argument)
{
    append_time(argument, argument->word_size, "tv_usec");
}

static void format_futex_timeout(const struct argument *argument)
{
    int operation = (int)argument->values[1] & FUTEX_CMD_MASK;
    if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI ||
        operation == FUTEX_WAIT_REQUEUE_PI)
        format_timespec(argument);
}

static size_t elements_shown(uint64_t count)
{
    return count < ARGUMENT_ELEMENT_LIMIT ? count : ARGUMENT_ELEMENT_LIMIT;
}

static void format_poll_list(const struct argument *argument)
{
    struct pollfd list[ARGUMENT_ELEMENT_LIMIT];
    uint32_t count = (uint32_t)argument->values[argument->index + 1];
    size_t shown = elements_shown(count);
    if (!argument_fetch(argument, list, shown * sizeof *list))
        return;
    buffer_append_char(argument->out, '[');
    for (size_t i = 0; i < shown; i++) {
        buffer_append_string(argument->out, i ? ", {fd=" : "{fd=");
        argument_append_descriptor(argument, list[i].fd);
        buffer_append_string(argument->out, ", events=");
        constant_format("poll_events", (uint16_t)list[i].events, argument->out);
        buffer_append_char(argument->out, '}');
    }
    buffer_append_string(argument->out, shown < count ? ", ...]" : "]");
}

static void format_fd_set(const struct argument *argument)
{
    uint8_t bits[FD_SETSIZE / 8];
    uint32_t count = (uint32_t)argument->values[0], limit = count < FD_SETSIZE ? count : FD_SETSIZE;
    if (!argument_fetch(argument, bits, (limit + 7) / 8))
        return;
    size_t found = 0;
    buffer_append_char(argument->out, '[');
    for (uint32_t fd = 0; fd < limit; fd++) {
        if (!(bits[fd / 8] >> fd % 8 & 1) || found++ >= ARGUMENT_ELEMENT_LIMIT)
            continue;
        buffer_append_string(argument->out, found > 1 ? " " : "");
        argument_append_descriptor(argument, (int)fd);
    }
    buffer_append_string(argument->out,
                         found > ARGUMENT_ELEMENT_LIMIT || limit < count ? " ...]" : "]");
}

static void append_epoll_event(const struct epoll_event *event, struct buffer *out)
{
    buffer_append_string(out, "{events=");
    constant_format("epoll_bits", event->events, out);
    buffer_append_string(out, ", data=");
    constant_format_hex(event->data.u64, out);
    buffer_append_char(out, '}');
}

static void format_epoll_event(const struct argument *argument)
{
    struct epoll_event event;
    if (argument_fetch(argument, &event, sizeof event))
        append_epoll_event(&event, argument->out);
}

static void format_epoll_events(const struct argument *argument)
{
    struct epoll_event events[ARGUMENT_ELEMENT_LIMIT];
    size_t count = (size_t)argument->result, shown = elements_shown(count);
    if (!argument_fetch(argument, events, shown * sizeof *events))
        return;
    buffer_append_char(argument->out, '[');
    for (size_t i = 0; i < shown; i++) {
        buffer_append_string(argument->out, i ? ", " : "");
        append_epoll_event(&events[i], argument->out);
    }
    buffer_append_string(argument->out, shown < count ? ", ...]" : "]");
}

enum { TIME_SIZE = 2 * sizeof(uint64_t) };

const struct argument_type structure_argument_types[] = {
    {"fd_pair", format_fd_pair, .is_output = true, .form = COPY_DESCRIPTOR_PAIR,
     .size = sizeof(int)},
    {"stat", format_stat, .is_output = true, .form = COPY_BYTES, .size = sizeof(struct stat)},
    {"fcntl_argument", format_fcntl_argument, .form = COPY_BYTES, .size = sizeof(struct flock),
     .may_be_overwritten = true},
    {"clone_flags", format_clone_flags, .form = COPY_NOTHING},
    {"clone_arguments", format_clone_arguments, .form = COPY_BYTES, .size = 5 * sizeof(uint64_t)},
    {"status", format_status, .is_output = true, .form = COPY_BYTES, .size = sizeof(int)},
    {"signals", format_signals, .form = COPY_BYTES, .size = sizeof(uint64_t)},
    {"signals_out", format_signals, .is_output = true, .form = COPY_BYTES,
     .size = sizeof(uint64_t)},
    {"timespec", format_timespec, .form = COPY_BYTES, .size = TIME_SIZE},
    {"timespec64", format_timespec64, .form = COPY_BYTES, .size = TIME_SIZE},
    {"timeval", format_timeval, .form = COPY_BYTES, .size = TIME_SIZE},
    {"futex_timeout", format_futex_timeout, .form = COPY_BYTES, .size = TIME_SIZE},
    {"poll_list", format_poll_list, .form = COPY_POLL_LIST, .size = sizeof(struct pollfd)},
    {"fd_set", format_fd_set, .form = COPY_DESCRIPTOR_SET, .may_be_overwritten = true},
    {"epoll_event", format_epoll_event, .form = COPY_BYTES, .size = sizeof(struct epoll_event)},
    {"epoll_events", format_epoll_events, .is_output = true, .form = COPY_RETURNED,
     .size = sizeof(struct epoll_event)},
    {0},
};
