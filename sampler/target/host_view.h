/* What only a running system can tell of a target: its descriptors, its state in the kernel, and
 * the processes around it. Ids are as psample sees them. */
#pragma once

#include "base/buffer.h"
#include "base/number.h"
#include "base/text.h"
#include "format/record_wait.h"
#include "sampler/target/target.h"

#include <netinet/in.h>

/* A descriptor of some process. */
struct open_file {
    uint64_t name_hash; /* hash_bytes of what read_descriptor_name gives */
    pid_t pid;
    int32_t fd;
};

struct file_identity {
    uint64_t device, inode;
    bool is_pipe;
};

enum lock_class { LOCK_CLASS_POSIX, LOCK_CLASS_OFD, LOCK_CLASS_FLOCK };

struct file_lock {
    enum lock_class class;
    bool waiting, exclusive;
    pid_t pid; /* of whoever took it; not positive when there is none to tell */
    uint64_t device, inode, start, end;
};

/* An IPv4 address is mapped into IPv6. */
struct endpoint {
    struct in6_addr address;
    uint32_t port;
};

struct inet_socket {
    uint64_t inode;
    struct endpoint local, remote;
    uint64_t state, send_queue, receive_queue;
    bool incoming; /* a listener has its port. With no inode, it is yet to be accepted */
    /* Only sock_diag tells the rest, and only of TCP. The times are how long ago. */
    bool has_times, has_sent, has_received;
    int64_t data_sent, data_received, ack_received;
};

/* A listening socket with connections that are yet to be accepted. */
struct backlog {
    uint64_t inode;
    uint32_t queued, limit;
    uint32_t first_client; /* of a unix socket: its inode, or 0 once it has closed */
    struct endpoint local;
    char path[sizeof(struct sockaddr_storage)]; /* in place of `local`, for a unix socket */
};

struct unix_socket {
    char name[sizeof(struct sockaddr_storage)]; /* an abstract one starts with @ */
    bool listening;
    uint32_t peer_inode, send_queue, receive_queue;
};

typedef ARRAY(struct open_file) open_file_array;
typedef ARRAY(struct file_lock) file_lock_array;
typedef ARRAY(struct inet_socket) inet_socket_array;
typedef ARRAY(struct backlog) backlog_array;
typedef ARRAY(int64_t) age_array;

/* From a descriptor's name such as "socket:[8]". */
static inline bool socket_link_inode(const char *link, uint64_t *inode)
{
    if (!text_starts_with(link, "socket:["))
        return false;
    link += strlen("socket:[");
    return scan_unsigned(&link, inode);
}

enum answer { ANSWER_NO, ANSWER_YES, ANSWER_UNKNOWN };

/* Lists are appended to, and buffers replaced. False means that it could not be read. */
struct host_view {
    /* The target in the kernel. The stack has a function on each line, and is for root only. */
    bool (*read_wchan)(const struct target *target, pid_t tid, struct buffer *name);
    void (*read_kernel_stack)(const struct target *target, pid_t tid, struct buffer *names);
    bool (*has_timers)(const struct target *target);
    /* The cgroup that has frozen it; false if none has. */
    bool (*read_freezer)(const struct target *target, struct buffer *cgroup);
    /* The process that last changed a System V semaphore; 0 when unknown. */
    pid_t (*last_semaphore_user)(const struct target *target, int32_t set, uint16_t number);
    /* Signal 1 is the lowest bit. */
    bool (*read_caught_signals)(const struct target *target, uint64_t *mask);
    bool (*read_blocked_signals)(const struct target *target, pid_t tid, uint64_t *mask);
    /* Which of `count` pages are in memory. Reading another makes the target grow, or wait. */
    bool (*read_residency)(const struct target *target, uint64_t address, size_t count,
                           bool *resident);

    /* The target's descriptors. A name is a path, "pipe:[7]", "socket:[8]" or the like. */
    bool (*read_descriptor_name)(const struct target *target, int32_t fd, struct buffer *name);
    void (*list_descriptors)(const struct target *target, struct id_array *fds);
    void (*list_epoll_members)(const struct target *target, int32_t fd, struct id_array *fds);
    /* The requests that wait for a descriptor to be ready, by their IORING_OP numbers. */
    void (*list_ring_requests)(const struct target *target, int32_t fd, struct id_array *opcodes);
    /* 0 when unknown. */
    pid_t (*process_of_pidfd)(const struct target *target, int32_t fd);

    /* Its sockets. The protocol is "tcp", "udp", "unix" or the like; NULL when unknown. */
    const char *(*socket_protocol)(const struct target *target, pid_t tid, int32_t fd);
    /* Equal for targets that have the same sockets to list. */
    uint64_t (*network_id)(const struct target *target);
    void (*list_inet_sockets)(const struct target *target, bool datagrams, inet_socket_array *out);
    bool (*read_unix_socket)(const struct target *target, uint64_t inode, struct unix_socket *out);
    /* Those of its network namespace, and how long each connection of a TCP one has waited. */
    void (*list_backlogs)(const struct target *target, backlog_array *out);
    void (*list_queue_ages)(const struct target *target, const struct backlog *backlog,
                            age_array *ages);

    /* The descriptors of any thread. None asks a server: the file may be on a mount that hangs. */
    bool (*identify_file)(pid_t tid, int32_t fd, struct file_identity *file);
    enum answer (*is_open_for)(pid_t tid, int32_t fd, enum wait_access read_or_write);
    void (*list_descriptor_locks)(pid_t tid, int32_t fd, file_lock_array *locks);

    /* The whole system, which is costly. Each result says which processes are left out. */
    enum wait_unseen (*list_open_files)(open_file_array *files);
    enum wait_unseen (*list_processes)(struct id_array *pids);
    /* That of list_processes, without the list. */
    enum wait_unseen (*unlisted_processes)(void);
    /* Held and awaited ones, of all users, but not those of other pid namespaces. */
    void (*list_file_locks)(file_lock_array *locks);
    bool (*lists_file_locks)(void);

    /* Other processes. */
    bool (*list_children)(const struct target *target, pid_t tid, struct id_array *pids);
    bool (*read_stat_of)(pid_t tid, struct thread_stat *stat);
    /* Its command line as it is now, with spaces between the words. */
    bool (*read_title_of)(pid_t pid, struct buffer *title);
    bool (*read_status_of)(pid_t tid, struct thread_status *status);
    /* As target_read_maps. A thread that is gone has an empty text. */
    bool (*read_maps_of)(pid_t tid, struct buffer *text);
    enum answer (*share_address_space)(pid_t tid, pid_t other);
    /* NULL when it may not be read. */
    struct target *(*open_process)(pid_t pid);
};
