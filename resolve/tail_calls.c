#include "resolve/tail_calls.h"

#include "resolve/internal.h"

enum { FUNCTION_LIMIT = 64, VERSION_LIMIT = COUNT_OF(((struct exported_function){0}).addresses) };

/* Whether code leads to the callee by tail calls alone. A higher one outweighs a lower. */
enum reach {
    REACH_NO,
    REACH_UNKNOWN,
    REACH_ITS_LIBRARY, /* it enters the callee's module, where tail calls are not described */
    REACH_YES,
};

/* Where a call or a jump goes: to one of these functions. With none, that is not known. */
struct destination {
    struct resolved_module *module;
    uint64_t entries[VERSION_LIMIT];
    unsigned count;
};

struct tail_search {
    const struct tail_call_query *query;
    uint64_t callee_start, callee_entry; /* of its piece and of its function */
    struct code_place seen[FUNCTION_LIMIT];
    size_t seen_count;
};

void tail_jumps_deinit(struct tail_jumps *jumps)
{
    interner_deinit(&jumps->entries);
    ARRAY_DEINIT(&jumps->functions);
    ARRAY_DEINIT(&jumps->addresses);
}

bool module_fixed_call(struct resolved_module *module, uint64_t address, uint64_t *target)
{
    struct instruction call;
    if (!module_decode(module, address, &call) || call.kind != INSTRUCTION_CALL)
        return false;
    *target = call.has_target ? call.target : 0;
    return call.has_target || (call.has_slot && module_imported_name(module, call.slot));
}

/* Instructions can be told apart only from the start of their function. 0 if none ends there. */
static uint64_t instruction_before(struct resolved_module *module, uint64_t end)
{
    enum { SWEEP_LIMIT = 256 };
    struct debug_frames found = debug_info_find(module->debug_info, end - 1);
    struct instruction instruction;
    for (uint64_t address = end - found.start > SWEEP_LIMIT ? end - SWEEP_LIMIT : found.start;
         address < end && module_decode(module, address, &instruction);
         address += instruction.size) {
        if (address + instruction.size == end)
            return address;
    }
    return 0;
}

static struct function_jumps jumps_of(struct code_place function)
{
    struct resolved_module *module = function.module;
    struct tail_jumps *jumps = &module->tail_jumps;
    bool added;
    uint32_t id = intern(&jumps->entries, &function.address, sizeof function.address, &added);
    if (!added)
        return jumps->functions.items[id];
    CLEANUP_ARRAY struct tail_call_sites sites = {0};
    struct function_jumps found = {.first = jumps->addresses.count};
    found.is_described = module_is_intact(module) && module_debug_info(module) &&
                         debug_info_tail_calls(module->debug_info, function.address, &sites);
    for (; found.is_described && found.count < sites.count; found.count++) {
        const struct tail_call_site *site = &sites.items[found.count];
        uint64_t address = site->is_end ? instruction_before(module, site->address) : site->address;
        ARRAY_PUSH(&jumps->addresses, address);
    }
    ARRAY_PUSH(&jumps->functions, found);
    return found;
}

static struct code_place jump_at(struct code_place function, size_t index)
{
    return (struct code_place){function.module, function.module->tail_jumps.addresses.items[index]};
}

static bool is_callee(const struct tail_search *search, struct code_place function)
{
    return function.module == search->query->callee.module && function.address &&
           (function.address == search->callee_start || function.address == search->callee_entry);
}

static struct destination find_import(const struct tail_call_query *query,
                                      struct resolved_module *importer, const char *name)
{
    struct destination destination = {
        .module = module_exports(query->callee.module, name) ? query->callee.module
                  : module_exports(importer, name)           ? importer
                                                   : query->find_exporter(query->context, name)};
    const struct exported_function *function =
        destination.module ? module_exported_function(destination.module, name) : NULL;
    if (function && !function->is_uncertain) {
        memcpy(destination.entries, function->addresses, sizeof destination.entries);
        destination.count = function->count;
    }
    return destination;
}

