/* The build variants that need further linkers, tools, C libraries or languages. */
#include "base/array.h"
#include "tests/support/call_sites.h"

#define DWZ(options) "cp program twin; dwz " options " -m shared.debug program twin; "
#define REFERS_TO_SUPPLEMENT "readelf -wa program | grep -q 'abstract_origin.*ref_sup4'"
#define RUSTC "rustc -g -C relocation-model=static $S/call_sites.rs -o program "
#define GO                                                                             \
    "GOCACHE=\"$PWD/go-cache\" GOPATH=\"$PWD/go\" GOFLAGS= CGO_ENABLED=0 go build -o " \
    "program "
#define MINIDEBUG                                                                         \
    "build 'gcc -O2 -g'; objcopy --only-keep-debug program mini; strip -g mini; xz mini;" \
    "strip program; objcopy --add-section .gnu_debugdata=mini.xz program"

static const struct build_variant variants[] = {
    {"gcc and lld", "build 'gcc -O2 -g -fuse-ld=lld'", EXPECT_FRAMES, NULL},
    {"lld --gc-sections", "build 'clang -O2 -g -ffunction-sections -fuse-ld=lld -Wl,--gc-sections'",
     EXPECT_FRAMES, NULL},
    {"clang LTO", "build 'clang -O2 -g -flto -fuse-ld=lld'", EXPECT_FRAMES, NULL},
    {"clang ThinLTO", "build 'clang -O2 -g -flto=thin -fuse-ld=lld'", EXPECT_FRAMES, NULL},
    {"clang block sections", "build 'clang -O2 -g -fbasic-block-sections=all -fuse-ld=lld'",
     EXPECT_FRAMES, NULL},
    {"DWARF 2", "build 'gcc -O2 -gdwarf-2'", EXPECT_FRAMES, NULL},
    {"64-bit DWARF", "build 'clang -O2 -g -gdwarf64' 'gcc -O2 -g -gdwarf64'", EXPECT_FRAMES, NULL},
    {"type units", "g++ -O2 -gdwarf-4 -fdebug-types-section $S/call_sites.cc -o program",
     EXPECT_FRAMES, NULL},
    {"g++ .dwo", "g++ -O2 -g -gsplit-dwarf $S/call_sites.cc -o program", EXPECT_FRAMES, NULL},
    {"GNU .dwp", "build 'gcc -O2 -gdwarf-4 -gsplit-dwarf'; dwp -o program.dwp *.dwo; rm *.dwo",
     EXPECT_FRAMES, NULL},
    {"DWARF 5 .dwp", "build 'clang -O2 -g -gsplit-dwarf'; llvm-dwp -o program.dwp *.dwo; rm *.dwo",
     EXPECT_FRAMES, NULL},
    {"dwz", "build 'gcc -O2 -g'; " DWZ("") "readelf -S program | grep -q gnu_debugaltlink",
     EXPECT_FRAMES, NULL},
    {"dwz in DWARF 5's form",
     "build 'gcc -O2 -g'; " DWZ("--dwarf-5") "readelf -S program | grep -q debug_sup",
     EXPECT_FRAMES, NULL},
    {"dwz on C++", "g++ -O2 -g $S/call_sites.cc -o program; " DWZ(""), EXPECT_FRAMES, NULL},
    {"dwz on C++ in DWARF 5's form",
     "g++ -O2 -g $S/call_sites.cc -o program; " DWZ("--dwarf-5") REFERS_TO_SUPPLEMENT,
     EXPECT_FRAMES, NULL},
    {"dwz without its shared file", "build 'gcc -O0 -g'; " DWZ("") "rm shared.debug",
     EXPECT_OUTERMOST, "shared.debug was not found"},
    {"MiniDebugInfo", MINIDEBUG, EXPECT_SYMBOLS, NULL},
    {"musl", "build 'musl-gcc -O2 -g'", EXPECT_FRAMES, NULL},
    {"static musl", "build 'musl-gcc -O2 -g -static'", EXPECT_FRAMES, NULL},
    {"i386 gcc", "build 'gcc -m32 -O2 -g -gz'", EXPECT_FRAMES, NULL},
    {"i386 clang", "build 'clang -m32 -O2 -gdwarf-4'", EXPECT_FRAMES, NULL},
    {"Rust", RUSTC "-C opt-level=2", EXPECT_FRAMES, NULL},
    {"Rust v0", RUSTC "-C symbol-mangling-version=v0", EXPECT_FRAMES, NULL},
    {"Go", GO "$S/call_sites.go", EXPECT_FRAMES, NULL},
    {"stripped Go", GO "-ldflags='-s -w' $S/call_sites.go", EXPECT_LINES, NULL},
};

int main(void)
{
    return call_sites_run_variants(variants, COUNT_OF(variants));
}
