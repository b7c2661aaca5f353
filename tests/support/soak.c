#include "tests/support/soak.h"

#include "tests/support/family.h"
#include "tests/support/target.h"

#include <signal.h>
#include <stdlib.h>

static void lower_to(size_t *least, const char *number)
{
    size_t value = strtoull(number, NULL, 10);
    *least = value < *least ? value : *least;
}

static void look(pid_t pid, struct footprint *least)
{
    const char *status = read_text(test_format("/proc/%d/status", pid));
    lower_to(&least->memory, strstr(status, "RssAnon:") + strlen("RssAnon:"));
    lower_to(&least->descriptors, run_ok("ls /proc/%d/fd | wc -l", pid));
    lower_to(&least->mappings, run_ok("wc -l </proc/%d/maps", pid));
}

struct soak soak_run(const char *options, unsigned hundreds_of_cycles)
{
    struct child *target = target_start(
        "turnover.c", fixture_build("turnover.c", "gcc -O2 -g -shared -fPIC -DLIBRARY"));
    struct child *psample =
        psample_start("%s -f -p %d --rotate 200ms --keep 3 -o run.smp.zst", options, target->pid);
    pid_t worker = only_child_of(psample->pid);
    const struct footprint unseen = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
    struct soak soak = {unseen, unseen};
    for (unsigned done = 1; done <= hundreds_of_cycles; done++) {
        child_expect(target, "cycles");
        unsigned quarter = (done - 1) * 4 / hundreds_of_cycles;
        if (quarter % 2)
            look(worker, quarter == 1 ? &soak.early : &soak.late);
    }
    kill(psample->pid, SIGTERM);
    struct run run = child_wait(psample);
    if (run.status)
        test_fail("psample: %s", run.err);
    child_kill(target);
    return soak;
}
