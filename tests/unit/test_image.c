/* resolve/image/ on its own. This process and its C library serve as real files. */
#include "base/random.h"
#include "format/maps.h"
#include "resolve/image/decoder.h"
#include "resolve/image/demangle.h"
#include "resolve/image/range_index.h"
#include "resolve/image/store.h"
#include "resolve/image/symbols.h"
#include "tests/support/call_sites.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

static struct image *open_image(const char *path)
{
    struct image *image = NULL;
    struct error *error = image_from_path(path, &image);
    if (error)
        test_fail("%s", error->message);
    return image;
}

static const struct link_map *c_library(void)
{
    struct link_map *map;
    require(dlinfo(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map) == 0);
    return map;
}

static uint64_t c_library_address(const char *name)
{
    return (uintptr_t)dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), name) -
           c_library()->l_addr;
}

static void range_index_agrees_with_a_linear_search(void **state UNUSED)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        CLEANUP(range_index_deinit) struct range_index index = {0};
        for (uint32_t i = 0, count = (uint32_t)random_below(&seed, 30); i < count; i++) {
            uint64_t start = random_below(&seed, 100);
            range_index_add(&index, start, start + random_below(&seed, i % 4 ? 8 : 60), i);
        }
        range_index_sort(&index);
        for (uint64_t address = 0; address < 160; address++) {
            const struct indexed_range *found = range_index_find(&index, address);
            uint64_t other = random_below(&seed, 160);
            require(range_index_seek(&index, address) == found);
            if (round % 2)
                require(range_index_seek(&index, other) == range_index_find(&index, other));
            for (size_t i = index.ranges.count; i--;) {
                const struct indexed_range *range = &index.ranges.items[i];
                if (address < range->start || address >= range->end)
                    continue;
                require(found == range);
                found = range_index_next(&index, found, address);
            }
            assert_null(found);
        }
    }
}

static void check_demangled(const char *name, const char *brief, const char *full)
{
    assert_string_equal(test_own(demangle_name(name, DEMANGLE_SHORT)), brief);
    assert_string_equal(test_own(demangle_name(name, DEMANGLE_FULL)), full);
}

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

static void names_are_demangled(void **state UNUSED)
{
    check_demangled("_ZN2ns5QueueIiE4pushERKi.cold", "ns::Queue<int>::push",
                    "ns::Queue<int>::push(int const&) [clone .cold]");
    check_demangled("_Z3maxIiET_S0_S0_", "max<int>", "int max<int>(int, int)");
    check_demangled("_Z4nameB5cxx11v@plt", "name@plt", "name[abi:cxx11]()@plt");
    check_demangled("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h8f2a6c41d09e7b35E",
                    "core::ptr::drop_in_place<u8>", "core::ptr::drop_in_place<u8>");
    check_demangled("_RNvNtCs1234_4shop4cart5total", "shop::cart::total", "shop::cart::total");
    check_demangled(
        "_ZNSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE5clearEv",
        "std::vector<std::string>::clear",
        "std::vector<" STRING ", std::allocator<" STRING " > >::clear()");
    assert_null(demangle_name("main", DEMANGLE_FULL));
    assert_null(demangle_name("_Z", DEMANGLE_FULL));
    assert_null(demangle_name("", DEMANGLE_FULL));
}

static void a_name_that_doubles_at_each_step_stays_mangled(void **state UNUSED)
{
    char *name = test_format("_Z1f1PIiiE");
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        name = test_format("%sS_IS%c_S%c_E", name, *digit, *digit);
    assert_contains(test_own(demangle_name(test_format("%.20s", name), DEMANGLE_FULL)),
                    "P<P<int, int>, P<int, int> >");
    assert_null(demangle_name(name, DEMANGLE_FULL));
}

static void load_bias_is_the_loader_s(void **state UNUSED)
{
    char *path = test_own(realpath(c_library()->l_name, NULL));
    DESTROY(image) struct image *image = open_image(path);
    assert_string_equal(image_info(image)->build_id, build_id_of(path));
    int checked = 0;
    for (char *rest = read_text("/proc/self/maps"), *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const char *cause;
        uint64_t bias;
        if (!mapping_parse(line, &mapping, &cause) || strcmp(mapping.path, path) != 0 ||
            !mapping.executable)
            continue;
        require(image_load_bias(image, mapping.start, mapping.offset, true, &bias));
        assert_int_equal(bias, c_library()->l_addr);
        checked++;
    }
    assert_int_equal(checked, 1);

    uint64_t address = c_library_address("getpid"), offset;
    size_t size;
    assert_memory_equal(image_bytes_at(image, address, &size),
                        (void *)(c_library()->l_addr + address), 8);
    require(image_address_to_offset(image, address, &offset));
    assert_ptr_equal(image_contents(image) + offset, image_bytes_at(image, address, &size));
}

