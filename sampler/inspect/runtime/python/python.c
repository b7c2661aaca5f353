#include "sampler/inspect/runtime/runtime_ops.h"

static void *open_runtime(const struct runtime_host *host __attribute__((unused)),
                          const struct region *region __attribute__((unused)))
{
    return NULL;
}

const struct runtime_ops python_runtime = {
    .language = "python", .open = open_runtime, .close = free};
