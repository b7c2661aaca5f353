#include "tests/support/corpus/score.h"

#include "tests/support/host.h"

#include "base/text.h"
#include "tests/support/corpus/program.h"

#include <regex.h>
#include <sys/param.h>
#include <unistd.h>

enum { FIRST_SCREEN_LINES = 40, MOST_AT_ONCE = 10, MOST_BUSY_AT_ONCE = 2 };

struct tally {
    int right, all;
};

struct score {
    struct tally hung, healthy, cores;
    int surprises;
};

struct expectation {
    const char *verdict, *certainty, *lines, *says;
};

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        test_fail("not a regular expression: %s", pattern);
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool is_among(const char *word, const char *choices)
{
    return matches(word, test_format("^(%s)$", choices));
}

static char *first_screen(const char *recording)
{
    char *text = run_ok("psample-report --format hang %s", recording), *end = text;
    for (int line = 0; line < FIRST_SCREEN_LINES && *end; line++) {
        end = strchrnul(end, '\n');
        end += *end != '\0';
    }
    *end = '\0';
    return text;
}

static int marked_line(const struct corpus_row *row, const char *marker)
{
    char *rest = read_text(source_path(test_format("fixtures/corpus/%s", row->source)));
    const char *mark = test_format("guilty:%s", marker);
    for (int number = 1; rest; number++) {
        const char *found = strstr(strsep(&rest, "\n"), mark);
        if (found && (found[strlen(mark)] == '\0' || found[strlen(mark)] == ' '))
            return number;
    }
    test_fail("%s: %s has no comment with %s", row->name, row->source, mark);
}

/* NULL if the report is right. */
static const char *find_fault(const struct corpus_row *row, const struct expectation *expected,
                              json_object *report, const char *screen)
{
    const char *verdict = report_text(report, "verdict");
    const char *certainty = report_text(report, "certainty");
    if (!is_among(verdict, expected->verdict))
        return test_format("the verdict is %s, not %s", verdict, expected->verdict);
    if (expected->certainty && !is_among(certainty, expected->certainty))
        return test_format("it is %s, not %s", certainty, expected->certainty);
    for (char *rest = expected->lines ? test_format("%s", expected->lines) : NULL; rest;) {
        const char *place =
            test_format("%s:%d", text_base_name(row->source), marked_line(row, strsep(&rest, ",")));
        if (!matches(screen, test_format("%s([^0-9]|$)", place)))
            return test_format("the first screen lacks %s", place);
    }
    if (expected->says && !matches(screen, expected->says))
        return test_format("nothing on the first screen matches /%s/", expected->says);
    return NULL;
}

static struct expectation expectation_of(const struct corpus_row *row, bool of_core)
{
    if (!of_core)
        return (struct expectation){row->verdict, row->certainty, row->lines, row->says};
    if (strcmp(row->core, "same") == 0)
        return (struct expectation){row->verdict, row->certainty, row->lines, NULL};
    char *certainty = test_format("%s", row->core);
    const char *verdict = strsep(&certainty, "/");
    return (struct expectation){verdict, certainty, row->lines, NULL};
}

static const char *recording_of(const struct corpus_program *program, bool of_core)
{
    return test_format("%s/%s.smp", program->folder, of_core ? "of-core" : "live");
}

static bool is_known_miss(const struct corpus_row *row, const char *how)
{
    return row->miss && (text_starts_with(row->miss, how) || text_starts_with(row->miss, "both") ||
                         (test_is_emulated() && text_starts_with(row->miss, "guest")));
}

static void judge(struct score *score, const struct corpus_program *program, bool of_core,
                  struct child *dump)
{
    const struct corpus_row *row = program->row;
    const char *how = of_core ? "core" : "live";
    struct expectation expected = expectation_of(row, of_core);
    json_object *report = report_finish(dump);
    const char *recording = recording_of(program, of_core);
    const char *screen = expected.lines || expected.says ? first_screen(recording) : NULL;
    const char *fault = find_fault(row, &expected, report, screen);
    bool known = is_known_miss(row, how);

