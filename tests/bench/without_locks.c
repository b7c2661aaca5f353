/* Linked before the library, these make a psample that does nothing about locks. */
#include "sampler/inspect/contention/contention.h"

#define UNUSED __attribute__((unused))

void lock_copies_take(UNUSED const struct lock_holder *holder, UNUSED struct snapshot *snapshot)
{
}

bool lock_copies_prepare(UNUSED const struct lock_holder *holder, UNUSED struct lock_copies *copies)
{
    return false;
}

bool lock_copies_confirm(UNUSED const struct lock_holder *holder,
                         UNUSED const struct lock_copies *copies, UNUSED struct snapshot *snapshot)
{
    return false;
}

void contention_sample(UNUSED struct contention *contention,
                       UNUSED const struct observed_sample *sample,
                       UNUSED const struct call_stack *woven)
{
}

void contention_prompt_stack(UNUSED struct contention *contention,
                             UNUSED const struct snapshot *snapshot,
                             UNUSED const struct call_stack *stack)
{
}

void contention_find_holders(UNUSED struct contention *contention)
{
}
