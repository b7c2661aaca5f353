/* Each way to hand psample out, used from outside the source tree. */
#include "base/array.h"
#include "base/version.h"
#include "tests/support/packages.h"

#include <unistd.h>

static const char *const programs[] = {"psample", "psample-report", "psample-resolve"};

/* With only the prefix and the system in PATH. */
static void assert_main_job_runs(const char *prefix)
{
    char *path = test_format("export PATH=\"$PWD/%s/bin:/usr/bin:/bin\";", prefix);
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        assert_string_equal(run_ok("%s/bin/%s --version", prefix, programs[i]),
                            test_format("%s " PSAMPLE_VERSION "\n", programs[i]));
    struct child *target = child_start("cat");
    child_send(target, "up\n");
    child_expect(target, "up");
    run_ok("%s psample -s 3 -o run.smp -p %d", path, target->pid);
    assert_matches(run_ok("%s psample-report --format folded run.smp", path), " [0-9]+$");
    assert_contains(run_ok("%s psample --dump --json -p %d", path, target->pid), "\"verdict\"");
}

static void assert_installed(const char *prefix, const char *zsh_folder, const char *man_suffix)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        run_ok(
            "cd %s/share && test -s man/man1/%s.1%s && test -s bash-completion/completions/%s && "
            "test -s zsh/%s/_%s",
            prefix, programs[i], man_suffix, programs[i], zsh_folder, programs[i]);
    run_ok("cd %s/share && test -s man/man5/psample.5%s && test -s doc/psample/docs/traces.md",
           prefix, man_suffix);
}

static void uninstall_undoes_install(void **state UNUSED)
{
    run_ok("mkdir -p 'a root/opt/bin' && touch 'a root/opt/bin/other' && ln -s 'a root/opt' opt");
    make_here("install DESTDIR=\"$PWD/a root\" PREFIX=/opt");
    assert_installed("opt", "site-functions", "");
    assert_main_job_runs("opt");
    make_here("uninstall DESTDIR=\"$PWD/a root\" PREFIX=/opt");
    assert_string_equal(run_ok("find 'a root' -type f -o -name '*psample*'"),
                        "a root/opt/bin/other\n");
}

/* A real zsh on a terminal, since its completion works nowhere else. */
static void zsh_completes(void **state UNUSED)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        run_ok("%s zsh %s >_%s", source_path("packaging/make-completion"), build_path(programs[i]),
               programs[i]);
    write_text("drive",
               "zmodload zsh/zpty\n"
               "zpty shell zsh -f\n"
               "zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; "
               "accept() { print -r -- $BUFFER >>lines; BUFFER=; }; zle -N accept; "
               "bindkey -e; bindkey ^B accept; print set$((1))'\n"
               "zpty -r shell seen '*set1*'\n"
               "zpty -w shell $'psample --unw\\tli\\t\\x02psample-report --form\\tflam\\t\\x02"
               "psample-resolve --call\\t\\x02print end$((1))'\n"
               "zpty -r shell seen '*end1*'\n"
               "zpty -d shell\n");
    run_ok("TERM=xterm zsh -f drive");
    assert_matches(read_text("lines"), "^psample --unwinder=libunwind ?\n"
                                       "psample-report --format=flamegraph ?\n"
                                       "psample-resolve --call-site ?$");
}

static void the_deb_installs_and_runs(void **state UNUSED)
{
    assert_contains(make_here("deb"), "/psample_" PSAMPLE_VERSION "_");
    char *fields = run_ok("dpkg-deb --field *.deb");
    assert_matches(fields, "^Depends: .*libc6 .*libdw1");
    assert_matches(fields, "^Recommends: .*libbabeltrace2-0");
    assert_string_equal(run_ok("dpkg-deb --contents *.deb | awk '{ print $1, $2 }' | sort -u | "
                               "grep -cvE '^(-rw-r--r--|[d-]rwxr-xr-x) root/root$' || true"),
                        "0\n");
    assert_string_equal(run_ok("lintian --fail-on error,warning *.deb"), "");
    char *dpkg = test_format("PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/root\" --log=log "
                             "--force-not-root --force-depends");
    run_ok("mkdir -p root/var/lib/dpkg && %s --install *.deb", dpkg);
    run_ok("cd root && md5sum --check --quiet var/lib/dpkg/info/psample.md5sums");
    assert_installed("root/usr", "vendor-completions", ".gz");
    assert_main_job_runs("root/usr");
    run_ok("%s --purge psample && test ! -e root/usr", dpkg);
}

