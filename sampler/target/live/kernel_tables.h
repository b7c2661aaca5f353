/* Lines of the kernel's tables of locks and sockets. Each parser reads up to the first newline. */
#pragma once

#include "sampler/target/host_view.h"

/* A line of /proc/locks, or what follows "lock:" in fdinfo. False for a lease too. */
bool file_lock_parse(const char *line, struct file_lock *lock);
/* A line of /proc/net/tcp, tcp6, udp or udp6. */
bool inet_socket_parse(const char *line, struct inet_socket *socket);

/* The start of the line after this one; NULL after the last. */
const char *table_next_line(const char *line);
/* What follows the key on the first line that starts with it, past blanks; NULL if there is none.
 */
const char *table_value(const char *text, const char *key);
