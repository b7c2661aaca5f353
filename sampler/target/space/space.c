#include "sampler/target/space/space.h"

#include "base/clock.h"
#include "sampler/target/space/perf_map.h"
#include "sampler/target/space/region_set.h"

/* Most addresses that are in no file's data are on the heap, and not worth a listing each. */
#define DATA_LISTING_INTERVAL NS_PER_SECOND
#define CHEAP_LISTING_COST (200 * NS_PER_US)
#define CHURN_MEMORY (10 * NS_PER_SECOND)

struct space {
    struct region_set regions;
    int64_t sample_time;
    bool introduced;
    bool runs_generated_code;
    struct perf_map perf_map;
};

struct space *space_create(struct module_cache *cache, pid_t pid, enum machine machine,
                           struct target *process)
{
    struct space *space = mem_zalloc(1, sizeof *space);
    space->regions =
        (struct region_set){.cache = cache,
                            .pid = pid,
                            .mapper = {machine, process ? target_share(process) : NULL, NULL}};
    perf_map_init(&space->perf_map);
    return space;
}

void space_destroy(struct space *space)
{
    region_set_deinit(&space->regions);
    if (space->regions.mapper.process)
        target_destroy(space->regions.mapper.process);
    if (space->regions.mapper.ancestor)
        target_destroy(space->regions.mapper.ancestor);
    perf_map_deinit(&space->perf_map);
    free(space);
}

bool space_wants_listings(const struct space *space)
{
    return space->sample_time - space->regions.sampled_file_left < CHURN_MEMORY &&
           space->regions.listing_cost <= CHEAP_LISTING_COST;
}

const struct target *space_process(const struct space *space)
{
    return space->regions.mapper.process;
}

void space_inherit_root(struct space *next, const struct space *previous)
{
    const struct mapper *from = &previous->regions.mapper;
    struct mapper *to = &next->regions.mapper;
    bool prefers_own = from->process && (!from->ancestor || target_is_current(from->process));
    struct target *ancestor = prefers_own ? from->process : from->ancestor;
    if (ancestor && !to->ancestor)
        to->ancestor = target_share(ancestor);
}

void space_inherit(struct space *child, struct space *parent)
{
    space_inherit_root(child, parent);
    if (!parent->regions.listed)
        region_set_refresh(&parent->regions);
    ARRAY_FOR_EACH(region, &parent->regions.present)
        region_set_insert(&child->regions, region_copy(child->regions.cache, *region));
}

void space_add_mapping(struct space *space, const struct mapping_record *record)
{
    struct region_set *set = &space->regions;
    if (!record->mapping.executable || record->mapping.start >= record->mapping.end)
        return;
    struct region *region =
        region_create(set->cache, &set->mapper, &record->mapping, record->build_id);
    region->is_posted = true;
    region_set_insert(set, region);
    region_set_tidy(set, space->sample_time);
}

void space_add_listing(struct space *space, const struct listing *listing)
{
    if (space->regions.mapper.process)
        region_set_apply(&space->regions, listing);
}

static void send_code(struct space *space, struct region *region)
{
    if (!region->sent)
        region_set_send(&space->regions, region, &region->mapping);
    region->sent = true;
}

/* Classic readers expect the M: lines before the first sample. */
void space_introduce(struct space *space)
{
    if (space->introduced)
        return;
    space->introduced = true;
    if (!space->regions.listed)
        region_set_refresh(&space->regions);
    ARRAY_FOR_EACH(region, &space->regions.present) {
        if ((*region)->module || mapping_has_file(&(*region)->mapping))
            send_code(space, *region);
    }
}

void space_begin_sample(struct space *space, int64_t time)
{
    space->sample_time = time;
    region_set_tidy(&space->regions, time);
    space_introduce(space);
}

struct code_lookup space_find_code(struct space *space, uint64_t address, bool is_likely)
{
    return region_set_find(&space->regions, address, space->sample_time, is_likely);
}

void space_visit_new_modules(struct space *space, uint64_t *last_id,
                             bool (*visit)(void *context, const struct region *region),
                             void *context)
{
    const struct region_set *set = &space->regions;
    uint64_t seen = *last_id;
    *last_id = set->cache->last_region_id;
    for (size_t i = 0; seen != *last_id && i < set->present.count; i++) {
        const struct region *region = set->present.items[i];
        if (region->id > seen && region->module && visit(context, region))
            return;
    }
}

static void send_code_names(struct space *space)
{
    struct region_set *set = &space->regions;
    if (set->mapper.process)
        perf_map_find(&space->perf_map, set->mapper.process, set->cache);
    perf_map_send(&space->perf_map, set->pid, set->cache);
}

void space_use_region(struct space *space, struct region *region)
{
    send_code(space, region);
    if (region->sampled)
        return;
    region->sampled = true;
    region_set_preserve(&space->regions, region);
    if (!region->module && !space->runs_generated_code) {
        space->runs_generated_code = true;
        send_code_names(space);
    }
}

void space_disown_address(struct space *space, uint64_t address)
{
    ARRAY_FOR_EACH(region, &space->regions.former) {
        if (region_contains(*region, address))
            region_set_withdraw(&space->regions, *region);
    }
}

static bool announce_known(struct space *space, uint64_t address, int64_t now)
{
    struct region_set *set = &space->regions;
    struct region *code = region_set_find(set, address, now, false).present;
    if (code) {
        space_use_region(space, code);
        return true;
    }
    ARRAY_FOR_EACH(item, &set->present) {
        struct region *region = *item;
        struct mapping data;
        unsigned segment;
        /* V8 maps a part of its own code a second time, with no data beside it. */
        bool is_partial = set->mapper.process && !set->is_gone && region->module &&
                          region->module->build_id_address && !region->has_witness;
        if (is_partial || !region_data_mapping(region, address, &data, &segment))
            continue;
        if (region_set_find(set, region->mapping.start, now, false).present != region)
            return false;
        space_use_region(space, region);
        if (!(region->segments_sent >> segment & 1))
            region_set_send(set, region, &data);
        region->segments_sent |= UINT64_C(1) << segment;
        return true;
    }
    return false;
}

void space_announce_address(struct space *space, uint64_t address)
{
    struct region_set *set = &space->regions;
    int64_t now = clock_unix();
    space_introduce(space);
    uint64_t last_id = set->cache->last_region_id;
    if (announce_known(space, address, now))
        return;
    region_set_find(set, address, now, !set->cache->lacks_map_query);
    if (now - set->listed > DATA_LISTING_INTERVAL || set->cache->lacks_map_query)
        region_set_refresh(set);
    if (set->cache->last_region_id != last_id)
        announce_known(space, address, now);
}

void space_poll(struct space *space)
{
    region_set_tidy(&space->regions, space->sample_time);
    ARRAY_FOR_EACH(region, &space->regions.present)
        region_set_preserve(&space->regions, *region);
    if (space->runs_generated_code)
        send_code_names(space);
}

static void forget_sent(struct region *region)
{
    region->sent = false;
    region->segments_sent = 0;
}

void space_forget_sent(struct space *space)
{
    ARRAY_FOR_EACH(region, &space->regions.present)
        forget_sent(*region);
    ARRAY_FOR_EACH(region, &space->regions.former)
        forget_sent(*region);
    space->introduced = false;
    perf_map_rewind(&space->perf_map);
}
