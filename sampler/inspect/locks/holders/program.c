#include "sampler/inspect/locks/holders/program.h"

#include "base/intern.h"
#include "base/text.h"
#include "resolve/image/imports.h"
#include "sampler/inspect/locks/holders/arithmetic.h"
#include "sampler/target/space/code.h"

enum { SEGMENT_LIMIT = 64, PAGE_LIMIT = 2048, OPERATION_LIMIT = 1 << 18 };

struct constant_segment {
    uint64_t start, end;
};

/* By the address of a slot that the dynamic linker fills, or by what such a slot holds. */
struct binding {
    enum callee callee;
    uint64_t own_definition;
    bool is_slot;
};

struct program {
    const struct target *target;
    struct space *space;
    const struct emulator *emulator;
    csh decoder;

    struct interner regions_met, operation_ids, binding_ids, page_ids, call_ids;
    ARRAY(struct call_notes) calls;
    ARRAY(void *) operations; /* NULL for what cannot be run */
    ARRAY(struct binding) bindings;
    ARRAY(uint8_t *) pages; /* NULL for what cannot be read */
    ARRAY(struct constant_segment) constants;
};

static const struct {
    const char *prefix;
    enum callee callee;
} modelled[] = {
    {"pthread_rwlock_unlock", CALLEE_RELEASES},
    {"pthread_rwlock_tryrdlock", CALLEE_TRIES_READING},
    {"pthread_rwlock_trywrlock", CALLEE_TRIES_WRITING},
    {"pthread_rwlock_", CALLEE_ACQUIRES},
    {"pthread_mutex_trylock", CALLEE_TRIES_MUTEX},
    {"flock", CALLEE_FLOCK},
    {"lockf", CALLEE_LOCKF},
    {"lockf64", CALLEE_LOCKF},
    {"fcntl", CALLEE_FCNTL},
    {"fcntl64", CALLEE_FCNTL},
    {"sleep", CALLEE_SLEEPS},
    {"usleep", CALLEE_SLEEPS},
    {"nanosleep", CALLEE_SLEEPS},
    {"clock_nanosleep", CALLEE_SLEEPS},
    {"select", CALLEE_SLEEPS},
    {"poll", CALLEE_SLEEPS},
    {"__cxa_guard_acquire", CALLEE_ACQUIRES},
    {"__cxa_guard_", CALLEE_RELEASES},
    {"memcpy", CALLEE_COPIES},
    {"memmove", CALLEE_COPIES},
    {"abort", CALLEE_NEVER_RETURNS},
    {"exit", CALLEE_NEVER_RETURNS},
    {"_exit", CALLEE_NEVER_RETURNS},
    {"_Exit", CALLEE_NEVER_RETURNS},
    {"quick_exit", CALLEE_NEVER_RETURNS},
    {"errx", CALLEE_NEVER_RETURNS},
    {"pthread_exit", CALLEE_NEVER_RETURNS},
    {"longjmp", CALLEE_NEVER_RETURNS},
    {"siglongjmp", CALLEE_NEVER_RETURNS},
    {"__longjmp_chk", CALLEE_NEVER_RETURNS},
    {"__assert", CALLEE_NEVER_RETURNS},
    {"__stack_chk_fail", CALLEE_NEVER_RETURNS},
    {"__pthread_unwind_next", CALLEE_NEVER_RETURNS},
    {"_Unwind_R", CALLEE_NEVER_RETURNS},
    {"__cxa_throw", CALLEE_NEVER_RETURNS},
    {"__cxa_rethrow", CALLEE_NEVER_RETURNS},
    {"__cxa_bad_", CALLEE_NEVER_RETURNS},
    {"__cxa_call_", CALLEE_NEVER_RETURNS},
    {"_ZSt9terminatev", CALLEE_NEVER_RETURNS},
    {"_ZSt17rethrow_exception", CALLEE_NEVER_RETURNS},
    {"_ZSt21__glibcxx_assert_fail", CALLEE_NEVER_RETURNS},
};

static enum callee callee_named(const char *name)
{
    if (strcmp(name, "err") == 0 || (text_starts_with(name, "_Z") && strstr(name, "__throw_")))
        return CALLEE_NEVER_RETURNS;
    for (size_t i = 0; i < COUNT_OF(modelled); i++) {
        const char *prefix = modelled[i].prefix;
        bool is_family = prefix[0] == '_' || text_ends_with(prefix, "_");
        if (is_family ? text_starts_with(name, prefix) : strcmp(name, prefix) == 0)
            return modelled[i].callee;
    }
    return CALLEE_RUN;
}

