/* The operations of live_host_view on sockets. */
#pragma once

#include "sampler/target/host_view.h"

const char *proc_socket_protocol(const struct target *process, pid_t tid, int32_t fd);
uint64_t proc_network_id(const struct target *process);
void proc_list_inet_sockets(const struct target *process, bool datagrams, inet_socket_array *out);
bool proc_read_unix_socket(const struct target *process, uint64_t inode, struct unix_socket *out);
void proc_list_backlogs(const struct target *process, backlog_array *out);
void proc_list_queue_ages(const struct target *process, const struct backlog *backlog,
                          age_array *ages);
