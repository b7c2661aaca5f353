#include "sampler/target/core/elf_headers.h"

#include <inttypes.h>
#include <sys/param.h>

static Elf64_Ehdr widen_header(const Elf32_Ehdr *narrow)
{
    return (Elf64_Ehdr){.e_type = narrow->e_type,
                        .e_machine = narrow->e_machine,
                        .e_phoff = narrow->e_phoff,
                        .e_shoff = narrow->e_shoff,
                        .e_phentsize = narrow->e_phentsize,
                        .e_phnum = narrow->e_phnum};
}

static bool read_segment(struct elf_source source, uint64_t offset, bool is_wide, Elf64_Phdr *out)
{
    if (is_wide)
        return elf_source_read(source, offset, out, sizeof *out);
    Elf32_Phdr narrow;
    if (!elf_source_read(source, offset, &narrow, sizeof narrow))
        return false;
    *out = (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                        narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
    return true;
}

/* A count that does not fit the ELF header is in the first section header, at the file's end. If
 * that is cut off, the first segment starts where the table ends. */
static uint64_t read_large_count(struct elf_source source, const Elf64_Ehdr *header, bool is_wide)
{
    uint32_t count;
    size_t place = is_wide ? offsetof(Elf64_Shdr, sh_info) : offsetof(Elf32_Shdr, sh_info);
    if (elf_source_read(source, header->e_shoff + place, &count, sizeof count))
        return count;
    Elf64_Phdr first;
    return read_segment(source, header->e_phoff, is_wide, &first)
               ? (first.p_offset - header->e_phoff) / header->e_phentsize
               : PN_XNUM;
}

struct error *elf_headers_read(struct elf_source source, size_t limit, struct elf_headers *headers)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } raw = {0};
    size_t size = source.read(source.context, source.start, &raw, sizeof raw);
    const unsigned char *identity = raw.wide.e_ident;
    if (memcmp(identity, ELFMAG, SELFMAG) != 0)
        return error_create(size ? "not an ELF file" : "the file is empty");
    if (size < sizeof raw)
        return error_create("cut short in its ELF header");
    bool is_wide = identity[EI_CLASS] == ELFCLASS64;
    if (identity[EI_DATA] != ELFDATA2LSB || (!is_wide && identity[EI_CLASS] != ELFCLASS32))
        return error_create("not a little-endian ELF file of 32 or 64 bits");
    Elf64_Ehdr header = is_wide ? raw.wide : widen_header(&raw.narrow);
    *headers = (struct elf_headers){header.e_type, header.e_machine, is_wide ? 8 : 4, {0}};
    if (!header.e_phnum)
        return NULL;
    if (header.e_phentsize != (is_wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
        return error_create("damaged: its program headers are of %u bytes", header.e_phentsize);
    uint64_t count =
        header.e_phnum == PN_XNUM ? read_large_count(source, &header, is_wide) : header.e_phnum;
    if (count > limit)
        return error_create("damaged: it claims %" PRIu64 " program headers", count);
    for (uint64_t i = 0; i < count; i++) {
        Elf64_Phdr segment;
        if (!read_segment(source, header.e_phoff + i * header.e_phentsize, is_wide, &segment))
            return error_create("cut short or damaged: program header %" PRIu64 " of %" PRIu64
                                " is past its end",
                                i + 1, count);
        ARRAY_PUSH(&headers->segments, segment);
    }
    return NULL;
}

void elf_headers_deinit(struct elf_headers *headers)
{
    ARRAY_DEINIT(&headers->segments);
}

enum note_outcome elf_note_next(struct elf_source source, Elf64_Phdr *rest, struct elf_note *note)
{
    struct {
        Elf64_Nhdr sizes;
        char owner[sizeof note->owner];
    } head = {0};
    if (rest->p_filesz < sizeof head.sizes)
        return NOTES_ENDED;
    if (!elf_source_read(source, rest->p_offset, &head, MIN(sizeof head, rest->p_filesz)))
        return NOTES_CUT;
    uint64_t alignment = rest->p_align == 8 ? 8 : 4;
    uint64_t start = roundup(sizeof head.sizes + head.sizes.n_namesz, alignment);
    if (!head.sizes.n_namesz || start + head.sizes.n_descsz > rest->p_filesz)
        return NOTES_DAMAGED;
    *note = (struct elf_note){
        .type = head.sizes.n_type, .offset = rest->p_offset + start, .size = head.sizes.n_descsz};
    if (head.sizes.n_namesz <= sizeof note->owner)
        memcpy(note->owner, head.owner, head.sizes.n_namesz - 1);
    uint64_t length = MIN(roundup(start + note->size, alignment), rest->p_filesz);
    rest->p_offset += length;
    rest->p_filesz -= length;
    return NOTE_READ;
}
