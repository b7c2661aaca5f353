#include "report/model/binaries.h"
#include "resolve/tail_calls.h"

/* What is known of a location as one end of a call. */
struct tail_end {
    uint64_t function_start, target;
    bool is_resolved, is_decoded, is_fixed_call;
};

struct tail_run {
    uint32_t first, count;
};

/* An interned key, so it has no padding. The modules are interned strings. */
struct carried_place {
    const char *caller, *callee;
    uint64_t caller_address, callee_address, position;
};

struct carried_tail_call {
    const char *module;
    uint64_t offset;
};

struct process_modules {
    struct binaries *binaries;
    const struct range_map *mappings;
};

void tail_frames_deinit(struct tail_frames *tails)
{
    ARRAY_DEINIT(&tails->ends);
    ARRAY_DEINIT(&tails->pairs);
    ARRAY_DEINIT(&tails->locations);
    ARRAY_DEINIT(&tails->carried);
    interner_deinit(&tails->pair_keys);
    interner_deinit(&tails->carried_keys);
}

void tail_frames_add_symbol(struct binaries *binaries, const struct symbol_record *symbol)
{
    struct tail_frames *tails = &binaries->tails;
    struct interner *strings = &binaries->catalog->profile->strings;
    const struct carried_place place = {
        intern_string(strings, symbol->tail_caller), intern_string(strings, symbol->tail_callee),
        symbol->tail_caller_address, symbol->tail_callee_address, symbol->tail_position};
    bool added;
    intern(&tails->carried_keys, &place, sizeof place, &added);
    if (added)
        ARRAY_PUSH(&tails->carried, (struct carried_tail_call){
                                        intern_string(strings, symbol->module), symbol->offset});
}

static struct tail_end *end_at(struct tail_frames *tails, uint32_t location)
{
    ARRAY_EXTEND_TO(&tails->ends, (size_t)location + 1);
    return &tails->ends.items[location];
}

void tail_frames_note_function(struct tail_frames *tails, uint32_t location, uint64_t start)
{
    *end_at(tails, location) = (struct tail_end){start, .is_resolved = true};
}

static struct code_place place_of(const struct profile *profile, uint32_t index)
{
    const struct profile_location *location = &profile->locations.items[index];
    return (struct code_place){profile->modules.items[location->module].resolved,
                               location->address};
}

/* Nearly every call is through a pointer, or goes straight to its callee. */
static bool may_have_tail_calls(struct binaries *binaries, uint32_t callee, uint32_t caller)
{
    const struct profile *profile = binaries->catalog->profile;
    const struct tail_end inner = *end_at(&binaries->tails, callee);
    struct tail_end *outer = end_at(&binaries->tails, caller);
    if (!inner.is_resolved || !outer->is_resolved)
        return false;
    struct code_place call = place_of(profile, caller);
    if (!outer->is_decoded)
        outer->is_fixed_call = module_fixed_call(call.module, call.address, &outer->target);
    outer->is_decoded = true;
    return outer->is_fixed_call && (outer->target != inner.function_start ||
                                    call.module != place_of(profile, callee).module);
}

static struct resolved_module *find_exporter(void *context, const char *name)
{
    const struct process_modules *process = context;
    struct resolved_module *found = NULL;
    uint32_t placement;
    for (uint64_t start = 0;
         (placement = range_map_find_below(process->mappings, start - 1, &start)) != RANGE_NONE &&
         start;) {
        struct resolved_module *module = binaries_code_module(process->binaries, placement);
        if (!module || module == found || !module_exports(module, name))
            continue;
        if (found)
            return NULL;
        found = module;
    }
    return found;
}

static void add_site(struct binaries *binaries, const struct profile_site *site)
{
    ARRAY_PUSH(&binaries->catalog->profile->sites, *site);
    ARRAY_PUSH(&binaries->tails.locations, site->location);
}

static void add_resolved(struct binaries *binaries, const struct range_map *mappings,
                         struct profile_site site)
{
    const struct profile *profile = binaries->catalog->profile;
    const struct tail_call_query query = {place_of(profile, site.tail_caller),
                                          place_of(profile, site.tail_callee), find_exporter,
                                          &(struct process_modules){binaries, mappings}};
    struct code_place chain[TAIL_CHAIN_LIMIT];
    for (size_t count = find_tail_calls(&query, chain);
         count && binaries_locate_tail_call(binaries, chain[count - 1].module,
                                            chain[count - 1].address, &site);
         count--, site.tail_position++)
        add_site(binaries, &site);
}

static void add_carried(struct binaries *binaries, struct profile_site site)
{
    const struct tail_frames *tails = &binaries->tails;
    const struct profile *profile = binaries->catalog->profile;
    const struct profile_location *caller = &profile->locations.items[site.tail_caller];
    const struct profile_location *callee = &profile->locations.items[site.tail_callee];
    struct carried_place place = {profile_module_key(&profile->modules.items[caller->module]),
                                  profile_module_key(&profile->modules.items[callee->module]),
                                  caller->address, callee->address, 0};
    for (; place.position < TAIL_CHAIN_LIMIT; place.position++, site.tail_position++) {
        uint32_t id = intern_find(&tails->carried_keys, &place, sizeof place);
        if (id == INTERN_NONE)
            return;
        site.offset = tails->carried.items[id].offset;
        if (binaries_locate_carried_tail_call(binaries, tails->carried.items[id].module, &site))
            add_site(binaries, &site);
    }
}

void tail_frames_append(struct binaries *binaries, const struct range_map *mappings,
                        uint32_t callee, uint32_t caller, stack_entries *entries)
{
    struct tail_frames *tails = &binaries->tails;
    bool is_candidate = may_have_tail_calls(binaries, callee, caller);
    if (!is_candidate && !tails->carried.count)
        return;
    const uint32_t key[] = {callee, caller};
    bool added;
    uint32_t id = intern(&tails->pair_keys, key, sizeof key, &added);
    if (added) {
        const struct profile_site site = {.tail_caller = caller, .tail_callee = callee};
        uint32_t first = (uint32_t)tails->locations.count;
        if (is_candidate)
            add_resolved(binaries, mappings, site);
        else
            add_carried(binaries, site);
        ARRAY_PUSH(&tails->pairs,
                   (struct tail_run){first, (uint32_t)tails->locations.count - first});
    }
    const struct tail_run *run = &tails->pairs.items[id];
    for (uint32_t i = 0; i < run->count; i++)
        ARRAY_PUSH(entries, (struct stack_entry){tails->locations.items[run->first + i], 0});
}
