#include "sampler/engine/trace/function/plan.h"

#include "base/text.h"
#include "sampler/engine/trace/function/sweep.h"

enum {
    TAIL_CHAIN_LIMIT = 8,
    ENTRY_SKIP_LIMIT = 64,  /* instructions */
    JUMP_HELPER_SIZE = 512, /* bytes of the stripped function in which longjmp ends */
};

/* Leaves the sweep at the first instruction that can take the entry's probe. */
static const struct instruction *seek_entry(struct sweep *sweep)
{
    const struct instruction *instruction;
    for (int i = 0; i < ENTRY_SKIP_LIMIT && (instruction = sweep_next(sweep)); i++) {
        if (sweep_can_probe(sweep))
            return instruction;
        if (!arch_probe_may_follow(instruction))
            break;
    }
    return NULL;
}

static bool is_jump(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP ||
           instruction->kind == INSTRUCTION_CONDITIONAL_JUMP;
}

/* A probe on a jump to code that we follow need not show whether it is taken: it only prepares for
 * what may come next. One that ends the call must. */
static bool can_probe_exit(const struct sweep *sweep, const struct instruction *exit)
{
    if (!sweep_can_probe(sweep) || arch_can_tell_outcome(exit))
        return sweep_can_probe(sweep);
    struct sweep target;
    const struct symbol *symbol = symbol_table_function_at(sweep->file->symbols, exit->target);
    return !(symbol && symbol->kind == SYMBOL_PLT) &&
           sweep_begin_around(&target, sweep->file, exit->target);
}

const char *plan_find_obstacle(struct code_file *file, const struct symbol *symbol)
{
    struct sweep sweep;
    if (symbol->kind == SYMBOL_INDIRECT)
        return "only chooses an implementation when the program is loaded: name that instead";
    if (!sweep_begin_around(&sweep, file, symbol->address) || sweep.start != symbol->address)
        return "has no known extent";
    const struct instruction *first = seek_entry(&sweep);
    if (!first)
        return "begins with an instruction that cannot be probed";
    uint64_t entry = first->address;
    for (const struct instruction *instruction; (instruction = sweep_next(&sweep));) {
        bool leaves = instruction->kind == INSTRUCTION_RETURN ||
                      (is_jump(instruction) && instruction->has_target &&
                       !sweep_covers(&sweep, instruction->target));
        if (leaves && !can_probe_exit(&sweep, instruction))
            return "ends with an instruction that cannot be probed";
        if (is_jump(instruction) && instruction->has_target && instruction->target <= entry &&
            !sweep_can_probe(&sweep))
            return "loops to its start by an instruction that cannot be probed";
    }
    return NULL;
}

static int compare_address_to_function(const void *address, const void *function)
{
    return COMPARE(*(const uint64_t *)address,
                   ((const struct traced_function *)function)->symbol->address);
}

static bool is_traced(const struct code_file *file, uint64_t address)
{
    const struct traced_function *function =
        file->functions.count ? bsearch(&address, file->functions.items, file->functions.count,
                                        sizeof *function, compare_address_to_function)
                              : NULL;
    return function && !function->obstacle;
}

