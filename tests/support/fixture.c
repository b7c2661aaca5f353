#include "tests/support/test.h"

#include "base/hash.h"
#include "base/text.h"

#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

char *fixture_build(const char *source, const char *command)
{
#ifndef __x86_64__
    if (strstr(command, " -m32"))
        test_skip("i386 is for x86");
    if (strstr(command, " -fsplit-stack"))
        test_skip("gcc splits no stacks on this machine");
    if (strcmp(source, "self_recording.c") == 0)
        test_skip("this program is in x86 assembly");
#endif
    char *path = source_path(test_format("fixtures/programs/%s", source));
    char *key = test_format("%s\n%s\n%s", path, command, read_text(path));
    glob_t headers;
    require(glob(source_path("fixtures/programs/*.h"), 0, NULL, &headers) == 0);
    for (size_t i = 0; i < headers.gl_pathc; i++)
        key = test_format("%s\n%s", key, read_text(headers.gl_pathv[i]));
    globfree(&headers);
    char *folder =
        source_path(test_format("build/fixtures/%016" PRIx64, hash_bytes(key, strlen(key))));
    const char *name = text_base_name(source);
    char *program = test_format("%s/%.*s", folder, (int)strcspn(name, "."), name);
    char *done = test_format("%s/.built", folder);
    if (access(done, F_OK) == 0)
        return program;

    const char *split = strstr(command, " -- ");
    int before = (int)(split ? (size_t)(split - command) : strlen(command));
    bool is_c = text_ends_with(source, ".c") || text_ends_with(source, ".cc");
    /* Test programs run side by side, and may want the same fixture. */
    run_ok("mkdir -p '%s' && cd '%s' && exec 9>.lock && flock 9 && { test -e .built ||"
           " { %.*s %s -o '%s' '%s' %s && touch .built; }; }",
           folder, folder, before, command, is_c ? "-D_GNU_SOURCE -pthread" : "", program, path,
           split ? split + strlen(" -- ") : "");
    return program;
}
