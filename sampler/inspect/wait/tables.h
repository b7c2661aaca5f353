/* Lines of the kernel's tables of locks and sockets. Each parser reads up to the first newline. */
#pragma once

#include "format/maps.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum lock_class { LOCK_CLASS_POSIX, LOCK_CLASS_OFD, LOCK_CLASS_FLOCK };

struct file_lock {
    enum lock_class class;
    bool waiting, exclusive;
    pid_t pid; /* of whoever took it; not positive when there is none to tell */
    uint64_t device, inode, start, end;
};

/* A line of /proc/locks, or what follows "lock:" in fdinfo. False for a lease too. */
bool file_lock_parse(const char *line, struct file_lock *lock);
bool file_lock_blocks(const struct file_lock *held, const struct file_lock *wanted);

/* An IPv4 address is mapped into IPv6. */
struct endpoint {
    struct in6_addr address;
    uint32_t port;
};

struct inet_socket {
    uint64_t inode;
    struct endpoint local, remote;
    uint64_t state, send_queue, receive_queue;
};

/* A line of /proc/net/tcp, tcp6, udp or udp6. */
bool inet_socket_parse(const char *line, struct inet_socket *socket);

/* The start of the line after this one; NULL after the last. */
const char *table_next_line(const char *line);
/* What follows the key on the first line that starts with it, past blanks; NULL if there is none.
 */
const char *table_value(const char *text, const char *key);
/* Reads the next line of a maps file, and changes it in place. False after the last. */
bool table_next_mapping(char **cursor, struct mapping *mapping);
