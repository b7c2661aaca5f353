/* Single-steps fixtures/programs/Ladder.java or go_ladder.go, and reads the stack at every
 * instruction. Each rung calls only the next, in a fixed order, and that is the right answer. */
#pragma once

#include "tests/support/java.h"

/* Each steps through a whole round, and fails on one wrong stack. A stack may end early, and they
 * return the percentage that do not. */
double ladder_climb_java(struct java java);
double ladder_climb_go(void);
