/* The guard of a C++ function's static variable, in libstdc++. */
#include "sampler/inspect/locks/futex.h"

#include <linux/futex.h>

static const struct lock_family static_guard = {WAIT_ONCE, "static guard", 4, WRITE_EXCHANGE,
                                                .futex_span = 4};

void guess_static_guard(const struct futex_wait *wait, struct lock_guesses *guesses)
{
    enum { PENDING = 1 << 8, WAITING = 1 << 16 };
    if (wait->command == FUTEX_WAIT && !wait->private && !wait->timed &&
        wait->expected == (PENDING | WAITING))
        add_guess(guesses, (struct ownerless_lock){&static_guard, .address = wait->address,
                                                   .is_certain = true});
}
