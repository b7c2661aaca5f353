/* The hang report as JSON. */
#pragma once

#include "report/text/hang.h"

#include <stdio.h>

void hang_print_json(FILE *out, const struct hang *hang, const struct profile *profile);
