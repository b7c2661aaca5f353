/* A module's status, symbols and code. */
#include "resolve/internal.h"

/* x86 decoding that starts in mid-instruction falls into step within a few instructions. */
enum { SWEEP_LIMIT = 128 };

void module_add_problem(struct resolved_module *module, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP_FREE char *problem = mem_vformat(format, arguments);
    va_end(arguments);
    const char *earlier = module->status.problem;
    if (!earlier || !strstr(earlier, problem))
        module->status.problem = resolver_keep(
            module->resolver, earlier ? mem_format("%s; %s", earlier, problem) : TAKE(problem));
}

const char *module_problem(const struct resolved_module *module)
{
    return module->status.problem;
}

static void check_unchanged(struct resolved_module *module, const struct image *image,
                            const char *path)
{
    if (module->overwritten || !image || !image_has_changed(image))
        return;
    module->overwritten = true;
    module_add_problem(module, "%s changed while it was being read", path);
}

bool module_is_intact(struct resolved_module *module)
{
    check_unchanged(module, module->binary, module->status.binary_path);
    check_unchanged(module, module->debug_file, module->status.debug_path);
    return !module->overwritten;
}

struct symbol_table *module_symbols(struct resolved_module *module)
{
    if (!module->symbols) {
        struct image *debug_file = module_debug_file(module);
        module->symbols = symbol_table_create(module->binary, debug_file);
        if (module->binary && image_damage(module->binary))
            module_add_problem(module, "%s: %s", module->status.binary_path,
                               image_damage(module->binary));
    }
    return module->symbols;
}

static void add_dwarf_problem(void *context, const char *problem)
{
    struct resolved_module *module = context;
    module_add_problem(module, "%s: %s", module->status.debug_path, problem);
}

struct debug_info *module_debug_info(struct resolved_module *module)
{
    if (module->debug_info_opened)
        return module->debug_info;
    module->debug_info_opened = true;
    struct image *image = module_debug_file(module) ? module->debug_file : module->binary;
    if (!image || !image_has_debug_section(image, ".debug_info"))
        return NULL;
    struct debug_host host = {
        .context = module,
        .open = module_open_linked,
        .add_problem = add_dwarf_problem,
        .package_path =
            resolver_keep(module->resolver, mem_format("%s.dwp", module->identity.path)),
        .verbatim_paths = module->resolver->settings.verbatim,
    };
    return module->debug_info = debug_info_create(image, &host);
}

const struct module_status *module_status(struct resolved_module *module)
{
    static const char *const tables[] = {[SYMBOLS_DYNSYM] = ".dynsym",
                                         [SYMBOLS_MINIDEBUG] = "MiniDebugInfo",
                                         [SYMBOLS_GO] = ".gopclntab",
                                         [SYMBOLS_SYMTAB] = ".symtab"};
    struct module_status *status = &module->status;
    if (status->source)
        return status;
    const char *table = "DWARF";
    status->detail = DETAIL_LINES;
    if (!module_debug_info(module)) {
        enum symbol_source source = symbol_table_source(module_symbols(module));
        table = tables[source];
        status->detail = source == SYMBOLS_NONE     ? DETAIL_NONE
                         : source == SYMBOLS_DYNSYM ? DETAIL_EXPORTS
                                                    : DETAIL_SYMBOLS;
    }
    const char *path = status->debug_path                          ? status->debug_path
                       : status->binary_origin == ORIGIN_RECORDING ? "the recording"
                                                                   : status->binary_path;
    status->source =
        table ? resolver_keep(module->resolver, mem_format("%s in %s", table, path)) : "none";
    if (!table && !status->problem) {
        status->stripped = true;
        module_add_problem(module, "%s is stripped, and no debug file was found", path);
    }
    return status;
}

void module_read_ahead(struct resolved_module *module)
{
    if (module->binary_sought || !module_is_installed(module))
        return;
    module_debug_info(module);
    module_prepare_shared_code(module);
}

