/* --exec NAME: passes on only the process trees that begin at an exec of a program with that base
 * name. The exec call itself is the first thing kept. */
#pragma once

#include "format/record.h"

struct exec_filter;

/* The name is borrowed, and the sink is copied. */
NEVER_NULL struct exec_filter *exec_filter_create(const char *name, const struct record_sink *next);
void exec_filter_destroy(struct exec_filter *filter);
DEFINE_DESTROY(exec_filter)

const struct record_sink *exec_filter_sink(struct exec_filter *filter);
/* Fails if no exec matched, naming some that were seen. */
MUST_CHECK struct error *exec_filter_finish(struct exec_filter *filter);
