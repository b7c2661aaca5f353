/* The file into which dwz moves what several binaries have in common. */
#include "resolve/dwarf/internal.h"
#include "resolve/image/store.h"

bool dwarf_file_open(struct dwarf_file *file, struct image *image)
{
    Elf *elf = image_dwarf_elf(image);
    *file = (struct dwarf_file){image, elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL,
                                image_section_bytes(image, ".debug_info")};
    return file->dwarf;
}

/* libdw looks for the target of DWARF 5's form in the wrong file. GNU's form is stored alike. */
bool follow_reference(Dwarf_Attribute *reference, Dwarf_Die *target)
{
    if (!reference)
        return false;
    Dwarf_Attribute usable = *reference;
    if (usable.form == DW_FORM_ref_sup4 || usable.form == DW_FORM_ref_sup8) {
        uint8_t offset_size;
        if (dwarf_cu_info(usable.cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_size) != 0 ||
            offset_size != (usable.form == DW_FORM_ref_sup4 ? 4 : 8))
            return false;
        usable.form = DW_FORM_GNU_ref_alt;
    }
    return dwarf_formref_die(&usable, target);
}

/* DWARF 5's own form of the link, which both files carry. Returns the checksum. */
static struct cursor read_standard_link(struct image *image, const char **path)
{
    struct cursor link = cursor_from(image_section_bytes(image, ".debug_sup"), 3);
    *path = cursor_string(&link);
    return cursor_take(&link, cursor_uleb(&link));
}

static bool has_checksum(struct image *image, struct cursor wanted)
{
    const char *path;
    struct cursor found = read_standard_link(image, &path);
    return wanted.left && found.left == wanted.left &&
           memcmp(found.next, wanted.next, found.left) == 0;
}

void debug_info_open_supplement(struct debug_info *info)
{
    struct cursor id = image_section_bytes(info->main.image, ".gnu_debugaltlink");
    bool by_build_id = id.left;
    const char *path = cursor_string(&id);
    if (!by_build_id)
        id = read_standard_link(info->main.image, &path);
    if (!path[0])
        return;
    CLEANUP_FREE char *build_id =
        by_build_id ? build_id_from_bytes(
                          id.next, id.left < IMAGE_BUILD_ID_LIMIT ? id.left : IMAGE_BUILD_ID_LIMIT)
                    : NULL;
    bool exhausted = false;
    for (unsigned attempt = 0; !exhausted; attempt++) {
        struct image *image =
            info->host.open(info->host.context, path, build_id, attempt, &exhausted);
        if (image && (by_build_id || has_checksum(image, id)) &&
            dwarf_file_open(&info->supplement, image)) {
            dwarf_setalt(info->main.dwarf, info->supplement.dwarf);
            return;
        }
        image_destroy(image);
    }
    info->supplement = (struct dwarf_file){0};
    debug_info_add_problem(
        info, "its shared debug file %s was not found, so inlined functions may lack names", path);
}
