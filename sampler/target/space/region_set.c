#include "sampler/target/space/region_set.h"

#include "base/clock.h"
#include "sampler/target/space/moved_code.h"
#include "sampler/target/space/preserve.h"

#include <sys/param.h>

enum {
    FORMER_LIMIT = 64,
    LISTING_SHARE = 100, /* full listings get one part in this many of the time */
};
/* Lets a program that is starting, and maps one library after another, be listed for each. */
#define LISTING_CREDIT (2 * NS_PER_SECOND)
/* Snapshots do not come in the exact order of their times. */
#define FORMER_LIFETIME NS_PER_SECOND
/* How long anonymous code is trusted where checking it takes a full listing. */
#define ANONYMOUS_LIFETIME NS_PER_SECOND
/* A file's build-id stays in place when other memory is put over its code. */
#define WITNESS_LIFETIME (100 * NS_PER_MS)
/* Memory that is writable may have been seen before the code was copied into it. */
#define ORIGIN_SEARCH_INTERVAL (100 * NS_PER_MS)

void region_set_preserve(struct region_set *set, struct region *region)
{
    if (region->sampled && !region->preserved && region->module &&
        mapping_has_file(&region->mapping))
        region->preserved =
            preserve_module(set->cache, region->module, region->path, set->mapper.process);
}

static void discard(struct region_set *set, struct region *region)
{
    region_set_preserve(set, region);
    region_destroy(set->cache, region);
}

void region_set_deinit(struct region_set *set)
{
    ARRAY_FOR_EACH(region, &set->present)
        discard(set, *region);
    ARRAY_FOR_EACH(region, &set->former)
        discard(set, *region);
    ARRAY_DEINIT(&set->present);
    ARRAY_DEINIT(&set->former);
}

/* The index of the first region that ends after the address. */
static size_t first_after(const struct region_set *set, uint64_t address)
{
    size_t low = 0, high = set->present.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->present.items[middle]->mapping.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct region *present_at(struct region_set *set, uint64_t address)
{
    if (set->last_found && region_contains(set->last_found, address))
        return set->last_found;
    size_t index = first_after(set, address);
    if (index == set->present.count || !region_contains(set->present.items[index], address))
        return NULL;
    return set->last_found = set->present.items[index];
}

/* With a time of 0 no snapshot will be matched with it. */
static void retire(struct region_set *set, struct region *region, int64_t time)
{
    region->found_gone = time;
    if (region->module && region->sampled)
        set->sampled_file_left = MAX(set->sampled_file_left, time);
    ARRAY_PUSH(&set->former, region);
    set->last_found = NULL;
}

/* Puts one region, or none, in place of those that overlap a range. */
static void replace(struct region_set *set, const struct mapping *range, struct region *region,
                    int64_t time)
{
    size_t first = first_after(set, range->start), last = first;
    while (last < set->present.count && region_overlaps(set->present.items[last], range))
        retire(set, set->present.items[last++], time);
    ARRAY_RESERVE(&set->present, set->present.count + 1);
    struct region **items = set->present.items;
    size_t added = region ? 1 : 0, rest = set->present.count - last;
    memmove(items + first + added, items + last, rest * sizeof(struct region *));
    if (region)
        items[first] = region;
    set->present.count = first + added + rest;
}

void region_set_insert(struct region_set *set, struct region *region)
{
    replace(set, &region->mapping, region, 0);
}

static bool is_witnessed(const struct region_set *set, const struct region *region)
{
    return module_is_loaded_at(region->module, set->mapper.process, region->bias);
}

/* A file can be rewritten in place and loaded again where it was. */
static bool is_unchanged(const struct region_set *set, const struct region *region,
                         const struct mapping *mapping)
{
    return listing_same_mapping(&region->listed, mapping) &&
           (!region->has_witness || region->is_moved || is_witnessed(set, region) ||
            !target_is_current(set->mapper.process));
}

static bool overlaps_posted(const struct region_set *set, const struct mapping *mapping)
{
    for (size_t i = first_after(set, mapping->start);
         i < set->present.count && region_overlaps(set->present.items[i], mapping); i++) {
        if (set->present.items[i]->is_posted)
            return true;
    }
    return false;
}

static void adopt(struct region_set *set, const struct mapping *mapping, int64_t now)
{
    struct region *region = present_at(set, mapping->start);
    /* What an engine posts comes in order with the samples, while a listing is ahead of them. */
    if (overlaps_posted(set, mapping))
        return;
    if (!region || !is_unchanged(set, region, mapping)) {
        region = region_create(set->cache, &set->mapper, mapping, (struct bytes){0});
        region->first_seen = now;
        replace(set, mapping, region, clock_unix());
    }
    for (size_t i = first_after(set, mapping->start);
         i < set->present.count && region_overlaps(set->present.items[i], mapping); i++) {
        struct region *part = set->present.items[i];
        part->first_seen = MIN(part->first_seen, now);
        part->last_seen = MAX(part->last_seen, now);
    }
}

static void retire_unseen(struct region_set *set, int64_t now)
{
    size_t kept = 0;
    ARRAY_FOR_EACH(region, &set->present) {
        if ((*region)->is_posted || (*region)->last_seen >= now)
            set->present.items[kept++] = *region;
        else
            retire(set, *region, clock_unix());
    }
    set->present.count = kept;
}

void region_set_apply(struct region_set *set, const struct listing *listing)
{
    ARRAY_FOR_EACH(mapping, &listing->mappings)
        adopt(set, mapping, listing->time);
    retire_unseen(set, listing->time);
    set->listed = MAX(set->listed, listing->time);
}

static bool query(struct region_set *set, uint64_t start, uint64_t end, struct listing *listing)
{
    if (set->cache->lacks_map_query)
        return false;
    enum listing_outcome outcome = listing_query(set->mapper.process, start, end, listing);
    set->cache->lacks_map_query = outcome == LISTING_UNSUPPORTED;
    return outcome == LISTING_DONE;
}

static bool can_ask(struct region_set *set)
{
    if (set->mapper.process && !set->is_gone)
        set->is_gone = !target_is_current(set->mapper.process);
    return set->mapper.process && !set->is_gone;
}

static int64_t thread_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return ns_from_timespec(time);
}

