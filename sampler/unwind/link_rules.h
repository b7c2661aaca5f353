/* Mends the tables of a machine with a link register. For aarch64, LLVM before 15 gives rules that
 * hold only at calls, and some of glibc's hand-written ones are wrong even there. */
#pragma once

#include "sampler/arch/arch.h"

/* Whether the function has no frame, and its return address is still in the link register. */
bool link_rule_is_of_entry(enum machine machine, const struct rule *rule);
/* Makes a frame reach over the slot of its return address. glibc's lazy binder leaves out the words
 * that the PLT has pushed. Returns whether it had to. */
bool link_rule_cover_slot(enum machine machine, struct rule *rule);
/* Whether a table's rule cannot be right, given one that the code has proved. */
bool link_rule_refutes(enum machine machine, const struct rule *proved, const struct rule *table);
