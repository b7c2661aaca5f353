#include "resolve/image/elf_view.h"

#include "base/text.h"

struct elf_view {
    struct buffer headers;
    Elf *elf;
};

static void append_number(struct buffer *out, uint64_t value, size_t size)
{
    value = htole64(value);
    buffer_append(out, &value, size);
}

/* The two classes of ELF have the same fields in the same order, in words of two sizes. */
static void append_file_header(struct buffer *out, const struct image_info *model, size_t sections)
{
    size_t word = model->word_size;
    size_t size = word == 8 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    const uint8_t ident[EI_NIDENT] = {
        ELFMAG0,     ELFMAG1,   ELFMAG2, ELFMAG3, word == 8 ? ELFCLASS64 : ELFCLASS32,
        ELFDATA2LSB, EV_CURRENT};
    buffer_append(out, ident, sizeof ident);
    append_number(out, ET_DYN, 2);
    append_number(out, model->elf_machine, 2);
    append_number(out, EV_CURRENT, 4);
    append_number(out, 0, word);    /* entry */
    append_number(out, 0, word);    /* program headers */
    append_number(out, size, word); /* section headers */
    append_number(out, 0, 4);       /* flags */
    append_number(out, size, 2);
    append_number(out, 0, 4); /* size and count of program headers */
    append_number(out, word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), 2);
    append_number(out, sections, 2);
    append_number(out, sections - 1, 2); /* the section of names */
}

static void append_section_header(struct buffer *out, size_t word, size_t name, unsigned type,
                                  size_t offset, size_t size)
{
    append_number(out, name, 4);
    append_number(out, type, 4);
    append_number(out, 0, word); /* flags */
    append_number(out, 0, word); /* address */
    append_number(out, offset, word);
    append_number(out, size, word);
    append_number(out, 0, 8);    /* link and info */
    append_number(out, 1, word); /* alignment */
    append_number(out, 0, word); /* entry size */
}

static void point_at(Elf_Data *data, const struct view_section *section)
{
    struct cursor bytes = section->bytes;
    /* libdw would run off the end of a string table that lacks its last NUL. */
    while (text_ends_with(section->name, "_str") && bytes.left && bytes.next[bytes.left - 1])
        bytes.left--;
    if (data) {
        data->d_buf = (void *)bytes.next;
        data->d_size = bytes.left;
    }
}

struct elf_view *elf_view_create(const struct image *model, const struct view_section *sections,
                                 size_t count)
{
    size_t used = 0, word = image_info(model)->word_size;
    for (size_t i = 0; i < count; i++)
        used += sections[i].bytes.left > 0;
    if (!used)
        return NULL;

    struct elf_view *view = mem_zalloc(1, sizeof *view);
    struct buffer *out = &view->headers;
    CLEANUP(buffer_deinit) struct buffer names = {0};
    buffer_append_char(&names, '\0');
    append_file_header(out, image_info(model), used + 2);
    append_section_header(out, word, 0, SHT_NULL, 0, 0);
    for (size_t i = 0; i < count; i++) {
        if (!sections[i].bytes.left)
            continue;
        append_section_header(out, word, names.length, SHT_PROGBITS, 0, 1);
        buffer_append(&names, sections[i].name, strlen(sections[i].name) + 1);
    }
    size_t names_offset = out->length + (word == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
    append_section_header(out, word, 0, SHT_STRTAB, names_offset, names.length);
    buffer_append(out, names.data, names.length);

    view->elf = elf_memory(out->data, out->length);
    Elf_Scn *section = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!sections[i].bytes.left)
            continue;
        section = elf_nextscn(view->elf, section);
        /* Which of the two libdw reads depends on its version. */
        point_at(elf_getdata(section, NULL), &sections[i]);
        point_at(elf_rawdata(section, NULL), &sections[i]);
    }
    return view;
}

void elf_view_destroy(struct elf_view *view)
{
    if (!view)
        return;
    elf_end(view->elf);
    buffer_deinit(&view->headers);
    free(view);
}

Elf *elf_view_handle(const struct elf_view *view)
{
    return view ? view->elf : NULL;
}