/* lld starts every segment in the file's first page, at an address one page further on. */
static void segments_that_share_a_page_are_told_apart(void **state UNUSED)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        char rest[0x800];
    } file = {
        .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 2},
        .segments = {{PT_LOAD, PF_R, 0, 0, 0, 0x600, 0x600, 0x1000},
                     {PT_LOAD, PF_R | PF_X, 0x600, 0x1600, 0x1600, 0x100, 0x100, 0x1000}},
    };
    DESTROY(image) struct image *image = NULL;
    require(!image_from_memory(&file, sizeof file, "lld", &image));
    uint64_t bias;
    require(image_load_bias(image, 0x7001000, 0, true, &bias) && bias == 0x7000000);
    require(image_load_bias(image, 0x7000000, 0, false, &bias) && bias == 0x7000000);
    require(!image_load_bias(image, 0x7000000, 0x5000, true, &bias));
}

static void check_c_library_names(struct image *image)
{
    static const char *const names[] = {"read",  "write", "malloc", "free",     "open",
                                        "fopen", "poll",  "raise",  "nanosleep"};
    DESTROY(symbol_table) struct symbol_table *table = symbol_table_create(image, NULL);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t address = c_library_address(names[i]), start, end;
        const struct symbol *symbol = symbol_table_function_at(table, address + 1);
        require(symbol && image_function_bounds(image, address + 1, &start, &end));
        assert_string_equal(symbol->name, names[i]);
        assert_int_equal(start, address);
        assert_int_equal(end, address + symbol->size);
    }
    const struct symbol *variable =
        symbol_table_object_at(table, c_library_address("_IO_2_1_stdout_") + 8);
    require(variable);
    assert_string_equal(variable->name, "_IO_2_1_stdout_");
}

static void the_known_alias_is_chosen(void **state UNUSED)
{
    DESTROY(image) struct image *image = open_image(c_library()->l_name);
    check_c_library_names(image);
}

static struct image *without_sections(const char *path)
{
    DESTROY(image) struct image *whole = open_image(path);
    struct image *image = NULL;
    size_t size = image_info(whole)->file_size;
    Elf64_Ehdr *header = test_own(mem_copy(image_contents(whole), size));
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    require(!image_from_memory(header, size, path, &image));
    assert_null(image_section(image, ".dynsym", NULL));
    return image;
}

static void section_headers_are_not_needed(void **state UNUSED)
{
    DESTROY(image) struct image *image = without_sections(c_library()->l_name);
    check_c_library_names(image);

    write_text(
        "a.c",
        "int one(void) { return 1; } int two(void) { return 2; } int six(void) { return 6; }");
    run_ok("gcc -shared -Wl,--hash-style=gnu a.c -o a.so");
    DESTROY(image) struct image *small = without_sections("a.so");
    DESTROY(symbol_table) struct symbol_table *table = symbol_table_create(small, NULL);
    require(symbol_table_find(table, "one") && symbol_table_find(table, "two") &&
            symbol_table_find(table, "six"));
}

static void plt_entries_are_named_as_objdump_names_them(void **state)
{
    write_text("a.c", "#include <stdio.h>\n#include <stdlib.h>\n"
                      "int main(int c, char **v) { puts(*v); fflush(0); return system(v[c]); }");
    char *rest = run_ok(
        "gcc a.c %s && objdump -d a.out | sed -n 's/^\\(.*\\) <\\([a-z_]*@plt\\)>:$/\\1 \\2/p'",
        (const char *)*state);
    require(count_occurrences(rest, "\n") >= 3);
    DESTROY(image) struct image *image = open_image("a.out");
    DESTROY(symbol_table) struct symbol_table *table = symbol_table_create(image, NULL);
    while (rest && *rest) {
        uint64_t address = strtoull(strsep(&rest, " "), NULL, 16);
        const struct symbol *symbol = symbol_table_function_at(table, address + 5);
        require(symbol && symbol->address == address);
        assert_string_equal(symbol->name, strsep(&rest, "\n"));
    }
}

static void the_vdso_has_names(void **state UNUSED)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        test_skip("no vdso");
    struct resolved_module *module = call_sites_module(
        NULL, (struct module_identity){.path = "[vdso]",
                                       .contents = header,
                                       .contents_size =
                                           header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)});
    uint64_t address;
    struct resolution resolution;
    require(module_symbol_address(module, "__vdso_clock_gettime", &address));
    module_resolve(module, address, &resolution);
    assert_string_equal(resolution.frames[resolution.frame_count - 1].function,
                        "__vdso_clock_gettime");
    assert_int_equal(module_status(module)->binary_origin, ORIGIN_RECORDING);
    call_sites_release();
}

