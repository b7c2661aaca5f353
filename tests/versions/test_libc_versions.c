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

static char *musl_compiler(const struct library *library, const char **libraries)
{
    const char *architecture = library->form & I386 ? "i386" : "amd64";
    const char *machine = library->form & I386 ? "i386" : "x86_64";
    const char *root = first_line(
        run_ok("$SOURCE/scripts/debian-root %s %s musl-dev", library->source, architecture));
    const char *folder = *libraries = test_format("%s/usr/lib/%s-linux-musl", root, machine);
    return test_format("gcc %s -nostdinc -isystem %s/usr/include/%s-linux-musl -B%s -L%s %s",
                       library->form & I386 ? "-m32" : "", root, machine, folder, folder,
                       library->form & STATIC
                           ? "-static -Wl,--eh-frame-hdr,--defsym=_dl_find_object=abort"
                           : test_format("-Wl,--dynamic-linker=%s/libc.so", folder));
}

static struct libc_build build_with(const struct library *library, const char **folder)
{
    const char *compiler =
        library->form & MUSL ? musl_compiler(library, folder) : glibc_compiler(library, folder);
    const char *partly_known = library->form & MUSL ? MUSL_PARTLY_KNOWN : GLIBC_PARTLY_KNOWN;
    /* Readers are found by their calls to a shared library, or by today's form of rwlock. */
    if ((library->form & I386) ||
        ((library->form & STATIC) && text_starts_with(library->source, "2.1")))
        partly_known = test_format("%sbehind-reader ", partly_known);
    const char *command =
        test_format("%s -O1 %s -- -lrt", compiler, library->form & STRIPPED ? "-s" : "");
    return (struct libc_build){fixture_build("libc_waits.c", command),
                               .partly_known = partly_known};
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
    /* A thread's own id is in its descriptor. gdb leaves out the pointer to a 32-bit one, and
     * cannot read the stacks that hold them in the newest glibc. */
    const struct library *library = *state;
    if (!(library->form & I386) && ((library->form & MUSL) || strcmp(library->source, "sid") != 0))
        check_libc_waits(build, "cycles", VIEW_GCORE | VIEW_IN_NAMESPACE);
    check_libc_waits(build, "idle", VIEW_LIVE);
}

/* The copies have no version in their names. */
static struct libc_build build_with_copies(const struct library *library)
{
    const char *folder;
    struct libc_build build = build_with(library, &folder);
    run_ok("mkdir -p copies && cp -L %s/libc.so.6 %s/libpthread.so.0 copies", folder, folder);
    build.program =
        test_format("env 'LD_PRELOAD=copies/libpthread.so.0 copies/libc.so.6' %s", build.program);
    return build;
}

static void deleted(void **state)
{
    struct libc_build build = build_with_copies(*state);
    build.once_ready = "rm copies/*";
    check_libc_waits(build, "held", VIEW_IN_NAMESPACE);
}

/* Without those rights the files are not to be had, and their code is taken from the process. */
static void deleted_with_no_rights(void **state)
{
    test_needs_root();
    struct libc_build build = build_with_copies(*state);
    build.once_ready = "rm copies/*";
    build.runner = "setpriv --bounding-set=-sys_admin,-checkpoint_restore";
    check_libc_waits(build, "held", VIEW_IN_NAMESPACE);
    build_with_copies(*state);
    check_libc_waits(build, "refused", VIEW_LIVE);
}

/* For psample, the same paths lead to this machine's library. */
static void container(void **state)
{
    struct libc_build build = build_with_copies(*state);
    run_ok(
        "mv copies inner && mkdir copies && cp $(ldd /bin/sh | grep -o '/[^ ]*libc.so.6') copies");
    build.program =
        test_format("sh -c 'mount --bind inner copies && exec \"$@\"' - %s", build.program);
    check_libc_waits(build, "held", VIEW_IN_NAMESPACE);
}

