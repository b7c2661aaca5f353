/* Asks the kernel about sockets. Each function fails, or lists nothing, with a descriptor of -1. */
#pragma once

#include "sampler/target/host_view.h"

/* For the target's network namespace; -1 if that may not be entered. */
int sock_diag_open(const struct target *process);

/* Appends the sockets whose state has its bit in `states`, of one local port or with 0 of all. */
bool sock_diag_list_tcp(int diagnostics, uint32_t states, uint16_t port, inet_socket_array *out);
bool sock_diag_read_unix(int diagnostics, uint64_t inode, struct unix_socket *out);
void sock_diag_list_unix_backlogs(int diagnostics, backlog_array *out);
