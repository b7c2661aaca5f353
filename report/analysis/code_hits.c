#include "report/analysis/code_hits.h"

#include "resolve/resolver.h"

struct location_hits {
    bool seen;
    uint32_t code;       /* PROFILE_NONE when it is not wanted */
    uint32_t last_stack; /* plus 1 */
    uint64_t hits;
};

struct gatherer {
    const struct profile *profile;
    const regex_t *focus;
    const bool *chosen;
    struct code_list *list;
    struct location_hits *sites; /* by location */
    struct interner keys;
    ARRAY(uint32_t) last_stacks; /* by code; plus 1 */
};

static bool is_wanted(const struct gatherer *gatherer, const struct profile_location *location)
{
    const struct profile *profile = gatherer->profile;
    enum module_kind kind = profile->modules.items[location->module].kind;
    if (!gatherer->chosen[location->module] || kind == MODULE_MARKER || kind == MODULE_UNKNOWN)
        return false;
    for (uint32_t i = 0; gatherer->focus && i < location->frame_count; i++) {
        const struct profile_frame *frame = &profile->frames.items[location->first_frame + i];
        if (regexec(gatherer->focus, profile_function_of(profile, frame)->name, 0, NULL, 0) == 0)
            return true;
    }
    return !gatherer->focus;
}

static uint32_t find_code(struct gatherer *gatherer, const struct profile_location *location)
{
    const struct profile *profile = gatherer->profile;
    struct resolved_module *resolved = profile->modules.items[location->module].resolved;
    struct resolution resolution = {0};
    if (resolved)
        module_resolve(resolved, location->address, &resolution);
    struct code_hits code = {
        .module = location->module,
        .function =
            profile->frames.items[location->first_frame + location->frame_count - 1].function,
        .start = resolution.function_start,
        .end = resolution.function_end,
    };
    uint64_t key[] = {code.module, code.function, code.start, code.end};
    bool added;
    uint32_t index = intern(&gatherer->keys, key, sizeof key, &added);
    if (added) {
        ARRAY_PUSH(gatherer->list, code);
        ARRAY_PUSH(&gatherer->last_stacks, 0);
    }
    return index;
}

static struct location_hits *find_site(struct gatherer *gatherer, uint32_t index)
{
    const struct profile_location *location = &gatherer->profile->locations.items[index];
    struct location_hits *site = &gatherer->sites[index];
    if (!site->seen)
        site->code = is_wanted(gatherer, location) ? find_code(gatherer, location) : PROFILE_NONE;
    site->seen = true;
    return site;
}

static void add_stack(struct gatherer *gatherer, uint32_t stack, uint64_t count, bool inclusive)
{
    const struct profile *profile = gatherer->profile;
    uint32_t first = hit_depth(profile, stack);
    uint32_t end =
        inclusive || gatherer->focus ? profile->stacks.items[stack].frame_count : first + 1;
    for (uint32_t depth = first; depth < end; depth++) {
        struct location_hits *site =
            find_site(gatherer, profile_stack_frame(profile, stack, depth)->location);
        if (site->code == PROFILE_NONE || (depth > first && !inclusive))
            continue;
        if (site->last_stack != stack + 1)
            site->hits += count;
        if (gatherer->last_stacks.items[site->code] != stack + 1)
            gatherer->list->items[site->code].hits += count;
        site->last_stack = gatherer->last_stacks.items[site->code] = stack + 1;
    }
}

static int compare_instructions(const void *left, const void *right)
{
    const struct instruction_hit *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

static int compare_code(const void *left, const void *right)
{
    const struct code_hits *a = left, *b = right;
    return COMPARE(b->hits, a->hits) ?: COMPARE(a->function, b->function) ?: COMPARE(a->start, b->start);
}

void code_list_init(struct code_list *list, const struct profile *profile,
                    const struct hit_options *options, const regex_t *focus)
{
    *list = (struct code_list){0};
    CLEANUP_FREE uint64_t *counts = stack_counts(profile);
    CLEANUP_FREE bool *chosen = chosen_modules(profile, options);
    CLEANUP_FREE struct location_hits *sites = mem_zalloc(profile->locations.count, sizeof *sites);
    struct gatherer gatherer = {
        .profile = profile, .focus = focus, .chosen = chosen, .list = list, .sites = sites};
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++)
        if (counts[stack])
            add_stack(&gatherer, stack, counts[stack], options->inclusive);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        if (sites[i].hits)
            ARRAY_PUSH(
                &list->items[sites[i].code].instructions,
                (struct instruction_hit){profile->locations.items[i].address, sites[i].hits, i});
    ARRAY_FOR_EACH(code, list)
        ARRAY_SORT(&code->instructions, compare_instructions);
    ARRAY_SORT(list, compare_code);
    interner_deinit(&gatherer.keys);
    ARRAY_DEINIT(&gatherer.last_stacks);
}

void code_list_deinit(struct code_list *list)
{
    ARRAY_FOR_EACH(code, list)
        ARRAY_DEINIT(&code->instructions);
    ARRAY_DEINIT(list);
}
