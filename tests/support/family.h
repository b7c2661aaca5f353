#pragma once

#include <sys/types.h>

/* Fails the test unless the process has exactly one child. psample's is the one that records. */
pid_t only_child_of(pid_t pid);
