#include "resolve/image/go_functions.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

/* The table may leave the start of the code to a relocation. It is that of .text only if Go's own
 * linker made the file, and then the functions fill that section. */
static uint64_t infer_code_start(struct image *image, struct cursor functions, uint64_t count)
{
    enum { SLACK = 64 };
    GElf_Shdr text;
    struct cursor last = cursor_from(functions, count * 8);
    uint64_t size = cursor_unsigned(&last, 4);
    return image_section(image, ".text", &text) && text.sh_size - size < SLACK ? text.sh_addr : 0;
}

bool go_functions_for_each(struct image *image,
                           void (*visit)(void *context, const char *name, uint64_t address,
                                         uint64_t size),
                           void *context)
{
    struct cursor table = image_section_bytes(image, ".gopclntab");
    if (!table.left)
        table = image_section_bytes(image, ".data.rel.ro.gopclntab");
    struct cursor header = table;
    size_t word = image_info(image)->word_size;
    uint64_t magic = (uint32_t)cursor_unsigned(&header, 8), count = cursor_unsigned(&header, word);
    cursor_take(&header, word); /* the number of files */
    uint64_t code = cursor_unsigned(&header, word);
    struct cursor names = cursor_from(table, cursor_unsigned(&header, word));
    cursor_take(&header, 3 * word); /* the tables of units, files and lines */
    struct cursor functions = cursor_from(table, cursor_unsigned(&header, word)), index = functions;
    if (header.failed || (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20))
        return false;
    if (!code && !(code = infer_code_start(image, functions, count)))
        return false;
    for (uint64_t start = cursor_unsigned(&index, 4), end; count; count--, start = end) {
        struct cursor function = cursor_from(functions, cursor_unsigned(&index, 4) + 4);
        const char *name = cursor_string_at(names, cursor_unsigned(&function, 4));
        end = cursor_unsigned(&index, 4);
        if (index.failed || function.failed)
            break;
        if (name[0] && end > start)
            visit(context, name, code + start, end - start);
    }
    return true;
}
