/* Waits on a descriptor, and on a set of them. */
#include "sampler/inspect/wait/inquiry.h"

#include "sampler/inspect/wait/sockets.h"

#include <inttypes.h>
#include <poll.h>

enum { MEMBERS_LISTED = 16, MEMBERS_SUMMED = 4096, SET_SIZE_LIMIT = 1 << 20 };

static bool read_name(const struct inquiry *inquiry, int32_t fd, struct buffer *name)
{
    return inquiry_sees_host(inquiry) &&
           inquiry->host->read_descriptor_name(inquiry->target, fd, name);
}

static void inquire_pipe(const struct inquiry *inquiry, const char *link)
{
    struct finding *finding = inquiry->finding;
    finding->wait.kind = WAIT_PIPE;
    finding->may_change = true;
    if (finding->wait.access != ACCESS_READ && finding->wait.access != ACCESS_WRITE)
        return;
    /* Anyone may open a named pipe at any time. */
    finding->only_holders =
        link[0] != '/' && inquiry->call->shape == SHAPE_DESCRIPTOR && inquiry->state == 'S';
    enum wait_access other_end = finding->wait.access == ACCESS_READ ? ACCESS_WRITE : ACCESS_READ;
    size_t count;
    const struct open_file *files = inquiry_open_files(inquiry, link, &count);
    for (size_t i = 0; i < count; i++) {
        enum answer has_end = inquiry->host->is_open_for(files[i].pid, files[i].fd, other_end);
        if (has_end == ANSWER_UNKNOWN)
            finding->only_holders = false;
        else if (has_end == ANSWER_YES)
            inquiry_add_process(inquiry, files[i].pid);
    }
}

/* Never only_holders: a socket's own timeouts cannot be seen from outside. */
static void inquire_socket(const struct inquiry *inquiry, uint64_t inode)
{
    struct finding *finding = inquiry->finding;
    finding->wait.kind = WAIT_SOCKET;
    finding->may_change = true;
    uint64_t peer = describe_socket(finding, inquiry, finding->wait.fd, inode, true);
    if (!peer)
        return;
    char link[48];
    snprintf(link, sizeof link, "socket:[%" PRIu64 "]", peer);
    size_t count;
    const struct open_file *files = inquiry_open_files(inquiry, link, &count);
    for (size_t i = 0; i < count; i++)
        inquiry_add_process(inquiry, files[i].pid);
}

static void inquire_about(const struct inquiry *inquiry, int32_t fd)
{
    struct finding *finding = inquiry->finding;
    CLEANUP(buffer_deinit) struct buffer link = {0};
    finding->wait.kind = WAIT_FILE;
    finding->wait.has_fd = true;
    finding->wait.fd = fd;
    if (!read_name(inquiry, finding->wait.fd, &link))
        return;
    const char *name = buffer_string(&link);
    uint64_t inode;
    struct file_identity file;
    if (socket_link_inode(name, &inode))
        inquire_socket(inquiry, inode);
    else if (inquiry->state != 'D' &&
             inquiry->host->identify_file(inquiry->tid, finding->wait.fd, &file) && file.is_pipe)
        inquire_pipe(inquiry, name);
    if (!finding->object.length)
        buffer_append_string(&finding->object, name);
}

void inquire_descriptor(const struct inquiry *inquiry)
{
    inquire_about(inquiry, (int32_t)inquiry->call->subject);
}

/* Client libraries poll one descriptor in place of a blocking read or write. */
static void inquire_only_member(const struct inquiry *inquiry, int32_t fd, bool reads)
{
    struct finding *finding = inquiry->finding;
    enum wait_kind kind = finding->wait.kind;
    if (finding->wait.member_count != 1)
        return;
    finding->wait.access = reads ? ACCESS_READ : ACCESS_WRITE;
    inquire_about(inquiry, fd);
    finding->wait.kind = kind;
}

static void add_member(const struct inquiry *inquiry, struct peer_sums *sums, int32_t fd)
{
    struct finding *finding = inquiry->finding;
    if (fd < 0 || finding->wait.member_count++ >= MEMBERS_SUMMED)
        return;
    CLEANUP(buffer_deinit) struct buffer link = {0};
    CLEANUP(finding_deinit) struct finding socket = {0};
    const char *name = read_name(inquiry, fd, &link) ? buffer_string(&link)
                       : inquiry->host               ? "(closed)"
                                                     : "(unknown)";
    uint64_t inode;
    bool is_socket = socket_link_inode(name, &inode);
    if (is_socket)
        peer_sums_add(sums, inquiry, inode);
    if (finding->wait.member_count > MEMBERS_LISTED)
        return;
    if (is_socket)
        describe_socket(&socket, inquiry, fd, inode, false);
    if (socket.object.length)
        name = buffer_string(&socket.object);
    buffer_printf(&finding->members, "%s%d %s%s%.*s", finding->members.length ? "\n" : "", fd,
                  buffer_string(&socket.type), socket.type.length ? " " : "",
                  (int)strcspn(name, "\n"), name);
}

static void list_poll_set(const struct inquiry *inquiry, struct peer_sums *sums)
{
    uint32_t count = (uint32_t)inquiry->call->arguments[1];
    if (!count || count > SET_SIZE_LIMIT)
        return;
    CLEANUP_FREE struct pollfd *set = mem_zalloc(count, sizeof *set);
    if (!inquiry_read(inquiry, inquiry->call->arguments[0], set, count * sizeof *set))
        return;
    struct pollfd last = {0};
    for (uint32_t i = 0; i < count; i++) {
        add_member(inquiry, sums, set[i].fd);
        last = set[i].fd < 0 ? last : set[i];
    }
    inquire_only_member(inquiry, last.fd, !(last.events & POLLOUT));
}

static void list_select_sets(const struct inquiry *inquiry, struct peer_sums *sums)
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
            add_member(inquiry, sums, (int32_t)fd);
            last = fd;
        }
    }
    inquire_only_member(inquiry, (int32_t)last, !(sets[size + last / 8] >> last % 8 & 1));
}

static int compare_descriptors(const void *left, const void *right)
{
    return COMPARE(*(const int32_t *)left, *(const int32_t *)right);
}

static void list_epoll_set(const struct inquiry *inquiry, struct peer_sums *sums)
{
    CLEANUP_ARRAY struct id_array fds = {0};
    inquiry->finding->wait.has_fd = true;
    inquiry->finding->wait.fd = (int32_t)inquiry->call->subject;
    if (inquiry_sees_host(inquiry))
        inquiry->host->list_epoll_members(inquiry->target, inquiry->finding->wait.fd, &fds);
    ARRAY_SORT(&fds, compare_descriptors);
    ARRAY_FOR_EACH(member, &fds)
        add_member(inquiry, sums, *member);
}

void inquire_descriptor_set(const struct inquiry *inquiry)
{
    CLEANUP(peer_sums_deinit) struct peer_sums sums = {0};
    if (inquiry->call->shape == SHAPE_POLL) {
        inquiry->finding->wait.kind = WAIT_POLL;
        list_poll_set(inquiry, &sums);
    } else if (inquiry->call->shape == SHAPE_SELECT) {
        inquiry->finding->wait.kind = WAIT_SELECT;
        list_select_sets(inquiry, &sums);
    } else {
        inquiry->finding->wait.kind = WAIT_EPOLL;
        list_epoll_set(inquiry, &sums);
    }
    if (!inquiry->finding->object.length)
        peer_sums_report(&sums, inquiry->finding);
}
