/* Buckets as paths of functions, and those merged into a tree. */
#pragma once

#include "report/model/profile.h"

/* Function indexes, outermost first. Release with ARRAY_DEINIT. */
typedef ARRAY(uint32_t) function_path;

/* Replaces the path by that of the activity's stack, under its process if machine-wide. */
void call_path_of(const struct profile *profile, const struct profile_activity *activity,
                  function_path *path);

/* Nodes merge by name, so that two builds of a program can be compared. */
struct call_node {
    const char *name;
    uint32_t function; /* in the profile; PROFILE_NONE at the root, and when only in the base */
    uint32_t parent, first_child, next_sibling; /* PROFILE_NONE for none; heaviest child first */
    uint32_t depth;
    bool inlined;                   /* in every sample */
    uint64_t total, self, running;  /* samples; running is a part of total */
    uint64_t base_total, base_self; /* not normalised: the roots hold the two sums */
    const char *syscall;            /* that of one of its own blocked samples, or NULL */
};

/* Node 0 is the root, "all". A parent comes before its children. */
struct call_tree {
    ARRAY(struct call_node) nodes;
    struct interner thread_names;
};

/* base may be NULL. The tree borrows names from both profiles. */
void call_tree_init(struct call_tree *tree, const struct profile *profile,
                    const struct profile *base);
/* The same with a node for each name of a thread under the root. Those have no function. */
void call_tree_init_by_thread(struct call_tree *tree, const struct profile *profile,
                              const struct profile *base);
void call_tree_deinit(struct call_tree *tree);
/* The node after this one in depth-first order, or PROFILE_NONE. Needs no recursion. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool skip_children);
