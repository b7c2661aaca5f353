/* MiniDebugInfo: a small ELF file of symbols, compressed with xz into .gnu_debugdata. */
#pragma once

#include "resolve/image/image.h"

/* NULL if the image has none, or a damaged one. */
struct image *minidebug_open(struct image *image);
