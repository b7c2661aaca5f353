#include "sampler/common/control.h"

#include "base/cleanup.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

struct error *control_init(struct control *control)
{
    control->capture_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    control->main_wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    control->reap_alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (control->capture_wake_fd < 0 || control->main_wake_fd < 0 || control->reap_alarm_fd < 0)
        return error_from_errno(errno, "cannot create a descriptor");
    return NULL;
}

void control_deinit(struct control *control)
{
    cleanup_fd(&control->capture_wake_fd);
    cleanup_fd(&control->main_wake_fd);
    cleanup_fd(&control->reap_alarm_fd);
}

void control_wake_capture(struct control *control)
{
    eventfd_write(control->capture_wake_fd, 1);
    pid_t tid = control->capture_tid;
    if (tid)
        tgkill(getpid(), tid, ENGINE_WAKE_SIGNAL);
}

void control_wake_main(struct control *control)
{
    eventfd_write(control->main_wake_fd, 1);
}

void control_request_end(struct control *control)
{
    control->ending = true;
    control_wake_capture(control);
    control_wake_main(control);
}

void control_drain(int wake_fd)
{
    eventfd_t ignored;
    eventfd_read(wake_fd, &ignored);
}
