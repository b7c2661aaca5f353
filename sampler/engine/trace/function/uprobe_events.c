#include "sampler/engine/trace/function/uprobe_events.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/text.h"
#include "sampler/engine/perf/events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mount.h>

#define GROUP_PREFIX "psample_"

enum { DEFINITIONS_SIZE_LIMIT = 64 << 20 };

/* Where it is not mounted, a mount that is attached nowhere changes nothing for anyone else. */
static int open_tracefs(void)
{
    if (access("/sys/kernel/tracing/uprobe_events", F_OK) == 0)
        return open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
    CLEANUP_FD int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static bool send_command(const struct uprobe_events *events, const char *command)
{
    return write(events->control, command, strlen(command)) > 0;
}

/* A psample that was killed leaves its definitions, which are idle. */
static void remove_abandoned(const struct uprobe_events *events)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!file_read_at(events->root, "uprobe_events", DEFINITIONS_SIZE_LIMIT, &text))
        return;
    char *rest;
    for (char *line = strtok_r(buffer_string(&text), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        uint64_t pid;
        if (!text_starts_with(line, "p:" GROUP_PREFIX))
            continue;
        const char *number = line + strlen("p:" GROUP_PREFIX);
        if (!scan_unsigned(&number, &pid) || pid > INT32_MAX || kill((pid_t)pid, 0) == 0 ||
            errno != ESRCH)
            continue;
        line[0] = '-';
        line[strcspn(line, " ")] = '\0';
        send_command(events, line);
    }
}

struct error *uprobe_events_init(struct uprobe_events *events)
{
    bool kernel_allowed;
    CLEANUP_FD int root = open_tracefs();
    CLEANUP_FD int control =
        root < 0 ? -1 : openat(root, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
    if (control < 0)
        return error_from_errno(errno, "--func with --engine perf needs root and a kernel with "
                                       "uprobes (--engine ptrace needs neither): tracefs");
    TRY(perf_check_access(&kernel_allowed));
    *events = (struct uprobe_events){.root = take_fd(&root), .control = take_fd(&control)};
    snprintf(events->group, sizeof events->group, GROUP_PREFIX "%d_%x", getpid(),
             (unsigned)clock_monotonic());
    remove_abandoned(events);
    return NULL;
}

static struct error *read_id(const struct uprobe_events *events, size_t index, uint64_t *id)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP_FREE char *path = mem_format("events/%s/e%zu/id", events->group, index);
    const char *cursor = file_read_at(events->root, path, 64, &text) ? buffer_string(&text) : "";
    return scan_unsigned(&cursor, id) ? NULL
                                      : error_from_errno(errno, "cannot read %s in tracefs", path);
}

struct error *uprobe_events_define(struct uprobe_events *events, const struct uprobe_place *places,
                                   size_t count)
{
    if (!count)
        return NULL;
    size_t index = events->events.count;
    ARRAY_PUSH(&events->events, (struct uprobe_event){.kept_fd = -1});
    for (size_t i = 0; i < count; i++) {
        /* The descriptor names the very file, even one that is deleted or in a container. */
        CLEANUP_FREE char *command =
            mem_format("p:%s/e%zu /proc/self/fd/%d:0x%" PRIx64 "\n", events->group, index,
                       places[i].file, places[i].offset);
        if (!send_command(events, command) && errno != EEXIST)
            return error_from_errno(errno, "cannot define a uprobe (--engine ptrace needs none)");
    }
    return read_id(events, index, &events->events.items[index].id);
}

static void remove_definitions(struct uprobe_events *events)
{
    for (size_t i = 0; i < events->events.count; i++) {
        char command[96];
        cleanup_fd(&events->events.items[i].kept_fd);
        snprintf(command, sizeof command, "-:%s/e%zu\n", events->group, i);
        send_command(events, command);
    }
}

static bool is_kept(const struct uprobe_events *events, int fd)
{
    ARRAY_FOR_EACH(event, &events->events)
        if (event->kept_fd == fd)
            return true;
    return fd == events->control;
}

/* Holds nothing else of ours, such as the pipe from which someone reads our output. */
static _Noreturn void remove_in_child(struct uprobe_events *events, int parent_done)
{
    int highest = parent_done > events->control ? parent_done : events->control;
    ARRAY_FOR_EACH(event, &events->events)
        highest = event->kept_fd > highest ? event->kept_fd : highest;
    for (int fd = 0; fd < highest; fd++)
        if (fd != parent_done && !is_kept(events, fd))
            close(fd);
    closefrom(highest + 1);
    char byte;
    while (read(parent_done, &byte, 1) < 0 && errno == EINTR) {
    }
    remove_definitions(events);
    _exit(0);
}

/* The threads of the kept descriptors are gone, so nobody need wait for the grace periods. */
void uprobe_events_deinit(struct uprobe_events *events)
{
    bool slow = false;
    ARRAY_FOR_EACH(event, &events->events)
        slow |= event->kept_fd >= 0;
    int done[2] = {-1, -1};
    pid_t child = slow && pipe2(done, O_CLOEXEC) == 0 ? _Fork() : -1;
    if (child == 0)
        remove_in_child(events, done[0]);
    if (child < 0)
        remove_definitions(events);
    ARRAY_FOR_EACH(event, &events->events)
        cleanup_fd(&event->kept_fd);
    cleanup_fd(&done[0]);
    cleanup_fd(&done[1]);
    cleanup_fd(&events->control);
    cleanup_fd(&events->root);
    ARRAY_DEINIT(&events->events);
}
