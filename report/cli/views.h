/* The table of views. */
#pragma once

#include "report/view/view.h"

/* NULL when there is none. */
const struct view *view_by_name(const char *name);
/* The view with the longest suffix that ends the path. */
const struct view *view_by_suffix(const char *path);
/* "summary, folded": the views that have all these flags. The caller frees it. */
char *view_names(unsigned flags);
void view_print_list(FILE *out);