/* They take none of the program's locks but through the functions above. */
static bool is_system_library(const struct region *region)
{
    static const char *const prefixes[] = {"libc.so", "libc-2.",   "libpthread", "libm.so",
                                           "ld-",     "libstdc++", "libgcc_s",   "[vdso]"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(text_base_name(region->path), prefixes[i]))
            return true;
    }
    return false;
}

struct program *program_create(const struct target *target, struct space *space)
{
    const struct emulator *emulator = emulator_of(target->machine);
    csh decoder = 0;
    if (!emulator || (emulator->open_decoder && !emulator->open_decoder(&decoder)))
        return NULL;
    struct program *program = mem_alloc(sizeof *program);
    *program = (struct program){target, space, emulator, .decoder = decoder};
    return program;
}

void program_forget_memory(struct program *program)
{
    ARRAY_FOR_EACH(page, &program->pages)
        free(*page);
    ARRAY_DEINIT(&program->pages);
    interner_deinit(&program->page_ids);
}

void program_destroy(struct program *program)
{
    if (!program)
        return;
    program_forget_memory(program);
    ARRAY_FOR_EACH(operation, &program->operations)
        free(*operation);
    ARRAY_DEINIT(&program->operations);
    ARRAY_FOR_EACH(call, &program->calls)
        free(call->summary);
    ARRAY_DEINIT(&program->calls);
    interner_deinit(&program->call_ids);
    ARRAY_DEINIT(&program->bindings);
    ARRAY_DEINIT(&program->constants);
    interner_deinit(&program->regions_met);
    interner_deinit(&program->operation_ids);
    interner_deinit(&program->binding_ids);
    if (program->decoder)
        cs_close(&program->decoder);
    free(program);
}

enum machine program_machine(const struct program *program)
{
    return program->target->machine;
}

struct call_notes *program_call_notes(struct program *program, uint64_t return_address)
{
    uint32_t id = intern(&program->call_ids, &return_address, sizeof return_address, NULL);
    ARRAY_EXTEND_TO(&program->calls, id + 1);
    return &program->calls.items[id];
}

static bool is_in_constant_segment(const struct program *program, uint64_t address)
{
    ARRAY_FOR_EACH(segment, &program->constants) {
        if (address >= segment->start && address < segment->end)
            return true;
    }
    return false;
}

static const uint8_t *page_at(struct program *program, uint64_t start)
{
    if (program->pages.count == PAGE_LIMIT)
        program_forget_memory(program);
    bool added;
    uint32_t id = intern(&program->page_ids, &start, sizeof start, &added);
    if (added) {
        CLEANUP_FREE uint8_t *page = mem_alloc(SMALLEST_PAGE);
        bool is_read =
            target_is_resident(program->target, start, SMALLEST_PAGE) &&
            target_read_memory(program->target, start, page, SMALLEST_PAGE) == SMALLEST_PAGE;
        ARRAY_PUSH(&program->pages, is_read ? TAKE(page) : NULL);
    }
    return program->pages.items[id];
}

struct datum program_load(struct program *program, uint64_t address, unsigned size)
{
    uint64_t number = 0;
    for (unsigned done = 0, part; done < size; done += part) {
        unsigned offset = (address + done) % SMALLEST_PAGE;
        const uint8_t *page = page_at(program, address + done - offset);
        if (!page)
            return datum_cut((struct datum){0}, size);
        part = size - done < SMALLEST_PAGE - offset ? size - done : SMALLEST_PAGE - offset;
        memcpy((uint8_t *)&number + done, page + offset, part);
    }
    return datum_of(le64toh(number));
}

static const struct binding *find_binding(const struct program *program, uint64_t address)
{
    uint32_t id = intern_find(&program->binding_ids, &address, sizeof address);
    return id == INTERN_NONE ? NULL : &program->bindings.items[id];
}

bool program_is_constant(const struct program *program, uint64_t address)
{
    const struct binding *binding = find_binding(program, address);
    return (binding && binding->is_slot) || is_in_constant_segment(program, address);
}

static void bind_address(struct program *program, uint64_t address, struct binding binding)
{
    bool added;
    intern(&program->binding_ids, &address, sizeof address, &added);
    if (added)
        ARRAY_PUSH(&program->bindings, binding);
}

struct import_reader {
    struct program *program;
    const struct region *region;
};

static void add_import(void *context, const struct import *import)
{
    const struct import_reader *reader = context;
    struct program *program = reader->program;
    uint64_t bias = reader->region->bias, slot = import->slot + bias;
    enum callee callee = callee_named(import->name);
    bind_address(
        program, slot,
        (struct binding){callee, import->own_definition ? import->own_definition + bias : 0, true});
    if (callee == CALLEE_RUN)
        return;
    /* Code may keep the function's address in a register. One that is not bound yet leads back. */
    struct datum target =
        program_load(program, slot, machine_info(program->target->machine)->word_size);
    if (datum_is_known(target) && !region_contains(reader->region, target.number))
        bind_address(program, target.number, (struct binding){.callee = callee});
}

