/* Finds a file's probe sites by disassembly. */
#pragma once

#include "sampler/engine/trace/function/catalog.h"

/* NULL if the function can be traced, else the rest of a sentence that begins with its name. */
const char *plan_find_obstacle(struct code_file *file, const struct symbol *symbol);
/* The entries and exits of its chosen functions, and the places where the stack is unwound or a
 * library is loaded. */
void plan_file(struct catalog *catalog, struct code_file *file);
/* The exits of its functions that other files jump to. Returns whether there were any to look for.
 */
bool plan_imports(struct catalog *catalog, struct code_file *file);
