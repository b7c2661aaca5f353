/* One program, built in the common ways, against its own __LINE__. */
#include "base/array.h"
#include "tests/support/call_sites.h"

#define GC "-O2 -g -ffunction-sections -Wl,--gc-sections"
#define SPLIT "build 'gcc -O2 -g -gsplit-dwarf'; "
#define COMPRESS(method) "build 'gcc -O2 -g'; objcopy --compress-debug-sections=" method " program"

static const struct build_variant variants[] = {
    {"gcc -O0", "build 'gcc -O0 -g'", EXPECT_FRAMES, NULL},
    {"gcc with a cold part",
     "build 'gcc -O2 -g -freorder-blocks-and-partition'; nm program | grep -q second_unit.cold",
     EXPECT_FRAMES, NULL},
    {"gcc DWARF 4, not PIE", "build 'gcc -O2 -gdwarf-4 -fno-pie -no-pie'", EXPECT_FRAMES, NULL},
    {"clang -O0", "build 'clang -O0 -g'", EXPECT_FRAMES, NULL},
    {"clang DWARF 5", "build 'clang -O2 -gdwarf-5'", EXPECT_FRAMES, NULL},
    {"clang DWARF 4", "build 'clang -O2 -gdwarf-4'", EXPECT_FRAMES, NULL},
    {"gcc then clang", "build 'gcc -O2 -g' 'clang -O2 -g'", EXPECT_FRAMES, NULL},
    {"clang then gcc", "build 'clang -O2 -g' 'gcc -O2 -g'", EXPECT_FRAMES, NULL},
    {"gcc LTO", "build 'gcc -O2 -g -flto'", EXPECT_FRAMES, NULL},
    {"gcc --gc-sections", "build 'gcc " GC "'", EXPECT_FRAMES, NULL},
    {"clang --gc-sections", "build 'clang " GC "'", EXPECT_FRAMES, NULL},
    {"gold --gc-sections", "build 'gcc -fuse-ld=gold " GC "'", EXPECT_FRAMES, NULL},
    {"static", "build 'gcc -O2 -g -static'", EXPECT_FRAMES, NULL},
    {"gcc .dwo", SPLIT, EXPECT_FRAMES, NULL},
    {"gcc DWARF 4 .dwo", "build 'gcc -O2 -gdwarf-4 -gsplit-dwarf'", EXPECT_FRAMES, NULL},
    {"clang .dwo", "build 'clang -O2 -g -gsplit-dwarf'", EXPECT_FRAMES, NULL},
    {".dwo moved with the program", "mkdir old; cd old; " SPLIT "mv * ..", EXPECT_FRAMES, NULL},
    {".dwo missing", SPLIT "rm *.dwo", EXPECT_LINES, "first.dwo"},
    {".dwo swapped", SPLIT "mv first.dwo x; mv second.dwo first.dwo; mv x second.dwo", EXPECT_LINES,
     "no matching"},
    {".dwo is a FIFO", SPLIT "rm *.dwo; mkfifo first.dwo", EXPECT_LINES, "first.dwo"},
    {"zlib", COMPRESS("zlib"), EXPECT_FRAMES, NULL},
    {".zdebug", COMPRESS("zlib-gnu"), EXPECT_FRAMES, NULL},
    {"zstd", COMPRESS("zstd"), EXPECT_FRAMES, NULL},
    {"symbols only", "build 'gcc -O2'", EXPECT_SYMBOLS, NULL},
    {"stripped", "build 'gcc -O2 -s'", EXPECT_NOTHING, "stripped"},
    {"g++ -O0", "g++ -O0 -g $S/call_sites.cc -o program", EXPECT_FRAMES, NULL},
    {"g++ -O2", "g++ -O2 -g $S/call_sites.cc -o program", EXPECT_FRAMES, NULL},
    {"g++ LTO", "g++ -O2 -g -flto $S/call_sites.cc -o program", EXPECT_FRAMES, NULL},
    {"g++ symbols only", "g++ -O2 $S/call_sites.cc -o program", EXPECT_SYMBOLS, NULL},
    {"clang++", "clang++ -O2 -g $S/call_sites.cc -o program", EXPECT_FRAMES, NULL},
};

int main(void)
{
    return call_sites_run_variants(variants, COUNT_OF(variants));
}
