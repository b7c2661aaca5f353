/* ZGC's coloured pointers. */
#pragma once

#include "sampler/inspect/runtime/jvm/vm.h"

/* The present address of the object, in a form that is equal for equal objects. */
uint64_t zgc_resolve(struct jvm *vm, uint64_t pointer);
/* For an address with no colour, as a thread's own records have under the generational ZGC. */
bool zgc_is_or_was_at(struct jvm *vm, uint64_t object, uint64_t address);