static void core_with_no_files(void **state)
{
    struct libc_build build = build_with_copies(*state);
    build.once_ready = "rm copies/*";
    build.partly_known = "*";
    json_object *report = check_libc_waits(build, "held", VIEW_CORE | VIEW_IN_NAMESPACE);
    assert_contains(report_text(report, "threads"), "\"holders\":[1]");
}

/* A real library that calls itself newer. */
static void too_new(void **state)
{
    const struct library *library = *state;
    const char *folder;
    struct libc_build build = build_with(library, &folder);
    const char *version = library->form & MUSL ? "1.2.5" : "2.41";
    const char *newer = library->form & MUSL ? "1.9.0" : "2.99";
    if (library->form & STATIC) {
        copy_with_version(build.program, "program", version, newer);
        build.program = "./program";
    } else if (library->form & MUSL) {
        copy_with_version(test_format("%s/libc.so", folder), "libc.so", version, newer);
        build.program = test_format("./libc.so %s", build.program);
    } else {
        copy_with_version(test_format("%s/libc.so.6", folder), "libc.so.6", version, newer);
        build.program = test_format("env LD_PRELOAD=./libc.so.6 %s", build.program);
    }
    build.partly_known = "*";
    check_libc_waits(build, "held", VIEW_IN_NAMESPACE);
    check_libc_waits(build, "refused", VIEW_LIVE);
    for (enum libc_view view = VIEW_LIVE; view <= VIEW_CORE; view++) {
        json_object *report = check_libc_waits(build, "cycles", view);
        /* With no names on the stacks, not even the kind of a wait is known. */
        if (!(library->form & STRIPPED))
            assert_verdict(report, "blocked");
        assert_string_equal(report_text(report, "certainty"), "suspected");
        assert_contains(report_text(report, "threads"), test_format(" %.3s", newer));
    }
}

/* A busy program, whose rwlock's counts take every value, is no hang, and its locks are found. */
static void contention(void **state)
{
    const char *folder;
    char *program =
        fixture_build("waits.c", test_format("%s -O1 -- -lrt", glibc_compiler(*state, &folder)));
    struct child *child = child_start("%s contention 8", program);
    child_expect(child, "ready");
    for (int i = 0; i < 5; i++)
        assert_string_equal(report_text(report_dump(child->pid), "hung"), "false");
    run_ok("psample -p %d -d 3 -o run.smp", child->pid);
    char *locks = run_ok("psample-report --format locks --json run.smp | tr -d ' \\n'");
    assert_contains(locks, "\"object\":\"first_lock\",\"kind\":\"mutex\"");
    assert_contains(locks, "\"object\":\"table_lock\",\"kind\":\"rwlock\"");
}

#define CASE(function, source, form) \
    HANG_CASE(source " " #form " " #function, function, (&(const struct library){source, form}))
#define LIBRARY(source, form) CASE(waits, source, form)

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
        LIBRARY("trixie", I386 | STATIC | STRIPPED),
        LIBRARY("sid", SHARED),
        LIBRARY("sid", STATIC | STRIPPED),
        LIBRARY("sid", I386),
        LIBRARY("bullseye", MUSL),
        LIBRARY("bookworm", MUSL),
        LIBRARY("trixie", MUSL),
        LIBRARY("sid", MUSL),
        LIBRARY("sid", MUSL | STATIC | STRIPPED),
        LIBRARY("sid", MUSL | I386),
        CASE(deleted, "2.17", SHARED),
        CASE(deleted, "sid", SHARED),
        CASE(deleted_with_no_rights, "2.17", SHARED),
        CASE(deleted_with_no_rights, "2.34", SHARED),
        CASE(container, "2.17", SHARED),
        CASE(container, "2.39", SHARED),
        CASE(core_with_no_files, "2.17", SHARED),
        CASE(core_with_no_files, "sid", SHARED),
        CASE(too_new, "trixie", SHARED),
        CASE(too_new, "trixie", STATIC | STRIPPED),
        CASE(too_new, "trixie", MUSL),
        CASE(contention, "2.17", SHARED),
        CASE(contention, "2.34", SHARED),
        CASE(contention, "sid", SHARED),
    };
    return RUN_TESTS(tests);
}
