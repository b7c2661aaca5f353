#include "tests/support/shares.h"

#include <math.h>
#include <stdlib.h>

enum { HOTTEST = 10 };

/* Lines of "PERCENT FUNCTION", the hottest first. Time in the kernel goes to the code that entered
 * it. */
static char *list_shares(const char *recording, const char *thread_glob)
{
    const char *drop_kernel_frames =
        "/^E: / && match($1, /;k=[0-9]+/) { n = substr($1, RSTART + 3, RLENGTH - 3); "
        "sub(/;k=[0-9]+/, \"\", $1); sub(/;i=[0-9,]+/, \"\", $1); "
        "while (n-- > 0) sub(/^[^ ]+ ?/, \"\", $2); if ($2 == \"\") next } { print }";
    const char *add_up_leaves =
        "{ n = $NF; sub(/ [0-9]+$/, \"\"); sub(/.*;/, \"\"); self[$0] += n; all += n } "
        "END { for (name in self) printf \"%f %s\\n\", 100 * self[name] / all, name }";
    return run_ok("awk -F'\\t' -v OFS='\\t' '%s' %s | "
                  "psample-report --no-debuginfod --state cpu --thread '%s' --format folded - | "
                  "awk '%s' | sort -rn",
                  drop_kernel_frames, recording, thread_glob, add_up_leaves);
}

static double share_in(const char *shares, const char *function)
{
    char *rest = test_format("%s", shares);
    for (char *line, *name; (line = strsep(&rest, "\n")) && *line;) {
        double share = strtod(line, &name);
        if (strcmp(name + 1, function) == 0)
            return share;
    }
    return 0;
}

double cpu_share_of(const char *recording, const char *function)
{
    return share_in(list_shares(recording, "*"), function);
}

struct share_gap share_gap_between(const char *reference_recording, const char *recording,
                                   const char *thread_glob)
{
    char *reference = list_shares(reference_recording, thread_glob),
         *shares = list_shares(recording, thread_glob), *line;
    struct share_gap worst = {.points = -1};
    for (int rank = 0; rank < HOTTEST && (line = strsep(&reference, "\n")) && *line; rank++) {
        char *name;
        struct share_gap gap = {.reference = strtod(line, &name)};
        gap.function = name + 1;
        gap.share = share_in(shares, gap.function);
        gap.points = fabs(gap.share - gap.reference);
        if (gap.points > worst.points)
            worst = gap;
    }
    require(worst.function);
    return worst;
}

const char *without_perf(void)
{
    return fixture_build("forbid_perf.c", "gcc -O2");
}
