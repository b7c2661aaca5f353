#include "sampler/inspect/locks/libc.h"

#include "base/text.h"
#include "format/maps.h"
#include "sampler/target/space/code.h"

#include <sys/param.h>

static const struct lock_library *const libraries[] = {&musl_locks, &glibc_locks};

enum { MAJOR = LIBC_VERSION(1, 0, 0), MINOR = LIBC_VERSION(0, 1, 0) };

struct cursor libc_constants(struct image *image)
{
    /* A program's libraries are linked last. */
    enum { SEARCH_LIMIT = 32 << 20 };
    struct cursor bytes = {image_contents(image), image_info(image)->file_size, false};
    GElf_Shdr header;
    if (image_section(image, ".rodata", &header)) {
        cursor_take(&bytes, header.sh_offset);
        bytes = cursor_take(&bytes, header.sh_size);
    }
    cursor_take(&bytes, bytes.left - MIN(bytes.left, SEARCH_LIMIT));
    return bytes;
}

static bool take_number(struct cursor *bytes, unsigned limit, unsigned *number)
{
    size_t before = bytes->left;
    for (*number = 0; bytes->left && *bytes->next >= '0' && *bytes->next <= '9' && *number < limit;)
        *number = *number * 10 + (*cursor_take(bytes, 1).next - '0');
    return bytes->left < before && *number < limit;
}

/* From after the major number's full stop. 0 if that is no version. */
static uint32_t parse_version(struct cursor bytes, unsigned major, bool ends_string)
{
    unsigned minor, patch = 0;
    if (!take_number(&bytes, MAJOR / MINOR, &minor))
        return 0;
    struct cursor rest = bytes;
    if (cursor_byte(&rest) == '.' && take_number(&rest, MINOR, &patch))
        bytes = rest;
    uint8_t end = cursor_byte(&bytes);
    bool has_ended = !bytes.failed && (!end || (!ends_string && (end == '.' || end == ',')));
    return has_ended ? LIBC_VERSION(major, minor, patch) : 0;
}

bool libc_read_versions(struct libc_code *libc, struct cursor bytes, const char *prefix,
                        unsigned major)
{
    char start[64] = "";
    size_t size = !*prefix;
    size += (size_t)snprintf(start + size, sizeof start - size, "%s%u.", prefix, major);
    uint32_t oldest = UINT32_MAX, newest = 0;
    for (const uint8_t *at; bytes.left && (at = memmem(bytes.next, bytes.left, start, size));) {
        cursor_take(&bytes, (size_t)(at - bytes.next) + size);
        uint32_t version = parse_version(bytes, major, !*prefix);
        oldest = version ? MIN(oldest, version) : oldest;
        newest = MAX(newest, version);
    }
    if (newest) {
        libc->oldest = oldest;
        libc->newest = newest;
    }
    return newest;
}

static struct libc_file open_file(struct space *space, const struct mapping *mapping)
{
    const struct region *region = space ? space_find_code(space, mapping->start, true).present : 0;
    return (struct libc_file){text_base_name(mapping->path), mapping->end - mapping->start,
                              region && region->module ? region->module->image : NULL};
}

/* Returns whether the mapping is code of the library. */
static bool read_mapping(struct libc_code *libc, struct space *space, const struct mapping *mapping)
{
    for (size_t i = 0; mapping->executable && i < COUNT_OF(libraries); i++) {
        if ((libc->library && libc->library != libraries[i]) ||
            !libraries[i]->has_file(text_base_name(mapping->path)))
            continue;
        const struct libc_file file = open_file(space, mapping);
        libc->library = libraries[i];
        libraries[i]->read_file(&file, libc);
        return true;
    }
    return false;
}

void libc_find(struct libc_code *libc, const struct target *target, struct space *space)
{
    CLEANUP(buffer_deinit) struct buffer maps = {0};
    if (libc->known || !target_read_maps(target, &maps))
        return;
    libc->known = true;
    struct mapping mapping, program = {0};
    for (char *cursor = buffer_string(&maps); mapping_parse_next(&cursor, &mapping);) {
        /* On i386, libc enters the kernel through the vdso. */
        if (strcmp(mapping.path, "[vdso]") == 0 || read_mapping(libc, space, &mapping))
            ARRAY_PUSH(&libc->ranges, (struct address_range){mapping.start, mapping.end});
        else if (mapping.executable && mapping.inode && !program.inode)
            program = mapping;
    }
    libc->is_static = !libc->library;
    for (size_t i = 0; program.inode && !libc->library && i < COUNT_OF(libraries); i++) {
        const struct libc_file file = open_file(space, &program);
        if (file.image && libraries[i]->read_file(&file, libc))
            libc->library = libraries[i];
    }
}

const struct lock_library *libc_candidate(const struct libc_code *libc, size_t index)
{
    if (!libc->known || libc_is_too_new(libc))
        return NULL;
    if (libc->library)
        return index ? NULL : libc->library;
    return index < COUNT_OF(libraries) ? libraries[index] : NULL;
}

bool libc_has_code_at(const struct libc_code *libc, uint64_t address)
{
    bool has_code = libc->is_static;
    ARRAY_FOR_EACH(range, &libc->ranges)
        has_code |= address >= range->start && address < range->end;
    return has_code;
}

static void append_version(struct buffer *out, uint32_t version)
{
    buffer_printf(out, "%u.%u", version / MAJOR, version % MAJOR / MINOR);
    if (version % MINOR)
        buffer_printf(out, ".%u", version % MINOR);
}

void libc_explain_too_new(const struct libc_code *libc, struct buffer *out)
{
    buffer_printf(out, "its memory was not read: this is %s ", libc->library->name);
    append_version(out, libc->newest);
    buffer_append_string(out, ", and psample knows up to ");
    append_version(out, libc->library->newest_known);
}
