#include "sampler/target/live/own_thread.h"

#include "base/file.h"

#include <ctype.h>
#include <fcntl.h>

enum { TEXT_SIZE = 512, STACK_TEXT_LIMIT = 1 << 16 };

void own_thread_init(struct own_thread *self)
{
    self->schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    self->sched = open("/proc/thread-self/sched", O_RDONLY | O_CLOEXEC);
    if (sched_getaffinity(0, sizeof self->cpus, &self->cpus) < 0)
        CPU_ZERO(&self->cpus);
}

void own_thread_deinit(struct own_thread *self)
{
    cleanup_fd(&self->schedstat);
    cleanup_fd(&self->sched);
}

static const char *read_start(int fd, char text[TEXT_SIZE])
{
    ssize_t length = pread(fd, text, TEXT_SIZE - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return text;
}

struct run_mark own_thread_mark(const struct own_thread *self)
{
    char text[TEXT_SIZE];
    struct run_mark mark = {0};
    run_mark_parse(read_start(self->schedstat, text), &mark);
    return mark;
}

bool own_thread_charge_time(const struct own_thread *self, int64_t *time)
{
    char text[TEXT_SIZE];
    return charge_time_parse(read_start(self->sched, text), time);
}

bool proc_shows_kernel_stacks(void)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    file_read_at(AT_FDCWD, "/proc/thread-self/stack", STACK_TEXT_LIMIT, &text);
    return kernel_position_parse(buffer_string(&text), (char[CALL_NAME_SIZE]){0}) !=
           KERNEL_POSITION_UNKNOWN;
}

bool cpus_may_stop_ticking(void)
{
    char text[TEXT_SIZE];
    CLEANUP_FD int fd = open("/sys/devices/system/cpu/nohz_full", O_RDONLY | O_CLOEXEC);
    return isdigit((unsigned char)*read_start(fd, text));
}