static void the_static_program_needs_nothing(void **state UNUSED)
{
    if (run_shell("unshare --mount true").status != 0)
        test_skip("mounting /proc in a chroot needs root");
    make_here("static");
    assert_string_equal(run_ok("ls static"), "psample\n");
    struct child *target = child_start("cat");
    child_send(target, "up\n");
    child_expect(target, "up");
    const char *inside =
        "mkdir -p static/proc && unshare --mount sh -c "
        "'mount -t proc proc static/proc && exec \"$@\"' sh chroot static /psample";
    run_ok("%s -s 3 -o /run.smp -p %d", inside, target->pid);
    assert_contains(run_ok("psample-report --format folded static/run.smp"), "__libc_start_main");

    struct run dump = run_shell("%s --dump -p %d", inside, target->pid);
    assert_int_equal(dump.status, 0);
    assert_contains(dump.err, "run: psample-report --format hang psample.smp");
    assert_contains(run_ok("cd static && psample-report --format hang psample.smp"), "read");
}

static void the_static_program_runs_on_a_musl_root(void **state UNUSED)
{
    run_ok("mkdir -p root/lib && cp /lib/ld-musl-$(uname -m).so.1 root/lib");
    check_static_recorder("musl-gcc -O2 -g", "musl", "blocked");
}

/* The one other build: from the archive of a clone, and without the optional libraries. */
static void a_clone_builds_without_optional_libraries(void **state UNUSED)
{
    if (run_shell("git clone -q \"file://$SOURCE\" clone").status != 0)
        test_skip("the source tree is not a git clone of this user's");
    run_ok("cd clone && " OWN_MAKE " dist OUT=.. && tar xf ../psample-" PSAMPLE_VERSION
           ".tar.gz -C ..");
    run_ok("diff -r --exclude=.git clone psample-" PSAMPLE_VERSION);
    const char *command = "cd clone && " OWN_MAKE " CFLAGS=-O0 "
                          "CPPFLAGS='-DWITHOUT_BABELTRACE -DWITHOUT_DEBUGINFOD'";
    /* In parts, so that on a busy machine none comes near the time limit of a command. */
    static const char *const parts[] = {"base format resolve", "sampler", "report"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        run_ok("%s $(find %s -name '*.c' | sed 's|\\(.*\\)c$|build/obj/\\1o|')", command, parts[i]);
    run_ok("%s install PREFIX=\"$PWD/../prefix\"", command);
    run_ok("rm -r clone");
    assert_main_job_runs("prefix");

    struct run trace =
        run_shell("prefix/bin/psample-report %s", source_path("fixtures/ctf/contexts"));
    assert_int_equal(trace.status, 1);
    assert_contains(trace.err, "built without libbabeltrace2");
    assert_contains(run_ok("prefix/bin/psample-report --format syscalls %s",
                           source_path("fixtures/strace/f.log")),
                    "getuid");
    run_ok("strip -o stripped prefix/bin/psample");
    assert_contains(run_shell("DEBUGINFOD_URLS=\"file://$PWD\" prefix/bin/psample-resolve -e "
                              "stripped 0x1000")
                        .err,
                    "libdebuginfod");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(uninstall_undoes_install),
        TEST(zsh_completes),
        TEST(the_deb_installs_and_runs),
        TEST(the_static_program_needs_nothing),
        HANG_TEST(the_static_program_runs_on_a_musl_root),
        TEST(a_clone_builds_without_optional_libraries),
    };
    return RUN_TESTS(tests);
}
