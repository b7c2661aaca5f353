/* For those who follow aarch64 code, and need no text. */
#pragma once

#include "resolve/image/decoder.h"

/* Sets the kind and the target from the instruction's address and its encoding, or leaves them as
 * they are if execution just goes on. */
void aarch64_read_flow(uint32_t word, struct instruction *instruction);