static struct destination destination_of(const struct tail_search *search, struct code_place from)
{
    struct instruction instruction;
    if (!from.address || !module_decode(from.module, from.address, &instruction) ||
        (!instruction.has_target && !instruction.has_slot))
        return (struct destination){0};
    uint64_t operand = instruction.has_target ? instruction.target : instruction.slot;
    const char *name = module_imported_name(from.module, operand);
    /* The callee may be the very stub that leads to the import. */
    if (name && !is_callee(search, (struct code_place){from.module, operand}))
        return find_import(search->query, from.module, name);
    return (struct destination){from.module, {operand}, instruction.has_target};
}

/* Adds where a jump goes to the functions that are to be searched. */
static enum reach follow(struct tail_search *search, struct code_place jump)
{
    struct destination to = destination_of(search, jump);
    bool enters_library = to.module == search->query->callee.module && to.module != jump.module;
    enum reach opaque = enters_library ? REACH_ITS_LIBRARY : REACH_UNKNOWN;
    enum reach reach = to.count ? REACH_NO : opaque;
    for (unsigned i = 0; i < to.count; i++) {
        struct code_place function = {to.module, to.entries[i]};
        if (is_callee(search, function))
            return REACH_YES;
        bool is_seen = false;
        for (size_t j = 0; j < search->seen_count; j++)
            is_seen |= search->seen[j].module == function.module &&
                       search->seen[j].address == function.address;
        if (!jumps_of(function).is_described || (!is_seen && search->seen_count == FUNCTION_LIMIT))
            reach = opaque;
        else if (!is_seen)
            search->seen[search->seen_count++] = function;
    }
    return reach;
}

static enum reach reach_of(struct tail_search *search, struct code_place jump)
{
    search->seen_count = 0;
    enum reach reach = follow(search, jump);
    for (size_t i = 0; i < search->seen_count && reach != REACH_YES; i++) {
        struct function_jumps jumps = jumps_of(search->seen[i]);
        for (size_t j = 0; j < jumps.count && reach != REACH_YES; j++) {
            enum reach further = follow(search, jump_at(search->seen[i], jumps.first + j));
            reach = further > reach ? further : reach;
        }
    }
    return reach;
}

/* The one jump that can have led on from where an instruction goes. False if that is the callee. */
static bool find_next_jump(struct tail_search *search, struct code_place from,
                           struct code_place *next)
{
    struct destination to = destination_of(search, from);
    size_t possible = 0;
    bool is_supported = false;
    for (unsigned i = 0; i < to.count; i++) {
        if (is_callee(search, (struct code_place){to.module, to.entries[i]}))
            return false;
    }
    for (unsigned i = 0; i < to.count; i++) {
        struct code_place function = {to.module, to.entries[i]};
        struct function_jumps jumps = jumps_of(function);
        if (!jumps.is_described)
            return false;
        for (size_t j = 0; j < jumps.count && possible < 2; j++) {
            enum reach reach = reach_of(search, jump_at(function, jumps.first + j));
            if (reach == REACH_NO)
                continue;
            possible++;
            is_supported = reach >= REACH_ITS_LIBRARY;
            *next = jump_at(function, jumps.first + j);
        }
    }
    return possible == 1 && is_supported;
}

size_t find_tail_calls(const struct tail_call_query *query,
                       struct code_place chain[TAIL_CHAIN_LIMIT])
{
    struct resolved_module *module = query->callee.module;
    struct tail_search search;
    struct resolution callee;
    module_resolve(module, query->callee.address, &callee);
    search.query = query;
    search.callee_start = callee.function_start;
    search.callee_entry = callee.function_entry;
    size_t count = 0;
    while (callee.function_end && count < TAIL_CHAIN_LIMIT &&
           find_next_jump(&search, count ? chain[count - 1] : query->call, &chain[count]))
        count++;
    return count;
}
