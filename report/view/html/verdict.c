/* The verdict and the wait graph. Threads that queue alike are one node. */
#include "report/text/hang.h"
#include "report/view/html/page.h"
#include "report/view/view.h"

enum { NODE_LIMIT = 60 };

struct node {
    const struct hang_thread *first;
    ARRAY(uint32_t) threads; /* in the profile */
};

struct wait_diagram {
    const struct profile *profile;
    struct hang hang;
    ARRAY(struct node) nodes;
    uint32_t *node_of; /* by hang thread; plus 1 */
    struct interner keys;
    size_t omitted;
};

/* A thread that nobody waits for shares a node with those that have its stack, object and holders.
 */
static void add_node(struct wait_diagram *graph, uint32_t index, bool is_awaited)
{
    const struct hang_thread *thread = &graph->hang.threads.items[index];
    CLEANUP(buffer_deinit) struct buffer key = {0};
    if (is_awaited) {
        buffer_printf(&key, "%u", index);
    } else {
        buffer_printf(&key, "%u %s",
                      graph->profile->threads.items[thread->thread].last.activity.stack,
                      thread->object ?: "");
        ARRAY_FOR_EACH(holder, &thread->holders)
            buffer_printf(&key, " %u", *holder);
    }
    uint32_t node = intern(&graph->keys, key.data, key.length, NULL);
    if (node >= NODE_LIMIT) {
        graph->omitted++;
        return;
    }
    if (node == graph->nodes.count)
        ARRAY_PUSH(&graph->nodes, (struct node){.first = thread});
    ARRAY_PUSH(&graph->nodes.items[node].threads, thread->thread);
    graph->node_of[index] = node + 1;
}

static void add_nodes(struct wait_diagram *graph)
{
    const struct hang *hang = &graph->hang;
    CLEANUP_FREE bool *awaited = mem_zalloc(hang->threads.count, sizeof *awaited);
    ARRAY_FOR_EACH(thread, &hang->threads)
        ARRAY_FOR_EACH(holder, &thread->holders)
            awaited[*holder] = true;
    /* The gravest first, so that the limit cuts what matters least. */
    for (enum verdict verdict = 0; verdict <= VERDICT_IDLE; verdict++) {
        for (uint32_t i = 0; i < hang->threads.count; i++) {
            const struct hang_thread *thread = &hang->threads.items[i];
            enum verdict rank = thread->behind && thread->verdict > VERDICT_STOPPED
                                    ? VERDICT_STOPPED
                                    : thread->verdict;
            if (rank == verdict &&
                (awaited[i] || thread->holders.count || thread->wait.gone_holder))
                add_node(graph, i, awaited[i]);
        }
    }
}

static void write_node(struct json *json, const struct wait_diagram *graph, const struct node *node,
                       const uint32_t *thread_index)
{
    const struct profile *profile = graph->profile;
    const struct profile_thread *thread = &profile->threads.items[node->first->thread];
    CLEANUP_FREE char *label =
        node->threads.count > 1
            ? mem_format("%s and %zu more", thread->name, node->threads.count - 1)
            : mem_format("%s %d", thread->name, thread->tid);
    CLEANUP(buffer_deinit) struct buffer detail = {0};
    uint32_t stack = thread->last.activity.stack;
    const struct profile_frame *frame =
        stack == PROFILE_NONE ? NULL : hang_own_frame(profile, stack);
    if (frame)
        frame_label(profile, frame, &detail);
    else
        hang_describe_wait(&graph->hang, profile, node->first, &detail);
    json_begin_object(json, NULL);
    page_write_text(json, "label", label);
    page_write_text(json, "detail", buffer_string(&detail));
    json_string(json, "kind",
                node->first->verdict == VERDICT_DEADLOCK || node->first->behind ? "culprit"
                                                                                : "waiter");
    json_begin_array(json, "threads");
    ARRAY_FOR_EACH(member, &node->threads)
        if (thread_index[*member] != PROFILE_NONE)
            json_unsigned(json, NULL, thread_index[*member]);
    json_end_array(json);
    json_end_object(json);
}

static void write_gone_holder(struct json *json, pid_t tid)
{
    CLEANUP_FREE char *label = mem_format("thread %d", tid);
    json_begin_object(json, NULL);
    json_string(json, "label", label);
    json_string(json, "detail", "ended with the lock held");
    json_string(json, "kind", "culprit");
    json_begin_array(json, "threads");
    json_end_array(json);
    json_end_object(json);
}

static void write_edge(struct json *json, const struct wait_diagram *graph, size_t from, size_t to)
{
    const struct hang_thread *waiter = graph->nodes.items[from].first;
    const char *kind = wait_kind_name(waiter->wait.kind), *object = waiter->object ?: "";
    CLEANUP_FREE char *label = strncmp(object, kind, strlen(kind)) == 0
                                   ? mem_strdup(object)
                                   : mem_format("%s %s", kind, object);
    json_begin_object(json, NULL);
    json_unsigned(json, "from", from);
    json_unsigned(json, "to", to);
    page_write_text(json, "label", label);
    json_bool(json, "cycle",
              waiter->verdict == VERDICT_DEADLOCK && to < graph->nodes.count &&
                  graph->nodes.items[to].first->verdict == VERDICT_DEADLOCK);
    json_end_object(json);
}

static void write_graph(struct json *json, const struct wait_diagram *graph,
                        const uint32_t *thread_index)
{
    CLEANUP(interner_deinit) struct interner gone = {0};
    json_begin_array(json, "edges");
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct hang_thread *waiter = graph->nodes.items[i].first;
        ARRAY_FOR_EACH(holder, &waiter->holders)
            if (graph->node_of[*holder])
                write_edge(json, graph, i, graph->node_of[*holder] - 1);
        if (waiter->wait.gone_holder)
            write_edge(json, graph, i,
                       graph->nodes.count +
                           intern(&gone, &waiter->wait.gone_holder, sizeof(pid_t), NULL));
    }
    json_end_array(json);
    json_begin_array(json, "nodes");
    ARRAY_FOR_EACH(node, &graph->nodes)
        write_node(json, graph, node, thread_index);
    ARRAY_FOR_EACH(entry, &gone.entries)
        write_gone_holder(json, *(const pid_t *)entry->bytes);
    json_end_array(json);
    json_unsigned(json, "omitted", graph->omitted);
}

void page_write_verdict(struct json *json, const struct profile *profile,
                        const uint32_t *thread_index)
{
    /* Only sampling in rounds sees the threads that wait. */
    if (!profile->count || !profile_is_wall_clock(profile)) {
        json_null(json, "verdict");
        return;
    }
    struct wait_diagram graph = {.profile = profile};
    hang_init(&graph.hang, profile);
    CLEANUP_FREE uint32_t *node_of = mem_zalloc(graph.hang.threads.count, sizeof *node_of);
    graph.node_of = node_of;
    add_nodes(&graph);
    json_begin_object(json, "verdict");
    json_string(json, "name", verdict_name(graph.hang.verdict));
    CLEANUP_FREE char *headline = hang_headline(&graph.hang, profile);
    page_write_text(json, "text", headline);
    json_bool(json, "alarming", verdict_is_hang(graph.hang.verdict));
    write_graph(json, &graph, thread_index);
    json_end_object(json);

    ARRAY_FOR_EACH(node, &graph.nodes)
        ARRAY_DEINIT(&node->threads);
    ARRAY_DEINIT(&graph.nodes);
    interner_deinit(&graph.keys);
    hang_deinit(&graph.hang);
}
