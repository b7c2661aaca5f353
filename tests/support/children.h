/* Shared inside tests/support only. */
#pragma once

#include "tests/support/test.h"

#define TEST_FORMAT_ARGUMENTS(format)                     \
    ({                                                    \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        char *formatted = mem_vformat(format, arguments); \
        va_end(arguments);                                \
        (char *)test_own(formatted);                      \
    })

void children_kill_all(void);
