#include "tests/support/family.h"

#include "tests/support/test.h"

#include <stdlib.h>

pid_t only_child_of(pid_t pid)
{
    const char *children = read_text(test_format("/proc/%d/task/%d/children", pid, pid));
    require(count_occurrences(children, " ") == 1);
    return (pid_t)strtol(children, NULL, 10);
}
