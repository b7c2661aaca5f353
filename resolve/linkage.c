/* The functions that a module gives to the dynamic linker, and those that it takes from it. */
#include "resolve/image/imports.h"
#include "resolve/image/plt.h"
#include "resolve/internal.h"
#include "resolve/tail_calls.h"

void linkage_deinit(struct linkage *linkage)
{
    interner_deinit(&linkage->export_names);
    interner_deinit(&linkage->import_addresses);
    ARRAY_DEINIT(&linkage->exports);
    ARRAY_DEINIT(&linkage->import_names);
}

static void add_export(struct linkage *linkage, const char *name, const GElf_Sym *symbol)
{
    uint32_t id = intern(&linkage->export_names, name, strlen(name), NULL);
    ARRAY_EXTEND_TO(&linkage->exports, (size_t)id + 1);
    struct exported_function *function = &linkage->exports.items[id];
    for (unsigned i = 0; i < function->count; i++) {
        if (function->addresses[i] == symbol->st_value)
            return;
    }
    if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
        function->count == COUNT_OF(function->addresses))
        function->is_uncertain = true;
    else
        function->addresses[function->count++] = symbol->st_value;
}

const struct exported_function *module_exported_function(struct resolved_module *module,
                                                         const char *name)
{
    struct linkage *linkage = &module->linkage;
    GElf_Shdr header;
    Elf_Scn *table = !linkage->exports_read && module_binary(module) && module_is_intact(module)
                         ? image_section(module->binary, ".dynsym", &header)
                         : NULL;
    linkage->exports_read = true;
    Elf_Data *symbols = table ? elf_getdata(table, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *own_name =
            elf_strptr(image_elf(module->binary), header.sh_link, symbol.st_name);
        unsigned type = GELF_ST_TYPE(symbol.st_info);
        if (own_name && symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
            add_export(linkage, own_name, &symbol);
    }
    uint32_t id = intern_find(&linkage->export_names, name, strlen(name));
    return id == INTERN_NONE ? NULL : &linkage->exports.items[id];
}

bool module_exports(struct resolved_module *module, const char *name)
{
    return module_exported_function(module, name);
}

static void add_import_name(struct linkage *linkage, uint64_t address, const char *name)
{
    uint32_t id = intern(&linkage->import_addresses, &address, sizeof address, NULL);
    ARRAY_EXTEND_TO(&linkage->import_names, (size_t)id + 1);
    linkage->import_names.items[id] = name;
}

static void add_slot(void *linkage, const struct import *import)
{
    add_import_name(linkage, import->slot, import->name);
}

static void add_stub(void *linkage, const struct plt_entry *entry)
{
    add_import_name(linkage, entry->address, entry->name);
}

const char *module_imported_name(struct resolved_module *module, uint64_t address)
{
    struct linkage *linkage = &module->linkage;
    if (!linkage->imports_read && module_binary(module) && module_is_intact(module)) {
        imports_for_each(module->binary, add_slot, linkage);
        plt_for_each(module->binary, add_stub, linkage);
    }
    linkage->imports_read = true;
    uint32_t id = intern_find(&linkage->import_addresses, &address, sizeof address);
    return id == INTERN_NONE ? NULL : linkage->import_names.items[id];
}
