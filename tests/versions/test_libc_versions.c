/* Every kind of wait, with each real C library. conda-forge's are those of CentOS, AlmaLinux and
 * Rocky Linux, so they have Red Hat's changes. Debian's sid has whatever is newest: when it fails
 * here for being too new, see GLIBC_NEWEST. */
#include "tests/support/libc_waits.h"

#include "base/array.h"
#include "base/text.h"

#include <unistd.h>

enum form { SHARED = 0, STATIC = 1, STRIPPED = 2, I386 = 4, MUSL = 8 };

struct library {
    const char *source; /* a version of conda-forge's sysroot, or a suite of Debian */
    enum form form;
};

static char *first_line(char *text)
{
    return strsep(&text, "\n");
}

/* Returns the compiler's command, and gives the folder of the shared libraries. */
static char *glibc_compiler(const struct library *library, const char **folder)
{
    const char *root, *archives;
    if (text_starts_with(library->source, "2.")) {
        root = first_line(run_ok(
            "echo $($SOURCE/scripts/conda-prefix sysroot_linux-64=%s)/*/sysroot", library->source));
        *folder = test_format("%s/lib64", root);
        archives = test_format("%s/usr/lib64", root);
    } else {
        root = first_line(run_ok("$SOURCE/scripts/debian-root %s amd64 libc6-dev libc6-dev-i386 "
                                 "musl-dev",
                                 library->source));
        archives =
            test_format("%s/usr/%s", root, library->form & I386 ? "lib32" : "lib/x86_64-linux-gnu");
        *folder = test_format("%s/lib32", root);
        if (!(library->form & I386) || access(*folder, F_OK) != 0)
            *folder = archives;
    }
    const char *loader = library->form & I386 ? "ld-linux.so.2" : "ld-linux-x86-64.so.2";
    /* This machine's libgcc wants a function that is new in 2.35, but only to throw. */
    const char *link = library->form & STATIC
                           ? "-static -Wl,--defsym=_dl_find_object=abort"
                           : test_format("-Wl,--dynamic-linker=%s/%s,-rpath=%s,--disable-new-dtags",
                                         *folder, loader, *folder);
    return test_format(
        "gcc %s --sysroot=%s -idirafter %s/usr/include/x86_64-linux-gnu -B%s -L%s %s",
        library->form & I386 ? "-m32" : "", root, root, archives, archives, link);
}

static char *musl_compiler(const struct library *library)
{
    const char *architecture = library->form & I386 ? "i386" : "amd64";
    const char *machine = library->form & I386 ? "i386" : "x86_64";
    const char *root = first_line(
        run_ok("$SOURCE/scripts/debian-root %s %s musl-dev", library->source, architecture));
    const char *folder = test_format("%s/usr/lib/%s-linux-musl", root, machine);
    return test_format("gcc %s -nostdinc -isystem %s/usr/include/%s-linux-musl -B%s -L%s %s",
                       library->form & I386 ? "-m32" : "", root, machine, folder, folder,
                       library->form & STATIC
                           ? "-static -Wl,--eh-frame-hdr,--defsym=_dl_find_object=abort"
                           : test_format("-Wl,--dynamic-linker=%s/libc.so", folder));
}

static struct libc_build build_with(const struct library *library, const char **folder)
{
    const char *compiler =
        library->form & MUSL ? musl_compiler(library) : glibc_compiler(library, folder);
    const char *partly_known = library->form & MUSL ? MUSL_PARTLY_KNOWN : GLIBC_PARTLY_KNOWN;
    /* Readers are found by their calls to a shared library, or by today's form of rwlock. */
    if ((library->form & STATIC) && text_starts_with(library->source, "2.1"))
        partly_known = test_format("%sbehind-reader ", partly_known);
    return (struct libc_build){
        fixture_build("libc_waits.c", test_format("%s -O1 %s -- -lrt", compiler,
                                                  library->form & STRIPPED ? "-s" : "")),
        partly_known};
}

static void waits(void **state)
{
    static const enum libc_view views[] = {VIEW_LIVE, VIEW_CORE, VIEW_IN_NAMESPACE,
                                           VIEW_CORE | VIEW_IN_NAMESPACE};
    const char *folder;
    const struct libc_build build = build_with(*state, &folder);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        check_libc_waits(build, "held", views[i]);
        check_libc_waits(build, "cycles", views[i]);
        check_libc_waits(build, "refused", views[i]);
    }
    check_libc_waits(build, "idle", VIEW_LIVE);
}

#define LIBRARY(source, form) \
    HANG_CASE(source " " #form, waits, (&(const struct library){source, form}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        LIBRARY("2.12", SHARED),
        LIBRARY("2.12", STATIC | STRIPPED),
        LIBRARY("2.17", SHARED),
        LIBRARY("2.17", STATIC),
        LIBRARY("2.17", STATIC | STRIPPED),
        LIBRARY("2.28", SHARED),
        LIBRARY("2.28", STATIC | STRIPPED),
        LIBRARY("2.34", SHARED),
        LIBRARY("2.34", STATIC | STRIPPED),
        LIBRARY("2.39", SHARED),
        LIBRARY("2.39", STATIC | STRIPPED),
        LIBRARY("bullseye", SHARED),
        LIBRARY("bullseye", STATIC | STRIPPED),
        LIBRARY("bullseye", I386),
        LIBRARY("bookworm", SHARED),
        LIBRARY("bookworm", STATIC | STRIPPED),
        LIBRARY("bookworm", I386),
        LIBRARY("bookworm", I386 | STATIC | STRIPPED),
        LIBRARY("trixie", SHARED),
        LIBRARY("trixie", STATIC | STRIPPED),
        LIBRARY("trixie", I386),
        LIBRARY("sid", SHARED),
        LIBRARY("sid", STATIC | STRIPPED),
        LIBRARY("sid", I386),
        LIBRARY("sid", I386 | STATIC | STRIPPED),
        LIBRARY("bullseye", MUSL),
        LIBRARY("bookworm", MUSL),
        LIBRARY("trixie", MUSL),
        LIBRARY("sid", MUSL),
        LIBRARY("sid", MUSL | STATIC | STRIPPED),
        LIBRARY("sid", MUSL | I386),
    };
    return RUN_TESTS(tests);
}
