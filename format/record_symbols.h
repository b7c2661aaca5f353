/* Names and lines that a symbolized recording carries in place of its binaries. */
#pragma once

#define SYMBOL_RECORD_KINDS(X)