/* The C library has over a thousand AVX-512 instructions that capstone 4 does not know. */
static void a_sweep_of_the_c_library_agrees_with_objdump(void **state UNUSED)
{
    DESTROY(image) struct image *image = open_image(c_library()->l_name);
    DESTROY(decoder) struct decoder *decoder = decoder_create(EM_X86_64);
    char *rest = run_ok("objdump -dz --insn-width=16 -j .text '%s' | grep '^ *[0-9a-f]*:.'",
                        c_library()->l_name);
    size_t count = 0;
    for (char *line; (line = strsep(&rest, "\n")) && *line; count++) {
        uint64_t address = strtoull(strsep(&line, "\t"), NULL, 16);
        const char *bytes = strsep(&line, "\t");
        size_t size = 0, available;
        while (bytes[3 * size] > ' ')
            size++;
        if (strncmp(bytes, "9b ", 3) == 0) /* objdump joins fwait to what follows */
            continue;
        const uint8_t *code = image_bytes_at(image, address, &available);
        struct instruction found, call;
        decoder_decode(decoder, code, available, address, &found);
        bool is_call = strstr(line, "call ");
        if (found.size != size || (found.kind == INSTRUCTION_CALL) != is_call ||
            (line[0] == 'j' && found.kind != INSTRUCTION_JUMP &&
             found.kind != INSTRUCTION_CONDITIONAL_JUMP))
            test_fail("%s: size %u, kind %d", line, found.size, found.kind);
        if (found.has_target && !strstr(line, test_format(" %jx <", (uintmax_t)found.target)))
            test_fail("%s: target %jx", line, (uintmax_t)found.target);
        if (is_call)
            require(decoder_call_before(decoder, code + size - 15, 15, address + size, &call));
    }
    require(count > 100000);
}

#define CODE(bytes) (const uint8_t *)(bytes), sizeof(bytes) - 1

static void check_instruction(struct decoder *decoder, const uint8_t *code, size_t size,
                              const char *mnemonic)
{
    uint8_t padded[32] = {0};
    struct instruction instruction;
    memcpy(padded, code, size);
    decoder_decode(decoder, padded, sizeof padded, 0, &instruction);
    assert_int_equal(instruction.size, size);
    assert_string_equal(instruction.mnemonic, mnemonic);
}

static void what_capstone_misreads_is_corrected(void **state UNUSED)
{
    DESTROY(decoder) struct decoder *decoder = decoder_create(EM_X86_64);
    check_instruction(decoder, CODE("\xf3\x48\x0f\xae\xe9"), "incssp");
    check_instruction(decoder, CODE("\xf3\x0f\xc7\xf8"), "rdpid");
    check_instruction(decoder, CODE("\x66\x0f\xae\xf1"), "tpause");
    check_instruction(decoder, CODE("\x67\x0f\xb9\x40\x16"), "ud1");
    check_instruction(decoder, CODE("\x06"), ".byte");
    assert_null(decoder_create(EM_SPARC));
}

static void the_call_before_an_address_is_found(void **state UNUSED)
{
    DESTROY(decoder) struct decoder *decoder = decoder_create(EM_X86_64);
    struct instruction call;
    require(decoder_call_before(decoder, CODE("\x90\xe8\x10\0\0\0"), 0x1000, &call));
    require(call.address == 0xffb && call.has_target && call.target == 0x1010);
    require(decoder_call_before(decoder, CODE("\xff\x15\x20\0\0\0"), 0x1000, &call));
    require(!call.has_target && call.has_slot && call.slot == 0x1020);
    require(!decoder_call_before(decoder, CODE("\x90\x90\x0f\x05"), 0x1000, &call));

    /* 41 is a prefix in the first, and an operand of mov in the second. */
    require(decoder_call_in_function(decoder, CODE("\x90\x41\xff\xd0"), 0x1000, &call) &&
            call.size == 3);
    require(decoder_call_in_function(decoder, CODE("\xb0\x41\xff\xd0"), 0x1000, &call) &&
            call.size == 2);
    require(!decoder_call_in_function(decoder, CODE("\xb8\0\0\xff\xd0"), 0x1000, &call));
}

static void store_keys_are_safe_in_a_path(void **state UNUSED)
{
    assert_string_equal(test_own(store_key("ab12cd", "/bin/x", 1, 2)), "ab12cd");
    assert_matches(test_own(store_key("../../etc", "/bin/x", 10, 20)), "^file-[0-9a-f]{16}-10-20$");
    assert_string_equal(test_own(store_default_directory()),
                        test_format("%s/psample/store", getenv("XDG_CACHE_HOME")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(range_index_agrees_with_a_linear_search),
        TEST(names_are_demangled),
        TEST(a_name_that_doubles_at_each_step_stays_mangled),
        TEST(load_bias_is_the_loader_s),
        TEST(segments_that_share_a_page_are_told_apart),
        TEST(the_known_alias_is_chosen),
        TEST(section_headers_are_not_needed),
        TEST_CASE("lazy PLT", plt_entries_are_named_as_objdump_names_them, ""),
        TEST_CASE("PLT with IBT", plt_entries_are_named_as_objdump_names_them,
                  "-fcf-protection -Wl,-z,ibtplt"),
        TEST_CASE("PLT by gold", plt_entries_are_named_as_objdump_names_them,
                  "-no-pie -fuse-ld=gold"),
        TEST(the_vdso_has_names),
        TEST(a_sweep_of_the_c_library_agrees_with_objdump),
        TEST(what_capstone_misreads_is_corrected),
        TEST(the_call_before_an_address_is_found),
        TEST(store_keys_are_safe_in_a_path),
    };
    return RUN_TESTS(tests);
}