/* NULL unless it has an ELF file. */
static const struct region *region_at(struct program *program, uint64_t address)
{
    const struct region *region = space_find_code(program->space, address, false).present;
    return region && region->module ? region : NULL;
}

static void meet_region(struct program *program, const struct region *region)
{
    bool added;
    intern(&program->regions_met, &region->id, sizeof region->id, &added);
    if (!added)
        return;
    GElf_Phdr header;
    for (int i = 0; i < SEGMENT_LIMIT && gelf_getphdr(image_elf(region->module->image), i, &header);
         i++) {
        uint64_t start = header.p_vaddr + region->bias;
        if (header.p_type == PT_GNU_RELRO || (header.p_type == PT_LOAD && !(header.p_flags & PF_W)))
            ARRAY_PUSH(&program->constants,
                       (struct constant_segment){start, start + header.p_memsz});
    }
    imports_for_each(region->module->image, add_import, &(struct import_reader){program, region});
}

/* From the file, which has none of a tracer's breakpoints. */
static const uint8_t *code_at(void *program, uint64_t address, size_t *size)
{
    const struct region *region = region_at(program, address);
    if (!region)
        return NULL;
    meet_region(program, region);
    return image_bytes_at(region->module->image, address - region->bias, size);
}

struct step program_step(struct program *program, struct cpu *cpu, const struct memory_bus *bus)
{
    uint32_t id = intern_find(&program->operation_ids, &cpu->pc, sizeof cpu->pc);
    if (id == INTERN_NONE && program->operations.count < OPERATION_LIMIT) {
        void *decoded = program->emulator->prepare(
            &(struct code_source){code_at, program, program->decoder}, cpu->pc);
        id = intern(&program->operation_ids, &cpu->pc, sizeof cpu->pc, NULL);
        ARRAY_PUSH(&program->operations, decoded);
    }
    if (id == INTERN_NONE || !program->operations.items[id])
        return (struct step){.kind = STEP_TRAP};
    return program->emulator->execute(program->operations.items[id], cpu, bus);
}

enum callee program_callee(struct program *program, uint64_t from, struct step *step)
{
    const struct binding *slot = step->slot ? find_binding(program, step->slot) : NULL;
    if (slot && slot->callee != CALLEE_RUN)
        return slot->callee;
    if (!datum_is_known(step->target))
        return step->kind == STEP_CALL || step->slot ? CALLEE_HARMLESS : CALLEE_RUN;
    const struct binding *bound = find_binding(program, step->target.number);
    if (bound && bound->callee != CALLEE_RUN)
        return bound->callee;
    const struct region *caller = region_at(program, from);
    const struct region *callee = region_at(program, step->target.number);
    if (!callee)
        return CALLEE_HARMLESS;
    if (callee != caller)
        return is_system_library(callee) ? CALLEE_HARMLESS : CALLEE_RUN;
    /* A slot that is not bound yet leads to the dynamic linker. */
    if (slot && slot->own_definition)
        step->target = datum_of(slot->own_definition);
    return slot && !slot->own_definition ? CALLEE_HARMLESS : CALLEE_RUN;
}

bool program_is_in_system_library(struct program *program, uint64_t address)
{
    const struct region *region = region_at(program, address);
    return region && is_system_library(region);
}

bool program_function(struct program *program, uint64_t address, uint64_t *start, uint64_t *end)
{
    const struct region *region = region_at(program, address);
    if (!region ||
        !image_function_bounds(region->module->image, address - region->bias, start, end))
        return false;
    *start += region->bias;
    *end += region->bias;
    return true;
}

uint64_t program_switch_target(struct program *program, uint64_t from, const struct step *step,
                               uint64_t index)
{
    const struct switch_table *table = &step->table;
    uint64_t start, end, entry = table->entries + index * table->entry_size;
    if (index >= table->count || !is_in_constant_segment(program, entry) ||
        !program_function(program, from, &start, &end))
        return 0;
    struct datum offset = program_load(program, entry, table->entry_size);
    if (table->is_signed)
        offset = datum_sign_extended(offset, table->entry_size);
    uint64_t target = table->base + offset.number * table->unit;
    return datum_is_known(offset) && target >= start && target < end ? target : 0;
}

uint64_t program_landing_pad(struct program *program, uint64_t call)
{
    const struct region *region = region_at(program, call);
    uint64_t pad = region ? image_landing_pad(region->module->image, call - region->bias) : 0;
    return pad ? pad + region->bias : 0;
}
