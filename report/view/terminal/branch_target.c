#include "report/view/terminal/branch_target.h"

#include "base/text.h"
#include "resolve/image/demangle.h"

#include <inttypes.h>

static void append_name(struct buffer *out, const char *prefix, const char *name, uint64_t offset)
{
    if (!name)
        return;
    buffer_printf(out, " <%s", prefix);
    text_append_printable(out, name);
    if (offset)
        buffer_printf(out, "+0x%" PRIx64, offset);
    buffer_append_char(out, '>');
}

static void append_code_name(struct resolved_module *module, uint64_t address, struct buffer *out)
{
    struct resolution resolution;
    module_resolve(module, address, &resolution);
    append_name(out, "", resolution.frames[resolution.frame_count - 1].function,
                resolution.function_end ? address - resolution.function_start : 0);
}

/* Rust, and C built with -fno-plt, call through pointers that only a relocation names. */
static void append_relocated_name(struct resolved_module *module, uint64_t slot, struct buffer *out)
{
    struct image *image = module_image(module);
    GElf_Shdr names;
    Elf_Data *relocations = elf_getdata(image_section(image, ".rela.dyn", NULL), NULL);
    Elf_Data *symbols = elf_getdata(image_section(image, ".dynsym", &names), NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int i = 0; relocations && symbols && gelf_getrela(relocations, i, &relocation); i++) {
        if (relocation.r_offset != slot)
            continue;
        int index = (int)(GELF_R_SYM(relocation.r_info) & INT32_MAX);
        if (!index) {
            append_code_name(module, (uint64_t)relocation.r_addend, out);
        } else if (gelf_getsym(symbols, index, &symbol)) {
            const char *name = elf_strptr(image_elf(image), names.sh_link, symbol.st_name);
            CLEANUP_FREE char *readable = name ? demangle_name(name, DEMANGLE_SHORT) : NULL;
            append_name(out, "", readable ?: name, 0);
        }
        return;
    }
}

void branch_target_append(struct resolved_module *module, const struct instruction *instruction,
                          struct buffer *out)
{
    if (instruction->has_target) {
        append_code_name(module, instruction->target, out);
    } else if (instruction->has_slot) {
        uint64_t offset = 0;
        const char *variable = module_data_symbol(module, instruction->slot, &offset);
        if (variable)
            append_name(out, "*", variable, offset);
        else
            append_relocated_name(module, instruction->slot, out);
    }
}
