/* Says why a pattern has nothing to trace, and what the user may have meant. */
#pragma once

#include "sampler/engine/trace/function/catalog.h"

NEVER_NULL struct error *no_match_explain(const struct catalog *catalog,
                                          const struct function_pattern *pattern);
