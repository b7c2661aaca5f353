#include "sampler/target/target.h"

#include "sampler/target/host_view.h"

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

bool target_is_resident(const struct target *target, uint64_t address, uint64_t size)
{
    const struct host_view *host = target->ops->host;
    uint64_t page = machine_info(target->machine)->page_size;
    bool resident = true;
    for (uint64_t done = 0; host && resident && done < size + address % page; done += page) {
        if (!host->read_residency(target, address - address % page + done, 1, &resident))
            return false;
    }
    return resident;
}
