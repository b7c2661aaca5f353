/* The walk over DIEs, with libdw's own as the oracle. */
#include "base/cleanup.h"
#include "resolve/dwarf/die_walk.h"
#include "resolve/image/image.h"
#include "tests/support/test.h"

#include <dwarf.h>

/* Reads a DIE and its siblings, and the children of every second one that has any. */
static void check_siblings(struct die_walk *walk, Dwarf_Die die, size_t *count)
{
    do {
        struct walked_die walked;
        Dwarf_Die child;
        require(die_walk_next(walk, &walked) && walked.die.addr == die.addr);
        assert_int_equal(walked.shape.tag, dwarf_tag(&die));
        assert_int_equal(walked.shape.has_addresses,
                         dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges));
        if ((++*count % 2 || walked.shape.tag == DW_TAG_compile_unit) &&
            dwarf_child(&die, &child) == 0) {
            check_siblings(walk, child, count);
            require(die_walk_next(walk, &walked) && !walked.shape.tag);
        } else {
            die_walk_skip_children(walk, &walked);
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void it_meets_the_dies_that_libdw_does(void **state)
{
    run_ok(
        "%s -O2 -g -D_GNU_SOURCE -shared -fPIC $SOURCE/fixtures/programs/call_sites.c -o program",
        (const char *)*state);
    DESTROY(image) struct image *image = NULL;
    require(!image_from_path("program", &image));
    Dwarf *dwarf = dwarf_begin_elf(image_dwarf_elf(image), DWARF_C_READ, NULL);
    size_t count = 0;
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
        CLEANUP(die_walk_deinit) struct die_walk walk;
        die_walk_init(&walk, image_section_bytes(image, ".debug_info"), &root);
        check_siblings(&walk, root, &count);
        require(!walk.rest.left && !walk.rest.failed);
    }
    require(count > 20);
    dwarf_end(dwarf);
}

#define BUILT_BY(command) TEST_CASE(command, it_meets_the_dies_that_libdw_does, command)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BUILT_BY("gcc -gdwarf-2 -gstrict-dwarf"), BUILT_BY("gcc -gdwarf-3 -flto"),
        BUILT_BY("gcc -gdwarf-5 -gdwarf64"), BUILT_BY("clang -gdwarf-5 -ffunction-sections")};
    return RUN_TESTS(tests);
}
