#include "sampler/target/live/process.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>

struct namespace_call {
    int namespace, result;
    int (*function)(void *context);
    void *context;
};

static bool is_our_own(const struct target *process, const char *name)
{
    CLEANUP(buffer_deinit) struct buffer theirs = {0};
    CLEANUP_FREE char *path = mem_format("/proc/self/%s", name);
    char ours[64] = "";
    return proc_read_link(process, name, &theirs) && readlink(path, ours, sizeof ours - 1) > 0 &&
           strcmp(theirs.data, ours) == 0;
}

static void *call_inside(void *pointer)
{
    struct namespace_call *call = pointer;
    if (setns(call->namespace, 0) == 0)
        call->result = call->function(call->context);
    return NULL;
}

/* A passing thread enters it, so that none of ours has to find its way back. */
int proc_call_in_namespace(const struct target *process, const char *name,
                           int (*function)(void *context), void *context)
{
    if (is_our_own(process, name))
        return function(context);
    CLEANUP_FD int namespace = proc_open(process, name, O_RDONLY);
    struct namespace_call call = {namespace, -1, function, context};
    pthread_t thread;
    if (namespace >= 0 && pthread_create(&thread, NULL, call_inside, &call) == 0)
        pthread_join(thread, NULL);
    return call.result;
}