/* A probe on their returns would slow the whole program, to add next to nothing to a call. */
static bool is_quick_and_common(const char *name)
{
    static const char *const prefixes[] = {"mem", "str", "__mem", "__str", "_Zdl", "_Zda"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return strcmp(name, "free") == 0 || strcmp(name, "pthread_mutex_unlock") == 0;
}

static void plan_import_jump(struct catalog *catalog, const struct sweep *sweep, const char *entry)
{
    CLEANUP_FREE char *name = mem_strndup(entry, strcspn(entry, "@"));
    struct probe_site *site =
        sweep_add_site(sweep, is_quick_and_common(name) ? SITE_RETURN : SITE_IMPORT_JUMP);
    if (site && site->roles & SITE_IMPORT_JUMP) {
        site->import = intern(&catalog->imports, name, strlen(name), NULL);
        ARRAY_EXTEND_TO(&catalog->import_followed, catalog->imports.entries.count);
    }
}

static bool plan_exits(struct catalog *catalog, struct code_file *file, uint64_t address,
                       unsigned chain);

/* A function that jumps to another returns when that one does. */
static void plan_jump_out(struct catalog *catalog, const struct sweep *sweep,
                          const struct instruction *jump, unsigned chain)
{
    uint64_t target = jump->target;
    bool may_end_call = arch_can_tell_outcome(jump);
    const struct symbol *symbol = symbol_table_function_at(sweep->file->symbols, target);
    if (is_traced(sweep->file, target))
        sweep_add_site(sweep, SITE_TAIL_JUMP);
    else if (symbol && symbol->kind == SYMBOL_PLT && may_end_call)
        plan_import_jump(catalog, sweep, symbol->name);
    else if (!plan_exits(catalog, sweep->file, target, chain + 1) && may_end_call)
        sweep_add_site(sweep, SITE_BLIND_JUMP);
}

/* Returns whether the function around the address has its exits probed. */
static bool plan_exits(struct catalog *catalog, struct code_file *file, uint64_t address,
                       unsigned chain)
{
    struct sweep sweep;
    if (!sweep_begin_around(&sweep, file, address))
        return false;
    if (intern_find(&file->planned, &sweep.start, sizeof sweep.start) != INTERN_NONE)
        return true;
    if (chain > TAIL_CHAIN_LIMIT)
        return false;
    intern(&file->planned, &sweep.start, sizeof sweep.start, NULL);

    struct sweep head = sweep;
    const struct instruction *entry = is_traced(file, sweep.start) ? seek_entry(&head) : NULL;
    for (const struct instruction *instruction; (instruction = sweep_next(&sweep));) {
        if (instruction->kind == INSTRUCTION_RETURN)
            sweep_add_site(&sweep, SITE_RETURN);
        else if (!is_jump(instruction))
            continue;
        else if (!instruction->has_target && !sweep_is_switch(&sweep))
            sweep_add_site(&sweep, SITE_BLIND_JUMP);
        else if (instruction->has_target && !sweep_covers(&sweep, instruction->target))
            plan_jump_out(catalog, &sweep, instruction, chain);
        else if (instruction->has_target && entry && instruction->target <= entry->address)
            sweep_add_site(&sweep, SITE_LOOP);
    }
    return true;
}

static struct probe_site *plan_entry(struct code_file *file, uint64_t address, unsigned role)
{
    struct sweep sweep;
    return sweep_begin_around(&sweep, file, address) && seek_entry(&sweep)
               ? sweep_add_site(&sweep, role)
               : NULL;
}

/* An unwinder ends with a jump through a register, once it has set the new stack pointer. */
static bool plan_landing(struct sweep *sweep, const struct instruction *instruction)
{
    return arch_jump_is_to_register(instruction) && !sweep_is_switch(sweep) &&
           sweep_add_site(sweep, SITE_LANDING);
}

static void plan_jump_helper(struct code_file *file, uint64_t address)
{
    struct sweep sweep;
    const struct symbol *symbol = symbol_table_function_at(file->symbols, address);
    if ((symbol && symbol->kind == SYMBOL_PLT) ||
        !sweep_begin(&sweep, file, address, address + JUMP_HELPER_SIZE))
        return;
    for (const struct instruction *instruction; (instruction = sweep_next(&sweep));)
        if (instruction->kind == INSTRUCTION_RETURN || instruction->kind == INSTRUCTION_JUMP) {
            plan_landing(&sweep, instruction);
            return;
        }
}

static void plan_unwinder(struct code_file *file, const struct symbol *symbol)
{
    struct sweep sweep;
    bool calls_helper = strstr(symbol->name, "longjmp") != NULL;
    if (!plan_entry(file, symbol->address, SITE_THROW) ||
        !sweep_begin_around(&sweep, file, symbol->address))
        return;
    for (const struct instruction *instruction; (instruction = sweep_next(&sweep));)
        if (arch_call_pushes_nothing && !calls_helper && instruction->kind == INSTRUCTION_RETURN)
            sweep_add_site(&sweep, SITE_LANDING); /* it has set the link register */
        else if (!plan_landing(&sweep, instruction) && calls_helper &&
                 instruction->kind == INSTRUCTION_CALL && instruction->has_target)
            plan_jump_helper(file, instruction->target);
}

/* Each list ends with NULL. */
static const char *const throwers[] = {"_Unwind_RaiseException", "_Unwind_Resume",
                                       "_Unwind_ForcedUnwind", "_Unwind_Resume_or_Rethrow", NULL};
static const char *const jumpers[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", NULL};

static void plan_unwinders(struct code_file *file, const char *const *names)
{
    for (; *names; names++) {
        const struct symbol *symbol = symbol_table_find(file->symbols, *names);
        if (symbol)
            plan_unwinder(file, symbol);
    }
}

static bool imports_longjmp(const struct code_file *file)
{
    struct cursor names = image_section_bytes(file->image, ".dynstr");
    return names.left && memmem(names.next, names.left, "longjmp", strlen("longjmp")) &&
           !symbol_table_find(file->symbols, "longjmp") &&
           !symbol_table_find(file->symbols, LOADER_HOOK);
}

void plan_file(struct catalog *catalog, struct code_file *file)
{
    ARRAY_FOR_EACH(function, &file->functions) {
        struct probe_site *entry =
            function->obstacle ? NULL : plan_entry(file, function->symbol->address, SITE_ENTRY);
        if (entry) {
            entry->function = function->name;
            plan_exits(catalog, file, function->symbol->address, 0);
        }
    }
    plan_unwinders(file, throwers);
    catalog->calls_longjmp |= imports_longjmp(file);
    const struct symbol *hook = symbol_table_find(file->symbols, LOADER_HOOK);
    if (hook)
        plan_entry(file, hook->address, SITE_LOADER);
}

bool plan_imports(struct catalog *catalog, struct code_file *file)
{
    size_t first = file->imports_seen, end = catalog->imports.entries.count, count;
    const struct symbol *symbols = symbol_table_functions(file->symbols, &count);
    file->imports_seen = end;
    /* Most programs thus need no probe in the C library. */
    if (!file->longjmp_planned && (catalog->calls_longjmp || file->functions.count)) {
        file->longjmp_planned = true;
        plan_unwinders(file, jumpers);
    }
    for (size_t i = 0; first < end && i < count; i++) {
        const struct symbol *symbol = &symbols[i];
        if (!symbol->exported || symbol->kind != SYMBOL_FUNCTION)
            continue;
        uint32_t id = intern_find(&catalog->imports, symbol->name, strlen(symbol->name));
        if (id >= first && id < end && plan_exits(catalog, file, symbol->address, 1))
            catalog->import_followed.items[id] = true;
    }
    return first < end;
}
