/* The DWARF expressions that unwind rules can hold. */
#pragma once

#include "sampler/unwind/walk.h"

/* Evaluates rule->ops. STACK_GOES_ON on success. */
enum stack_end expression_evaluate(struct walk *walk, const struct value_rule *rule,
                                   const struct registers *registers, uint64_t cfa,
                                   uint64_t *result);
