/* The static libraries of elfutils 0.192, as in Debian 13, call these and lack them. Their tree
 * starts with the root that <search.h> wants. The rest is a lock, which psample does not need: it
 * never shares a handle among threads. */
#include <search.h>
#include <stdlib.h>

void *eu_tsearch(const void *key, void **root, comparison_fn_t compare);
void *eu_tfind(const void *key, void **root, comparison_fn_t compare);
void *eu_tdelete(const void *key, void **root, comparison_fn_t compare);
void eu_tdestroy(void **root, void (*free_node)(void *));
void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, void (*free_node)(void *))
    __attribute__((alias("eu_tdestroy")));

void *eu_tsearch(const void *key, void **root, comparison_fn_t compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison_fn_t compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison_fn_t compare)
{
    return tdelete(key, root, compare);
}

void eu_tdestroy(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

void eu_search_tree_init(void **root)
{
    *root = NULL;
}
