/* What tests do differently on each machine. */
#pragma once

#include "tests/support/test.h"

#include <stdbool.h>
#include <stdlib.h>

static inline bool test_is_emulated(void)
{
    return getenv("TEST_EMULATED") != NULL;
}

/* For a test that repeats something to meet a race. A guest is too slow to do that as often. */
static inline size_t test_repetitions(size_t usual)
{
    return test_is_emulated() ? usual / 10 : usual;
}

/* For a time that must be long beside a syscall, which a guest makes some thirty times slower. */
static inline unsigned test_microseconds(unsigned usual)
{
    return test_is_emulated() ? 30 * usual : usual;
}

#ifdef __aarch64__
#define HOST_IS_AARCH64 true
#define HOST_CALL_SIZE 4
#define HOST_PC "pc"
#define HOST_FIRST_REGISTER "x0"
#define HOST_SAVED_REGISTER "x28"
#define PROTECT_BRANCHES " -mbranch-protection=standard"
/* The syscalls behind functions of the C library. */
#define HOST_PAUSE "ppoll"
#define HOST_EPOLL_WAIT "epoll_pwait"
#define HOST_VFORK "clone"
#define HOST_SYSCALL_MNEMONIC "svc"
#else
#define HOST_IS_AARCH64 false
#define HOST_CALL_SIZE 5
#define HOST_PC "rip"
#define HOST_FIRST_REGISTER "rax"
#define HOST_SAVED_REGISTER "r15"
#define PROTECT_BRANCHES " -fcf-protection"
#define HOST_PAUSE "pause"
#define HOST_EPOLL_WAIT "epoll_wait"
#define HOST_VFORK "vfork"
#define HOST_SYSCALL_MNEMONIC "syscall"
#endif

static inline void test_needs_lost_frame_pointer(void)
{
    if (HOST_IS_AARCH64)
        test_skip("here the C library saves the frame pointer, so no stop is needed");
}
