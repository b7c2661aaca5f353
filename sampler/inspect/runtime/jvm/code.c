#include "sampler/inspect/runtime/jvm/code.h"

#include "base/clock.h"
#include "base/text.h"
#include "sampler/inspect/runtime/jvm/machine.h"

#include <sys/param.h>

enum { SITE_LIMIT = 1 << 16, HOP_LIMIT = 4096, CODELET_LIMIT = 1024, FRAME_SIZE_LIMIT = 1 << 20 };

static void destroy_site(struct jvm_site *site)
{
    ARRAY_DEINIT(&site->frames);
    free(site);
}

void jvm_code_deinit(struct jvm_code *code)
{
    HASH_DESTROY_ALL(code->sites, destroy_site);
    decoder_destroy(code->decoder);
    jvm_methods_deinit(&code->methods);
}

void jvm_code_begin(struct jvm_code *code, int64_t sample_time)
{
    if (HASH_COUNT(code->sites) > SITE_LIMIT)
        HASH_DESTROY_ALL(code->sites, destroy_site);
    jvm_methods_begin(&code->methods, sample_time);
}

bool jvm_code_end(struct jvm_code *code)
{
    if (jvm_methods_end(&code->methods))
        return true;
    for (struct jvm_site *site = code->sites; site; site = site->hh.next) {
        if (site->first_read >= code->methods.now)
            site->kind = CODE_NONE;
    }
    return false;
}

struct decoder *jvm_code_decoder(struct jvm_code *code)
{
    if (!code->decoder)
        code->decoder =
            decoder_create(machine_info(code->methods.vm->machine->machine)->elf_machine);
    return code->decoder;
}

static bool is_in_use(struct jvm *vm, uint64_t blob)
{
    return jvm_u8(vm, blob - vm->layout.block_size + vm->layout.block_used);
}

/* The map has a byte for each segment, which says how far to go back towards its block's start. */
static uint64_t find_blob(struct jvm *vm, const struct jvm_code_heap *heap, uint64_t pc)
{
    enum { FREE_SEGMENT = 0xff };
    uint64_t segment = (pc - heap->range.start) >> heap->segment_shift;
    for (unsigned hops = 0; hops < HOP_LIMIT; hops++) {
        uint8_t back;
        if (!jvm_memory_read(&vm->memory, heap->segment_map + segment, &back, 1) ||
            back == FREE_SEGMENT || back > segment)
            return 0;
        segment -= back;
        if (back)
            continue;
        uint64_t blob =
            heap->range.start + (segment << heap->segment_shift) + vm->layout.block_size;
        return is_in_use(vm, blob) && pc - blob < jvm_u32(vm, blob + vm->layout.blob_size) ? blob
                                                                                           : 0;
    }
    return 0;
}

static uint64_t find_frame_start(struct jvm *vm, uint64_t pc)
{
    enum { SEARCH_LIMIT = 4096 };
    uint64_t codelet = vm->interpreter.start, size = 0;
    for (unsigned i = 0; i < CODELET_LIMIT && pc >= codelet + size; i++) {
        codelet += size;
        size = jvm_u32(vm, codelet + vm->layout.codelet_size);
    }
    char description[24];
    jvm_memory_string(&vm->memory, jvm_word(vm, codelet + vm->layout.codelet_description),
                      description, sizeof description);
    if (!text_starts_with(description, "method entry point"))
        return 0;
    const struct jvm_range searched = {codelet, codelet + MIN(size, SEARCH_LIMIT)};
    return vm->machine->find_frame_start(vm, searched) ?: codelet + size;
}

static uint64_t entry_before(const struct nmethod *nmethod, uint64_t pc)
{
    return jvm_range_has(nmethod->code, nmethod->osr_entry) && nmethod->osr_entry <= pc
               ? MAX(nmethod->osr_entry, nmethod->entry)
               : nmethod->entry;
}