struct image *module_image(struct resolved_module *module)
{
    return module_binary(module) ? module->binary : module_debug_file(module);
}

bool module_load_bias(struct resolved_module *module, uint64_t start, uint64_t offset,
                      bool executable, uint64_t *bias)
{
    struct image *image = module_image(module);
    *bias = start - offset;
    if (image && image_load_bias(image, start, offset, executable, bias))
        return true;
    if (image)
        module_add_problem(module, "%s has no segment where the process had one mapped",
                           image_info(image)->name);
    return false;
}

const uint8_t *module_code(struct resolved_module *module, uint64_t address, size_t *size)
{
    *size = 0;
    return module_binary(module) && module_is_intact(module)
               ? image_bytes_at(module->binary, address, size)
               : NULL;
}

/* False if there is no code to decode. */
static bool open_decoder(struct resolved_module *module)
{
    struct image *binary = module_binary(module);
    if (binary && !module->decoder)
        module->decoder = decoder_create(image_info(binary)->elf_machine);
    return module->decoder && !image_info(binary)->debug_only && module_is_intact(module);
}

bool module_decode(struct resolved_module *module, uint64_t address,
                   struct instruction *instruction)
{
    size_t size;
    const uint8_t *code = open_decoder(module) ? module_code(module, address, &size) : NULL;
    if (code)
        decoder_decode(module->decoder, code, size, address, instruction);
    return code;
}

bool module_call_target(struct resolved_module *module, uint64_t address, uint64_t *target)
{
    struct instruction call;
    if (!module_decode(module, address, &call))
        return false;
    *target = call.target;
    return call.kind == INSTRUCTION_CALL && call.has_target;
}

static bool is_code(const struct image *image, uint64_t address)
{
    const struct image_segment *segment = image_segment_at(image, address);
    return segment && segment->executable;
}

/* Most calls are direct. One whose target is code is no accident of the bytes, and then only a
 * prefix before it could move its start. */
static bool is_plain_direct_call(struct resolved_module *module, const uint8_t *code, size_t size,
                                 const struct instruction *call)
{
    if (!call->has_target || !is_code(module->binary, call->target))
        return false;
    if (size == call->size)
        return true;
    struct instruction longer;
    decoder_decode(module->decoder, code + size - call->size - 1, call->size + 1, call->address - 1,
                   &longer);
    return longer.kind != INSTRUCTION_CALL || longer.size != call->size + 1;
}

static uint64_t function_start(struct resolved_module *module, uint64_t address)
{
    uint64_t start, end;
    if (image_function_bounds(module->binary, address, &start, &end))
        return start;
    const struct symbol *symbol = symbol_table_function_at(module_symbols(module), address);
    return symbol ? symbol->address : 0;
}

enum call_site_kind module_call_site(struct resolved_module *module, uint64_t return_address,
                                     uint64_t *site)
{
    *site = return_address - 1;
    if (!open_decoder(module))
        return CALL_SITE_NO_CODE;
    struct image *binary = module->binary;
    if (!is_code(binary, *site))
        return CALL_SITE_NOT_A_CALL;
    size_t size = return_address - image_segment_at(binary, *site)->address, available;
    size = size < SWEEP_LIMIT ? size : SWEEP_LIMIT;
    const uint8_t *code = image_bytes_at(binary, return_address - size, &available);
    if (!code || available < size)
        return CALL_SITE_NO_CODE;

    struct instruction call;
    if (!decoder_call_before(module->decoder, code, size, return_address, &call))
        return CALL_SITE_NOT_A_CALL;
    if (!is_plain_direct_call(module, code, size, &call)) {
        uint64_t into_function = return_address - function_start(module, *site);
        size_t sweep = into_function < size ? into_function : size;
        if (!decoder_call_in_function(module->decoder, code + size - sweep, sweep, return_address,
                                      &call))
            return CALL_SITE_NOT_A_CALL;
    }
    *site = call.address;
    return CALL_SITE_FOUND;
}
