#include "sampler/target/target.h"

#include <stdatomic.h>

struct target *target_share(struct target *target)
{
    if (target)
        atomic_fetch_add(&target->references, 1);
    return target;
}

void target_destroy(struct target *target)
{
    if (target && atomic_fetch_sub(&target->references, 1) == 1)
        target->ops->destroy(target);
}
