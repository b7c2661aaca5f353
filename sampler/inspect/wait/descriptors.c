/* Waits on a descriptor, and on a set of them. */
#include "sampler/inspect/wait/sockets.h"

#include "base/number.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>

enum { MEMBERS_LISTED = 16, SET_SIZE_LIMIT = 1 << 20 };

static bool socket_inode(const char *link, uint64_t *inode)
{
    if (!text_starts_with(link, "socket:["))
        return false;
    link += strlen("socket:[");
    return scan_unsigned(&link, inode);
}

static void inquire_pipe(const struct inquiry *inquiry, const char *link)
{
    struct finding *finding = inquiry->finding;
    finding->kind = WAIT_PIPE;
    finding->may_change = true;
    if (finding->access != ACCESS_READ && finding->access != ACCESS_WRITE)
        return;
    /* Anyone may open a named pipe at any time. */
    finding->only_holders =
        link[0] != '/' && inquiry->call->shape == SHAPE_DESCRIPTOR && inquiry->state == 'S';
    unsigned other_end = finding->access == ACCESS_READ ? S_IWUSR : S_IRUSR;
    size_t count;
    const struct open_file *files = inquiry_open_files(inquiry, link, &count);
    for (size_t i = 0; i < count; i++) {
        /* The permissions of the link itself tell how the descriptor was opened. */
        struct statx entry;
        if (!stat_descriptor(files[i].pid, files[i].fd, AT_SYMLINK_NOFOLLOW, &entry))
            finding->only_holders = false;
        else if (entry.stx_mode & other_end)
            finding_add_process(finding, files[i].pid);
    }
}

/* Never only_holders: a socket's own timeouts cannot be seen from outside. */
static void inquire_socket(const struct inquiry *inquiry, uint64_t inode)
{
    struct finding *finding = inquiry->finding;
    CLEANUP(socket_facts_deinit) struct socket_facts facts;
    socket_facts_init(&facts, inquiry, finding->fd, inode, true);
    finding->kind = WAIT_SOCKET;
    finding->may_change = true;
    buffer_append_string(&finding->type, facts.protocol ? facts.protocol : "");
    if (facts.addresses.length) {
        finding->object.length = 0;
        buffer_append_string(&finding->object, buffer_string(&facts.addresses));
    }
    if (facts.listening)
        finding->access = ACCESS_ACCEPT;
    finding->has_queues = facts.has_queues;
    finding->receive_queue = facts.receive_queue;
    finding->send_queue = facts.send_queue;
    if (!facts.peer_inode)
        return;
    char link[48];
    snprintf(link, sizeof link, "socket:[%" PRIu64 "]", facts.peer_inode);
    size_t count;
    const struct open_file *files = inquiry_open_files(inquiry, link, &count);
    for (size_t i = 0; i < count; i++)
        finding_add_process(finding, files[i].pid);
}

static void inquire_about(const struct inquiry *inquiry, int32_t fd)
{
    struct finding *finding = inquiry->finding;
    CLEANUP(buffer_deinit) struct buffer link = {0};
    finding->kind = WAIT_FILE;
    finding->has_fd = true;
    finding->fd = fd;
    if (!inquiry_read_fd_link(inquiry, finding->fd, &link))
        return;
    const char *name = buffer_string(&link);
    buffer_append_string(&finding->object, name);
    uint64_t inode;
    struct statx file;
    if (socket_inode(name, &inode))
        inquire_socket(inquiry, inode);
    else if (inquiry->state != 'D' && stat_descriptor(inquiry->tid, finding->fd, 0, &file) &&
             S_ISFIFO(file.stx_mode))
        inquire_pipe(inquiry, name);
}

void inquire_descriptor(const struct inquiry *inquiry)
{
    inquire_about(inquiry, (int32_t)inquiry->call->subject);
}

/* Client libraries poll one descriptor in place of a blocking read or write. */
static void inquire_only_member(const struct inquiry *inquiry, int32_t fd, bool reads)
{
    struct finding *finding = inquiry->finding;
    enum wait_kind kind = finding->kind;
    if (finding->member_count != 1)
        return;
    finding->access = reads ? ACCESS_READ : ACCESS_WRITE;
    inquire_about(inquiry, fd);
    finding->kind = kind;
}

