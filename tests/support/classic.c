#include "tests/support/classic.h"

#include "base/array.h"
#include "tests/support/test.h"

#include <regex.h>

#define HEX "[0-9a-f]+"
#define TIME "[0-9]+\\.[0-9]{6}"
#define ATTRIBUTE "(p=[0-9]+|r_[a-z0-9_]+=" HEX "|[a-oqs-z][a-z]*=[^;=\t]*)"
#define FRAME "(" HEX "|\\*|\\*\\+)"

enum { COMMENT, THREAD, MAPPING, SAMPLE, KIND_COUNT };

static const char *const patterns[KIND_COUNT] = {
    [COMMENT] = "^#",
    [THREAD] = "^T: [0-9]+$",
    [MAPPING] = "^M: " HEX "-" HEX " [r-][w-][x-][ps] " HEX " " HEX ":" HEX " [0-9]+( .*)?$",
    [SAMPLE] = "^E: (" TIME "|t=" TIME "(;" ATTRIBUTE ")*)\t(" FRAME " )*" FRAME "?$",
};

struct classic_counts classic_read(const char *text)
{
    regex_t compiled[KIND_COUNT];
    size_t counts[KIND_COUNT] = {0};
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        require(regcomp(&compiled[kind], patterns[kind], REG_EXTENDED | REG_NOSUB) == 0);
    char *rest = test_format("%s", text);
    const char *refused = NULL;
    while (rest && *rest && !refused) {
        const char *line = strsep(&rest, "\n");
        size_t kind = 0;
        while (kind < KIND_COUNT && regexec(&compiled[kind], line, 0, NULL, 0) != 0)
            kind++;
        if (kind == KIND_COUNT || !rest || (kind == SAMPLE && !counts[THREAD]))
            refused = line;
        else
            counts[kind]++;
    }
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        regfree(&compiled[kind]);
    if (refused)
        test_fail("a classic reader refuses: %s", refused);
    return (struct classic_counts){counts[THREAD], counts[MAPPING], counts[SAMPLE]};
}
