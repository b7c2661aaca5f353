#include "sampler/target/live/orphans.h"

#include "base/text.h"
#include "sampler/target/live/thread.h"

#include <sys/wait.h>

/* Our other children are psample-report and copies of ourselves. */
void orphans_list(pid_t launched, struct id_array *pids)
{
    CLEANUP_ARRAY struct id_array children = {0};
    proc_list_own_children(&children);
    ARRAY_FOR_EACH(child, &children) {
        struct thread_stat stat;
        if (*child != launched && proc_read_stat_of(*child, &stat) &&
            !text_starts_with(stat.name, "psample"))
            ARRAY_PUSH(pids, *child);
    }
}

/* One that is traced is left to the tracer, whose events this wait would take. */
void orphans_reap(pid_t launched)
{
    CLEANUP_ARRAY struct id_array orphans = {0};
    orphans_list(launched, &orphans);
    ARRAY_FOR_EACH(pid, &orphans) {
        struct thread_stat stat;
        struct thread_status status;
        if (proc_read_stat_of(*pid, &stat) && stat.state == 'Z' &&
            proc_read_status_of(*pid, &status) && !status.tracer)
            waitpid(*pid, NULL, WNOHANG);
    }
}