static void add_member(const struct inquiry *inquiry, int32_t fd)
{
    struct finding *finding = inquiry->finding;
    if (fd < 0 || finding->member_count++ >= MEMBERS_LISTED)
        return;
    CLEANUP(buffer_deinit) struct buffer link = {0};
    CLEANUP(socket_facts_deinit) struct socket_facts facts = {0};
    const char *name = inquiry_read_fd_link(inquiry, fd, &link) ? buffer_string(&link) : "(closed)";
    uint64_t inode;
    if (socket_inode(name, &inode))
        socket_facts_init(&facts, inquiry, fd, inode, false);
    if (facts.addresses.length)
        name = buffer_string(&facts.addresses);
    buffer_printf(&finding->members, "%s%d %s%s%.*s", finding->members.length ? "\n" : "", fd,
                  facts.protocol ? facts.protocol : "", facts.protocol ? " " : "",
                  (int)strcspn(name, "\n"), name);
}

static void list_poll_set(const struct inquiry *inquiry)
{
    uint32_t count = (uint32_t)inquiry->call->arguments[1];
    if (!count || count > SET_SIZE_LIMIT)
        return;
    CLEANUP_FREE struct pollfd *set = mem_zalloc(count, sizeof *set);
    if (!inquiry_read(inquiry, inquiry->call->arguments[0], set, count * sizeof *set))
        return;
    struct pollfd last = {0};
    for (uint32_t i = 0; i < count; i++) {
        add_member(inquiry, set[i].fd);
        last = set[i].fd < 0 ? last : set[i];
    }
    inquire_only_member(inquiry, last.fd, !(last.events & POLLOUT));
}

static void list_select_sets(const struct inquiry *inquiry)
{
    enum { SET_COUNT = 3 };
    uint32_t count = (uint32_t)inquiry->call->arguments[0];
    if (!count || count > SET_SIZE_LIMIT)
        return;
    size_t size = (count + 7) / 8;
    CLEANUP_FREE uint8_t *sets = mem_zalloc(SET_COUNT, size);
    for (unsigned set = 0; set < SET_COUNT; set++) {
        uint64_t address = inquiry->call->arguments[1 + set];
        if (address && !inquiry_read(inquiry, address, sets + set * size, size))
            return;
    }
    uint32_t last = 0;
    for (uint32_t fd = 0; fd < count; fd++) {
        if ((sets[fd / 8] | sets[size + fd / 8] | sets[2 * size + fd / 8]) >> fd % 8 & 1) {
            add_member(inquiry, (int32_t)fd);
            last = fd;
        }
    }
    inquire_only_member(inquiry, (int32_t)last, !(sets[size + last / 8] >> last % 8 & 1));
}

static int compare_descriptors(const void *left, const void *right)
{
    return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

static void list_epoll_set(const struct inquiry *inquiry)
{
    CLEANUP(buffer_deinit) struct buffer info = {0};
    CLEANUP_ARRAY ARRAY(int32_t) fds = {0};
    inquiry->finding->has_fd = true;
    inquiry->finding->fd = (int32_t)inquiry->call->subject;
    if (!inquiry_read_fd_info(inquiry, inquiry->finding->fd, &info))
        return;
    uint64_t fd;
    for (const char *cursor = buffer_string(&info);
         (cursor = table_value(cursor, "tfd:")) && scan_unsigned(&cursor, &fd);)
        ARRAY_PUSH(&fds, (int32_t)fd);
    ARRAY_SORT(&fds, compare_descriptors);
    ARRAY_FOR_EACH(member, &fds)
        add_member(inquiry, *member);
}

void inquire_descriptor_set(const struct inquiry *inquiry)
{
    if (inquiry->call->shape == SHAPE_POLL) {
        inquiry->finding->kind = WAIT_POLL;
        list_poll_set(inquiry);
    } else if (inquiry->call->shape == SHAPE_SELECT) {
        inquiry->finding->kind = WAIT_SELECT;
        list_select_sets(inquiry);
    } else {
        inquiry->finding->kind = WAIT_EPOLL;
        list_epoll_set(inquiry);
    }
}