    if (known)
        printf("known miss: %s, %s: %s\n", row->name, how, fault ? fault : "right this time");
    else if (fault)
        printf("WRONG: %s, %s: %s\n", row->name, how, fault);
    if ((fault && !known) || getenv("CORPUS_SHOW"))
        printf("---- %s, %s\n%s\n", row->name, how, screen ? screen : first_screen(recording));
    struct tally *tally = of_core                      ? &score->cores
                          : corpus_row_is_healthy(row) ? &score->healthy
                                                       : &score->hung;
    tally->all++;
    tally->right += !fault && !known;
    score->surprises += fault && !known;
}

typedef ARRAY(struct corpus_row) row_array;

/* Busy programs are put off until `later`, unless that is NULL, so that no crowd of dumps starves
 * them. */
static void check_together(struct score *score, const struct corpus_row *rows, size_t row_count,
                           row_array *later)
{
    struct corpus_program programs[MOST_AT_ONCE];
    struct child *dumps[MOST_AT_ONCE];
    const char *cores[MOST_AT_ONCE] = {0};
    size_t count = 0;
    for (const struct corpus_row *row = rows; row < rows + row_count; row++) {
        struct corpus_program program = corpus_start(row);
        if (program.skipped) {
            printf("left out: %s: %s\n", row->name, program.skipped);
        } else if (program.busy && later) {
            corpus_end(&program);
            ARRAY_PUSH(later, *row);
        } else {
            dumps[count] =
                child_start("psample --dump --json %s -o %s -p %d", row->flags ? row->flags : "",
                            recording_of(&program, false), program.pid);
            programs[count++] = program;
        }
    }
    for (size_t i = 0; i < count; i++) {
        judge(score, &programs[i], false, dumps[i]);
        cores[i] = programs[i].row->core ? corpus_make_core(&programs[i]) : NULL;
        child_kill(programs[i].child);
        if (cores[i])
            dumps[i] = child_start("psample --dump --json --core %s -o %s", cores[i],
                                   recording_of(&programs[i], true));
    }
    for (size_t i = 0; i < count; i++) {
        if (!cores[i])
            continue;
        judge(score, &programs[i], true, dumps[i]);
        require(unlink(cores[i]) == 0);
    }
}

void corpus_check(struct corpus_rows rows)
{
    struct score score = {0};
    row_array busy = {0};
    ARRAY_RESERVE(&busy, rows.count);
    test_own(busy.items);
    for (size_t done = 0; done < rows.count; done += MOST_AT_ONCE)
        check_together(&score, rows.items + done, MIN(rows.count - done, MOST_AT_ONCE), &busy);
    for (size_t done = 0; done < busy.count; done += MOST_BUSY_AT_ONCE)
        check_together(&score, busy.items + done, MIN(busy.count - done, MOST_BUSY_AT_ONCE), NULL);
    printf("corpus: right for %d of %d hung programs, %d of %d healthy ones, %d of %d cores\n",
           score.hung.right, score.hung.all, score.healthy.right, score.healthy.all,
           score.cores.right, score.cores.all);
    fflush(stdout);
    if (score.surprises)
        test_fail("%d reports are wrong, and no known misses", score.surprises);
}

static bool any_row(UNUSED const struct corpus_row *row)
{
    return true;
}

void corpus_check_toolchain(const char *suffix, const char *bin_folder)
{
    /* What an earlier call put in PATH must not stay, even if that test failed. */
    static char *usual_path;
    if (!usual_path)
        usual_path = mem_format("%s", getenv("PATH"));
    setenv("PATH", test_format("%s:%s", bin_folder, usual_path), 1);

    struct corpus_rows all = corpus_read(any_row), chosen = {all.items, 0};
    ARRAY_FOR_EACH(row, &all)
        if (text_ends_with(row->source, suffix))
            chosen.items[chosen.count++] = *row;
    require(chosen.count > 0);
    corpus_check(chosen);
}
