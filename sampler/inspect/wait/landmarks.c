#include "sampler/inspect/wait/landmarks.h"

#include "resolve/image/decoder.h"
#include "resolve/image/symbol_section.h"
#include "sampler/target/space/code.h"

enum { SYMBOL_LIMIT = 200000, CALLER_DEPTH = 6, CALLER_SIZE_LIMIT = 16 << 10 };

static const struct {
    const char *name;
    enum landmark landmark;
    bool marks_callers; /* for a function that has no symbol, but alone calls this one */
} known[] = {
    {"uv_run", LANDMARK_LIBUV, false},
    {"aeMain", LANDMARK_REDIS, false},
    {"call", LANDMARK_REDIS_COMMAND, false},
    {"ngx_process_events_and_timers", LANDMARK_NGINX, false},
    {"ngx_current_msec", LANDMARK_NGINX_CLOCK, false},
    {"event_base_loop", LANDMARK_OTHER_LOOP, false},
    {"ev_run", LANDMARK_OTHER_LOOP, false},
    {"sqlite3_step", LANDMARK_SQLITE, false},
    {"sqlite3_prepare_v2", LANDMARK_SQLITE, false},
    {"sqlite3_prepare_v3", LANDMARK_SQLITE, false},
    {"sqlite3InvokeBusyHandler", LANDMARK_SQLITE, false},
    {"ProcSleep", LANDMARK_POSTGRES_LOCK, false},
    {"thd_storage_lock_wait", LANDMARK_INNODB_LOCK, true},
    {"_ZN8MDL_wait10timed_waitEP17MDL_context_ownerP8timespecbPK17PSI_stage_info_v1",
     LANDMARK_METADATA_LOCK, false},
};

void landmark_cache_deinit(struct landmark_cache *cache)
{
    ARRAY_FOR_EACH(module, &cache->modules)
        ARRAY_DEINIT(&module->ranges);
    ARRAY_DEINIT(&cache->modules);
    ARRAY_DEINIT(&cache->by_call_site);
    interner_deinit(&cache->module_keys);
    interner_deinit(&cache->call_sites);
}

static void read_symbols(struct image *image, unsigned table, struct module_landmarks *module)
{
    struct symbol_section section = symbol_section_find(image, table);
    size_t entry_size = gelf_fsize(image_elf(image), ELF_T_SYM, 1, EV_CURRENT);
    if (!section.symbols || !entry_size || section.symbols->d_size / entry_size > SYMBOL_LIMIT)
        return;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(section.symbols, i, &symbol); i++) {
        const char *name =
            symbol.st_shndx == SHN_UNDEF ? NULL : cursor_string_at(section.names, symbol.st_name);
        for (size_t row = 0; name && row < COUNT_OF(known); row++) {
            if (*name == *known[row].name && strcmp(name, known[row].name) == 0)
                ARRAY_PUSH(&module->ranges, (struct landmark_range){
                                                symbol.st_value, symbol.st_value + symbol.st_size,
                                                known[row].landmark, known[row].marks_callers});
        }
    }
}

static uint32_t find_module(struct landmark_cache *cache, const struct module *module)
{
    bool added;
    uint32_t id = intern(&cache->module_keys, &module->key, sizeof module->key, &added);
    if (added) {
        ARRAY_PUSH(&cache->modules, (struct module_landmarks){0});
        read_symbols(module->image, SHT_DYNSYM, &cache->modules.items[id]);
        if (!cache->modules.items[id].ranges.count)
            read_symbols(module->image, SHT_SYMTAB, &cache->modules.items[id]);
    }
    return id;
}

static bool function_calls(struct image *image, uint64_t inside, uint64_t callee)
{
    uint64_t start, end;
    size_t size;
    if (!image_function_bounds(image, inside, &start, &end) || end - start > CALLER_SIZE_LIMIT)
        return false;
    const uint8_t *code = image_bytes_at(image, start, &size);
    DESTROY(decoder) struct decoder *decoder = decoder_create(image_info(image)->elf_machine);
    size = size < end - start ? size : end - start;
    struct instruction instruction;
    for (size_t at = 0; code && decoder && at < size; at += instruction.size) {
        decoder_decode(decoder, code + at, size - at, start + at, &instruction);
        if (instruction.kind == INSTRUCTION_CALL && instruction.has_target &&
            instruction.target == callee)
            return true;
    }
    return false;
}

static enum landmark mark_caller(struct landmark_cache *cache, uint32_t module, struct image *image,
                                 uint64_t address, const struct landmark_range *callee)
{
    const uint64_t key[] = {module, address, callee->start};
    bool added;
    uint32_t id = intern(&cache->call_sites, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&cache->by_call_site, function_calls(image, address, callee->start)
                                             ? callee->landmark
                                             : LANDMARK_NONE);
    return cache->by_call_site.items[id];
}

struct stack_landmarks landmarks_find(struct landmark_cache *cache, struct space *space,
                                      const struct call_stack *stack)
{
    struct stack_landmarks marks = {0};
    const struct region *region = NULL;
    uint32_t module = 0, depth = 0;
    for (size_t i = 0; i < stack->frame_count;
         depth += !(stack->frames[i++].flags & FRAME_KERNEL)) {
        uint64_t address = stack->frames[i].address - (depth > 0);
        if (stack->frames[i].flags & (FRAME_KERNEL | FRAME_GUESSED))
            continue;
        if (!region || !region_contains(region, address)) {
            region = space_find_code(space, address, false).present;
            module = region && region->module ? find_module(cache, region->module) : 0;
        }
        if (!region || !region->module)
            continue;
        address -= region->bias;
        ARRAY_FOR_EACH(range, &cache->modules.items[module].ranges) {
            enum landmark landmark = LANDMARK_NONE;
            if (range->landmark == LANDMARK_NGINX_CLOCK)
                marks.nginx_clock = range->start + region->bias;
            else if (range->marks_callers && depth < CALLER_DEPTH)
                landmark = mark_caller(cache, module, region->module->image, address, range);
            else if (!range->marks_callers && address >= range->start && address < range->end)
                landmark = range->landmark;
            marks.found |= landmark ? 1U << landmark : 0;
            marks.frames[landmark] = depth;
        }
    }
    return marks;
}
