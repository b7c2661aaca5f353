#include "report/analysis/call_tree.h"

void call_path_of(const struct profile *profile, const struct profile_activity *activity,
                  function_path *path)
{
    path->count = 0;
    if (profile->machine_wide)
        ARRAY_PUSH(path, profile_process_of(profile, activity->thread)->function);
    for (uint32_t depth = profile->stacks.items[activity->stack].frame_count; depth-- > 0;)
        ARRAY_PUSH(path, profile_stack_frame(profile, activity->stack, depth)->function);
}

struct tree_builder {
    struct call_tree *tree;
    bool by_thread;
    struct interner names;
    struct interner edges; /* edge N leads to node N + 1 */
};

static uint32_t find_child(struct tree_builder *builder, uint32_t parent, uint32_t name_id,
                           const char *name)
{
    struct call_tree *tree = builder->tree;
    const uint32_t key[] = {parent, name_id};
    bool added;
    uint32_t child = intern(&builder->edges, key, sizeof key, &added) + 1;
    if (added) {
        ARRAY_PUSH(&tree->nodes, (struct call_node){
                                     .name = name,
                                     .function = PROFILE_NONE,
                                     .parent = parent,
                                     .first_child = PROFILE_NONE,
                                     .depth = tree->nodes.items[parent].depth + 1,
                                     .inlined = true,
                                 });
    }
    return child;
}

static uint32_t thread_node(struct tree_builder *builder, const struct profile *profile,
                            const struct profile_thread *thread)
{
    const char *host = profile_host_label(profile, &profile->processes.items[thread->process]);
    CLEANUP_FREE char *numbered =
        thread->name[0]
            ? NULL
            : mem_format("thread %d%s%s", thread->tid, host ? " on " : "", host ? host : "");
    const char *name =
        intern_string(&builder->tree->thread_names, numbered ? numbered : thread->name);
    uint32_t node = find_child(builder, 0, intern(&builder->names, name, strlen(name), NULL), name);
    builder->tree->nodes.items[node].inlined = false;
    return node;
}

static uint32_t add_path(struct tree_builder *builder, const struct profile *profile,
                         const struct profile_activity *activity, const function_path *path,
                         const uint32_t *name_ids, bool is_base)
{
    uint32_t frame_count = profile->stacks.items[activity->stack].frame_count;
    uint32_t index = builder->by_thread
                         ? thread_node(builder, profile, &profile->threads.items[activity->thread])
                         : 0;
    for (size_t i = 0; i < path->count; i++) {
        uint32_t function = path->items[i], depth = (uint32_t)(path->count - 1 - i);
        index =
            find_child(builder, index, name_ids[function], profile->functions.items[function].name);
        struct call_node *node = &builder->tree->nodes.items[index];
        node->inlined &=
            depth < frame_count && profile_stack_frame(profile, activity->stack, depth)->inlined;
        if (!is_base && node->function == PROFILE_NONE)
            node->function = function;
    }
    return index;
}

static void add_profile(struct tree_builder *builder, const struct profile *profile, bool is_base)
{
    CLEANUP_ARRAY ARRAY(uint32_t) name_ids = {0};
    ARRAY_RESERVE(&name_ids, profile->functions.count);
    ARRAY_FOR_EACH(function, &profile->functions)
        ARRAY_PUSH(&name_ids,
                   intern(&builder->names, function->name, strlen(function->name), NULL));
    /* Many threads share a stack. 0 for a stack not yet seen. */
    CLEANUP_FREE uint32_t *leaves = mem_zalloc(profile->stacks.count + 1, sizeof *leaves);
    CLEANUP_ARRAY function_path path = {0};
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        uint32_t *leaf = &leaves[bucket->activity.stack];
        if (!*leaf || profile->machine_wide || builder->by_thread) {
            call_path_of(profile, &bucket->activity, &path);
            *leaf = add_path(builder, profile, &bucket->activity, &path, name_ids.items, is_base);
        }
        struct call_node *node = &builder->tree->nodes.items[*leaf];
        *(is_base ? &node->base_self : &node->self) += bucket->count;
        if (!is_base && activity_is_running(&bucket->activity))
            node->running += bucket->count;
        else if (!is_base && !node->syscall)
            node->syscall = bucket->activity.syscall;
    }
}

static void add_up(struct call_tree *tree)
{
    for (size_t i = tree->nodes.count; i-- > 0;) {
        struct call_node *node = &tree->nodes.items[i];
        node->total += node->self;
        node->base_total += node->base_self;
        if (i == 0)
            break;
        struct call_node *parent = &tree->nodes.items[node->parent];
        parent->total += node->total;
        parent->base_total += node->base_total;
        parent->running += node->running;
    }
}

static int compare_lightest_first(const void *left_index, const void *right_index, void *nodes)
{
    const struct call_node *left = (struct call_node *)nodes + *(const uint32_t *)left_index;
    const struct call_node *right = (struct call_node *)nodes + *(const uint32_t *)right_index;
    if (left->total != right->total)
        return COMPARE(left->total, right->total);
    return left->name == right->name ? 0 : strcmp(right->name, left->name);
}

static void link_children(struct call_tree *tree)
{
    struct call_node *nodes = tree->nodes.items;
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        nodes[i].next_sibling = nodes[nodes[i].parent].first_child;
        nodes[nodes[i].parent].first_child = i;
    }
    CLEANUP_ARRAY ARRAY(uint32_t) children = {0};
    ARRAY_FOR_EACH(node, &tree->nodes) {
        children.count = 0;
        for (uint32_t child = node->first_child; child != PROFILE_NONE;
             child = nodes[child].next_sibling)
            ARRAY_PUSH(&children, child);
        if (children.count < 2)
            continue;
        qsort_r(children.items, children.count, sizeof *children.items, compare_lightest_first,
                nodes);
        node->first_child = PROFILE_NONE;
        ARRAY_FOR_EACH(child, &children) {
            nodes[*child].next_sibling = node->first_child;
            node->first_child = *child;
        }
    }
}

static void build(struct call_tree *tree, const struct profile *profile, const struct profile *base,
                  bool by_thread)
{
    *tree = (struct call_tree){0};
    ARRAY_PUSH(&tree->nodes, (struct call_node){.name = "all",
                                                .function = PROFILE_NONE,
                                                .parent = PROFILE_NONE,
                                                .first_child = PROFILE_NONE,
                                                .next_sibling = PROFILE_NONE});
    struct tree_builder builder = {.tree = tree, .by_thread = by_thread};
    add_profile(&builder, profile, false);
    if (base)
        add_profile(&builder, base, true);
    interner_deinit(&builder.names);
    interner_deinit(&builder.edges);
    add_up(tree);
    link_children(tree);
}

void call_tree_init(struct call_tree *tree, const struct profile *profile,
                    const struct profile *base)
{
    build(tree, profile, base, false);
}

void call_tree_init_by_thread(struct call_tree *tree, const struct profile *profile,
                              const struct profile *base)
{
    build(tree, profile, base, true);
}

void call_tree_deinit(struct call_tree *tree)
{
    interner_deinit(&tree->thread_names);
    ARRAY_DEINIT(&tree->nodes);
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool skip_children)
{
    const struct call_node *nodes = tree->nodes.items;
    if (!skip_children && nodes[node].first_child != PROFILE_NONE)
        return nodes[node].first_child;
    while (node != PROFILE_NONE && nodes[node].next_sibling == PROFILE_NONE)
        node = nodes[node].parent;
    return node == PROFILE_NONE ? PROFILE_NONE : nodes[node].next_sibling;
}
