#include "sampler/target/live/thread.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP_FREE char *text = mem_strndup((const char *)data, size);
    struct thread_position position;
    struct thread_stat stat;
    struct thread_status status;
    struct run_mark mark;
    thread_position_parse(text, &position);
    thread_status_parse(text, &status);
    run_mark_parse(text, &mark);
    if (thread_stat_parse(text, &stat) && !memchr(stat.name, '\0', sizeof stat.name))
        abort();
    return 0;
}
