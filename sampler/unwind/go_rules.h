/* Rules from the table that Go 1.18 and later keep for their own tracebacks. Unlike DWARF it
 * survives stripping, and says where stacks start and where the runtime switches between them. */
#pragma once

#include "resolve/image/go_functions.h"
#include "sampler/arch/rule.h"

bool go_rule_at(const struct go_table *table, enum machine machine, uint64_t address,
                bool is_return, struct rule *rule);