static void add_debt(int64_t *debt, int64_t now, int64_t cost)
{
    *debt = MAX(*debt, now - LISTING_CREDIT) + cost * LISTING_SHARE;
}

bool region_set_refresh(struct region_set *set)
{
    int64_t now = clock_unix();
    if (set->listing_debt > now || !can_ask(set))
        return false;
    CLEANUP(listing_deinit) struct listing listing = {0};
    int64_t before = thread_cpu_time();
    bool done = query(set, 0, UINT64_MAX, &listing);
    if (!done && set->cache->lacks_map_query)
        done = listing_read(set->mapper.process, &listing) == LISTING_DONE;
    set->listing_cost = thread_cpu_time() - before;
    add_debt(&set->listing_debt, now, set->listing_cost);
    if (!done)
        return false;
    listing.time = now;
    region_set_apply(set, &listing);
    return true;
}

/* Returns whether the set is now right about the address. */
static bool ask_about(struct region_set *set, uint64_t address)
{
    CLEANUP(listing_deinit) struct listing listing = {0};
    int64_t now = clock_unix();
    if (address == UINT64_MAX || !query(set, address, address + 1, &listing))
        return set->cache->lacks_map_query && region_set_refresh(set);
    if (!listing.mappings.count) {
        replace(set, &(struct mapping){.start = address, .end = address + 1}, NULL, clock_unix());
        return true;
    }
    uint64_t last_id = set->cache->last_region_id;
    adopt(set, listing.mappings.items, now);
    /* New code seldom comes alone, and the process may be gone when the rest is needed. */
    if (set->cache->last_region_id != last_id)
        region_set_refresh(set);
    return true;
}

static bool is_cheaply_confirmed(const struct region_set *set, const struct region *region)
{
    if (region->has_witness)
        return is_witnessed(set, region);
    return set->cache->lacks_map_query && mapping_has_file(&region->mapping) &&
           target_still_maps(set->mapper.process, &region->mapping);
}

static void confirm(struct region_set *set, struct region *region, uint64_t address)
{
    int64_t now = clock_unix();
    if (is_cheaply_confirmed(set, region)) {
        region->last_seen = now;
        int64_t lifetime = set->cache->lacks_map_query ? ANONYMOUS_LIFETIME : WITNESS_LIFETIME;
        if (region->has_witness && now - MAX(region->last_asked, region->first_seen) > lifetime) {
            region->last_asked = now;
            ask_about(set, address);
        }
        return;
    }
    bool is_anonymous = !mapping_has_file(&region->mapping);
    if (is_anonymous && set->cache->lacks_map_query && now - region->last_seen < ANONYMOUS_LIFETIME)
        return;
    /* When it is known to have changed but not into what, no name is better than the old one. */
    if (!ask_about(set, address) && can_ask(set) && region->has_witness)
        replace(set, &region->mapping, NULL, 0);
}

static bool list_next_file(struct region_set *set, uint64_t address, struct listing *listing)
{
    enum listing_outcome outcome =
        set->cache->lacks_map_query
            ? LISTING_UNSUPPORTED
            : listing_query_next_file(set->mapper.process, address, listing);
    if (outcome == LISTING_UNSUPPORTED)
        outcome = listing_read_next_file(set->mapper.process, address, listing);
    return outcome == LISTING_DONE && listing->mappings.count;
}

/* Where the headers share a segment with the code, as on aarch64, its copy in a memfd or on
 * hugetlbfs passes for an ELF file with no names. */
