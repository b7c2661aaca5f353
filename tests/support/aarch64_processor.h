/* The aarch64 emulator against the processor. It exists only on that machine. */
#pragma once

/* Runs random instructions on both. All that the emulator knows must be as on the processor. */
void check_emulator_on_processor(unsigned count);
