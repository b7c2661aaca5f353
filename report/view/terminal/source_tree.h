/* The folder that annotated sources are written to. */
#pragma once

#include "base/error.h"
#include "base/intern.h"

struct source_tree {
    const char *path;
    int root;
    struct interner used; /* the paths written so far; those of folders end in a slash */
};

/* Creates the folder. Call source_tree_deinit whatever the result. */
MUST_CHECK struct error *source_tree_init(struct source_tree *tree, const char *path);
void source_tree_deinit(struct source_tree *tree);

/* Creates profile-MODULE/SOURCE in the folder, whatever the two names hold. It follows no link, and
 * replaces what an earlier run left. *relative lives as long as the tree. */
MUST_CHECK struct error *source_tree_create_file(struct source_tree *tree, const char *module,
                                                 const char *source, FILE **file,
                                                 const char **relative);