static bool may_be_a_copy(const struct region *region)
{
    return !region->module || (region->mapping.deleted && !region->is_moved);
}

/* Replaces a region by its parts, if some of it is another file's code. */
static void search_for_origin(struct region_set *set, struct region *region)
{
    int64_t now = clock_unix();
    if (set->origin_search_debt > now || region->next_origin_search > now)
        return;
    int64_t before = thread_cpu_time();
    CLEANUP(listing_deinit) struct listing next = {0};
    CLEANUP_ARRAY region_list parts = {0};
    enum moved_code_outcome outcome = MOVED_CODE_NONE;
    if (list_next_file(set, region->listed.end, &next) &&
        moved_code_may_precede(region, next.mappings.items))
        outcome = moved_code_split(set->cache, &set->mapper, region, next.mappings.items, &parts);
    bool may_change = outcome != MOVED_CODE_NONE && region->mapping.writable;
    region->next_origin_search = may_change ? now + ORIGIN_SEARCH_INTERVAL : INT64_MAX;
    ARRAY_FOR_EACH(part, &parts) {
        (*part)->next_origin_search = region->next_origin_search;
        region_set_insert(set, *part);
    }
    if (outcome != MOVED_CODE_FOUND)
        add_debt(&set->origin_search_debt, now, thread_cpu_time() - before);
}

/* Nothing but its bytes says what anonymous memory holds, and they can change with no trace in a
 * listing. So they are compared for each page that a sample needs. */
static void confirm_moved(struct region_set *set, struct region *region, uint64_t address,
                          int64_t time)
{
    uint64_t page = address / SMALLEST_PAGE;
    struct compared_page *slot = &set->compared[page % COMPARED_PAGE_SLOTS];
    if (slot->region_id == region->id && slot->page == page && slot->time >= time)
        return;
    int64_t now = clock_unix();
    if (moved_code_is_at(region, set->mapper.process, address)) {
        *slot = (struct compared_page){region->id, page, now};
    } else if (can_ask(set)) {
        const struct mapping *range = &region->mapping;
        region_set_insert(set,
                          region_create_part(set->cache, region, NULL, range->start, range->end));
        ask_about(set, address);
    }
}

static struct region *bring_up_to_date(struct region_set *set, uint64_t address, int64_t time,
                                       bool is_likely)
{
    struct region *region = present_at(set, address);
    if (!set->mapper.process || set->is_gone)
        return region;
    if (region && region->is_moved)
        confirm_moved(set, region, address, time);
    else if (region && !region->is_posted && region->last_seen < time)
        confirm(set, region, address);
    else if (!region && is_likely && set->listed < time && can_ask(set))
        ask_about(set, address);
    region = present_at(set, address);
    if (region && may_be_a_copy(region) && region->next_origin_search != INT64_MAX)
        search_for_origin(set, region);
    return present_at(set, address);
}

/* As before and after it was moved. */
static bool is_same_code(const struct region *former, const struct region *present)
{
    return present && present->module && present->module == former->module &&
           present->bias == former->bias;
}

struct code_lookup region_set_find(struct region_set *set, uint64_t address, int64_t time,
                                   bool is_likely)
{
    struct code_lookup found = {bring_up_to_date(set, address, time, is_likely), NULL};
    if (found.present && found.present->first_seen <= time)
        return found;
    ARRAY_FOR_EACH(region, &set->former) {
        if ((*region)->found_gone >= time && region_contains(*region, address)) {
            found.former = is_same_code(*region, found.present) ? NULL : *region;
            break;
        }
    }
    return found;
}

void region_set_withdraw(struct region_set *set, struct region *region)
{
    if (!region->sent)
        return;
    region->sent = false;
    struct unmap_record unmap = {clock_unix(), set->pid, region->mapping.start,
                                 region->mapping.end};
    module_cache_send(set->cache, &(struct record){RECORD_UNMAP, .unmap = unmap});
}

void region_set_tidy(struct region_set *set, int64_t time)
{
    size_t kept = 0, left = set->former.count;
    ARRAY_FOR_EACH(region, &set->former) {
        if (left-- <= FORMER_LIMIT && (*region)->found_gone >= time - FORMER_LIFETIME) {
            set->former.items[kept++] = *region;
        } else {
            region_set_withdraw(set, *region);
            discard(set, *region);
        }
    }
    set->former.count = kept;
}

void region_set_send(struct region_set *set, const struct region *region,
                     const struct mapping *mapping)
{
    ARRAY_FOR_EACH(other, &set->former) {
        if (region_overlaps(*other, mapping))
            region_set_withdraw(set, *other);
    }
    for (size_t i = first_after(set, mapping->start);
         i < set->present.count && region_overlaps(set->present.items[i], mapping); i++)
        region_set_withdraw(set, set->present.items[i]);
    region_send(set->cache, set->pid, region, mapping);
}