static void read_compiled(struct jvm_code *code, struct jvm_site *site, bool is_native)
{
    struct jvm *vm = code->methods.vm;
    uint64_t pc = site->key.pc;
    struct nmethod nmethod;
    nmethod_read(vm, site->blob, &nmethod);
    site->compile_id = jvm_u32(vm, site->blob + vm->layout.nmethod_compile_id);
    vm->machine->measure_frame(vm, entry_before(&nmethod, pc), site);
    site->is_deoptimised =
        !is_native && (pc == nmethod.deopt_handlers[0] || pc == nmethod.deopt_handlers[1]);
    site->original_pc = jvm_u32(vm, site->blob + vm->layout.nmethod_original_pc);
    if (is_native)
        nmethod.point_count = 0;
    bool is_point = nmethod_frames_at_point(&code->methods, &nmethod, pc, &site->frames);
    site->is_described = is_point || is_native;
    if (!is_point)
        nmethod_frames_near(&code->methods, is_native ? NULL : jvm_code_decoder(code), &nmethod, pc,
                            site->key.is_return, &site->frames);
    site->kind = site->frames.count ? CODE_COMPILED : CODE_NONE;
}

static void read_site(struct jvm_code *code, const struct jvm_code_heap *heap,
                      struct jvm_site *site)
{
    struct jvm *vm = code->methods.vm;
    uint64_t pc = site->key.pc;
    site->frames.count = 0;
    site->kind = CODE_NONE;
    if (jvm_range_has(vm->interpreter, pc)) {
        site->kind = CODE_INTERPRETER;
        site->frame_start = site->key.is_return ? 0 : find_frame_start(vm, pc);
        return;
    }
    site->blob = find_blob(vm, heap, pc);
    if (!site->blob)
        return;
    char name[24];
    jvm_memory_string(&vm->memory, jvm_word(vm, site->blob + vm->layout.blob_name), name,
                      sizeof name);
    uint32_t words = jvm_u32(vm, site->blob + vm->layout.blob_frame_size);
    site->frame_size = words < FRAME_SIZE_LIMIT ? words * JVM_WORD : 0;
    if (strcmp(name, "nmethod") == 0 || strcmp(name, "native nmethod") == 0)
        read_compiled(code, site, text_starts_with(name, "native"));
    else if (pc == vm->call_stub_return)
        site->kind = CODE_CALL_STUB;
    else if (pc == jvm_word(vm, vm->symbols.return_barrier))
        site->kind = CODE_RETURN_BARRIER;
    else
        site->kind = text_starts_with(name, "upcall_stub") ? CODE_UPCALL : CODE_STUB;
}

/* Every compilation has a new id, so that tells whether the code is still the same. Stubs are read
 * again, which is as cheap as a check would be. */
static bool is_current(struct jvm *vm, const struct jvm_site *site)
{
    if (site->kind == CODE_COMPILED)
        return is_in_use(vm, site->blob) &&
               jvm_u32(vm, site->blob + vm->layout.nmethod_compile_id) == site->compile_id;
    return site->kind == CODE_INTERPRETER || site->kind == CODE_CALL_STUB;
}

const struct jvm_site *jvm_site_at(struct jvm_code *code, uint64_t pc, bool is_return)
{
    static const struct jvm_site nothing = {.kind = CODE_NONE};
    const struct jvm_code_heap *heap = jvm_code_heap_at(code->methods.vm, pc);
    if (!heap)
        return &nothing;
    struct jvm_site *site;
    struct jvm_site_key key = {pc, is_return};
    HASH_FIND(hh, code->sites, &key, sizeof key, site);
    if (!site) {
        site = mem_zalloc(1, sizeof *site);
        site->key = key;
        HASH_ADD(hh, code->sites, key, sizeof key, site);
    }
    if (!is_current(code->methods.vm, site)) {
        site->has_replaced |= site->kind == CODE_COMPILED;
        read_site(code, heap, site);
        site->first_read = MAX(clock_unix(), code->methods.now);
    }
    return site;
}
