#include "report/view/html/diagram.h"

#include "report/view/html/page.h"

enum { NODE_LIMIT = 60 };

struct diagram_node {
    struct diagram_party *first;
    size_t count;
    ARRAY(uint32_t) threads;
};

struct diagram {
    diagram_parties *parties;
    ARRAY(struct diagram_node) nodes;
    uint32_t *node_of; /* by party; plus 1 */
    struct interner keys;
    size_t omitted;
};

void diagram_parties_deinit(diagram_parties *parties)
{
    ARRAY_FOR_EACH(party, parties) {
        buffer_deinit(&party->name);
        buffer_deinit(&party->group_name);
        buffer_deinit(&party->object);
        buffer_deinit(&party->wait);
        ARRAY_DEINIT(&party->holders);
    }
    ARRAY_DEINIT(parties);
}

/* A party that nobody waits for shares a node with those that have its stack, object and holders.
 */
static void add_node(struct diagram *diagram, uint32_t index, bool is_awaited)
{
    struct diagram_party *party = &diagram->parties->items[index];
    CLEANUP(buffer_deinit) struct buffer key = {0};
    if (is_awaited) {
        buffer_printf(&key, "%u", index);
    } else {
        buffer_printf(&key, "%u %s", party->stack, buffer_string(&party->object));
        ARRAY_FOR_EACH(holder, &party->holders)
            buffer_printf(&key, " %u", *holder);
    }
    uint32_t id = intern(&diagram->keys, key.data, key.length, NULL);
    if (id >= NODE_LIMIT) {
        diagram->omitted++;
        return;
    }
    if (id == diagram->nodes.count)
        ARRAY_PUSH(&diagram->nodes, (struct diagram_node){.first = party});
    diagram->nodes.items[id].count++;
    if (party->thread != PROFILE_NONE)
        ARRAY_PUSH(&diagram->nodes.items[id].threads, party->thread);
    diagram->node_of[index] = id + 1;
}

static void add_nodes(struct diagram *diagram)
{
    const diagram_parties *parties = diagram->parties;
    CLEANUP_FREE bool *awaited = mem_zalloc(parties->count + 1, sizeof *awaited);
    ARRAY_FOR_EACH(party, parties)
        ARRAY_FOR_EACH(holder, &party->holders)
            awaited[*holder] = true;
    /* The gravest first, so that the limit cuts what matters least. */
    for (enum verdict verdict = 0; verdict <= VERDICT_IDLE; verdict++) {
        for (uint32_t i = 0; i < parties->count; i++) {
            const struct diagram_party *party = &parties->items[i];
            enum verdict rank = party->is_cause && party->verdict > VERDICT_STOPPED
                                    ? VERDICT_STOPPED
                                    : party->verdict;
            if (rank == verdict && (awaited[i] || party->holders.count || party->stands_alone))
                add_node(diagram, i, awaited[i]);
        }
    }
}

static void write_node(struct json *json, const struct profile *profile,
                       const struct diagram_node *node)
{
    struct diagram_party *party = node->first;
    CLEANUP_FREE char *label =
        node->count > 1
            ? mem_format("%s and %zu more", buffer_string(&party->group_name), node->count - 1)
            : mem_strdup(buffer_string(&party->name));
    CLEANUP_FREE char *wait =
        mem_format("%s %s", buffer_string(&party->name), buffer_string(&party->wait));
    CLEANUP(buffer_deinit) struct buffer place = {0};
    if (party->own_frame)
        frame_label(profile, party->own_frame, &place);
    json_begin_object(json, NULL);
    page_write_text(json, "label", label);
    page_write_text(json, "detail", buffer_string(party->own_frame ? &place : &party->wait));
    page_write_text(json, "wait", wait);
    page_write_frames(json, "frames", profile, party->stack, party->depth);
    json_string(json, "kind",
                party->verdict == VERDICT_DEADLOCK || party->is_cause ? "culprit" : "waiter");
    json_begin_array(json, "threads");
    ARRAY_FOR_EACH(thread, &node->threads)
        json_unsigned(json, NULL, *thread);
    json_end_array(json);
    json_end_object(json);
}

static void write_edge(struct json *json, const struct diagram *diagram, size_t from, size_t to)
{
    struct diagram_party *waiter = diagram->nodes.items[from].first;
    json_begin_object(json, NULL);
    json_unsigned(json, "from", from);
    json_unsigned(json, "to", to);
    page_write_text(json, "label", buffer_string(&waiter->object));
    json_bool(json, "inferred", waiter->holders_inferred);
    json_bool(json, "cycle",
              waiter->verdict == VERDICT_DEADLOCK &&
                  diagram->nodes.items[to].first->verdict == VERDICT_DEADLOCK);
    json_end_object(json);
}

void diagram_write(struct json *json, const struct profile *profile, diagram_parties *parties)
{
    CLEANUP_FREE uint32_t *node_of = mem_zalloc(parties->count + 1, sizeof *node_of);
    struct diagram diagram = {.parties = parties, .node_of = node_of};
    add_nodes(&diagram);
    json_begin_array(json, "edges");
    for (size_t i = 0; i < diagram.nodes.count; i++) {
        ARRAY_FOR_EACH(holder, &diagram.nodes.items[i].first->holders)
            if (node_of[*holder])
                write_edge(json, &diagram, i, node_of[*holder] - 1);
    }
    json_end_array(json);
    json_begin_array(json, "nodes");
    ARRAY_FOR_EACH(node, &diagram.nodes) {
        write_node(json, profile, node);
        ARRAY_DEINIT(&node->threads);
    }
    json_end_array(json);
    json_unsigned(json, "omitted", diagram.omitted);
    ARRAY_DEINIT(&diagram.nodes);
    interner_deinit(&diagram.keys);
}
