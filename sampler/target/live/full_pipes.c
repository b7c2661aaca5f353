#include "sampler/target/live/full_pipes.h"

#include "sampler/target/live/host_view.h"
#include "sampler/target/live/process.h"

#include <fcntl.h>
#include <poll.h>

enum { DESCRIPTOR_LIMIT = 4096 };

/* The pipe has a writer already, so one more, for a moment, wakes nobody. */
static bool is_full_pipe(const struct target *process, int32_t fd)
{
    const struct host_view *host = &live_host_view;
    CLEANUP(buffer_deinit) struct buffer name = {0};
    if (!host->read_descriptor_name(process, fd, &name) || !text_starts_with(name.data, "pipe:[") ||
        host->is_open_for(proc_live_thread(process), fd, ACCESS_WRITE) != ANSWER_YES)
        return false;
    CLEANUP_FREE char *path = mem_format("fd/%d", fd);
    CLEANUP_FD int end = proc_open(process, path, O_WRONLY | O_NONBLOCK | O_NOCTTY);
    return end >= 0 && poll(&(struct pollfd){end, POLLOUT, 0}, 1, 0) == 0;
}

int32_t proc_find_full_pipe(const struct target *process)
{
    CLEANUP_ARRAY struct id_array fds = {0};
    proc_list_descriptors(process, &fds);
    for (size_t i = 0; i < fds.count && i < DESCRIPTOR_LIMIT; i++) {
        if (is_full_pipe(process, fds.items[i]))
            return fds.items[i];
    }
    return -1;
}
