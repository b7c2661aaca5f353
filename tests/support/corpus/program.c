#include "tests/support/corpus/program.h"

#include "base/hash.h"
#include "base/text.h"
#include "tests/support/cores.h"
#include "tests/support/target.h"

#include <glob.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

/* The commands are shell, with $source, $name (its base without the suffix), $folder and $flags. */
static const struct language {
    const char *suffix, *compiler, *default_flags, *build, *run;
} languages[] = {
    {".c", "gcc", "-O2 -g", "gcc -D_GNU_SOURCE -pthread -o $name $source $flags", "$folder/$name"},
    {".cc", "g++", "-O2 -g", "g++ -pthread -o $name $source $flags", "$folder/$name"},
    {".rs", "rustc", "-O -g", "rustc --edition 2021 $flags -o $name $source", "$folder/$name"},
    {".go", "go", "", "GOCACHE=$SOURCE/build/go-cache go build $flags -o $name $source",
     "$folder/$name"},
    {".java", "javac", "", "javac -g -d . $source",
     "java -Xmx64m -XX:-UsePerfData $flags -cp $folder $name"},
    {".py", NULL, "", NULL, "python3 -B $flags $source"},
    {".js", NULL, "", NULL, "node $flags $source"},
    {".sh", NULL, "", NULL, "bash $flags $source"},
};

static const struct language *language_of(const struct corpus_row *row)
{
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (text_ends_with(row->source, languages[i].suffix))
            return &languages[i];
    test_fail("%s: no language has the suffix of %s", row->name, row->source);
}

static const char *find_in_path(const char *program)
{
    for (char *rest = test_format("%s", getenv("PATH")); rest;) {
        const char *path = test_format("%s/%s", strsep(&rest, ":"), program);
        if (access(path, X_OK) == 0)
            return path;
    }
    test_fail("%s is not in PATH", program);
}

static const char *build_folder(const struct language *language, const char *source,
                                const char *flags)
{
    const char *key =
        test_format("%s\n%s\n%s\n%s\n%s", find_in_path(language->compiler), language->build,
                    strstr(language->build, "$flags") ? flags : "", source, read_text(source));
    glob_t headers;
    require(glob(source_path("fixtures/*/*.h"), 0, NULL, &headers) == 0);
    for (size_t i = 0; i < headers.gl_pathc; i++)
        key = test_format("%s\n%s", key, read_text(headers.gl_pathv[i]));
    globfree(&headers);
    return source_path(test_format("build/fixtures/%016" PRIx64, hash_bytes(key, strlen(key))));
}

/* Returns the assignments that the language's commands need. */
static const char *build(const struct corpus_row *row, const struct language *language)
{
    const char *source = source_path(test_format("fixtures/corpus/%s", row->source));
    const char *flags = row->build ? row->build : language->default_flags;
    const char *folder = language->build ? build_folder(language, source, flags) : "";
    const char *name = text_base_name(source);
    const char *variables = test_format("source='%s' name='%.*s' folder='%s' flags='%s'", source,
                                        (int)strcspn(name, "."), name, folder, flags);
    if (language->build && access(test_format("%s/.built", folder), F_OK) != 0)
        run_ok("%s; mkdir -p $folder && cd $folder && exec 9>.lock && flock 9 &&"
               " { test -e .built || { %s && touch .built; }; }",
               variables, language->build);
    return variables;
}

struct corpus_program corpus_start(const struct corpus_row *row)
{
    const struct language *language = language_of(row);
    struct corpus_program program = {.row = row, .folder = row->name};
    require(mkdir(program.folder, 0755) == 0);
    const char *script = test_format("%s/.start", program.folder);
    write_text(script,
               test_format("%s; cd %s && exec %s %s\n", build(row, language), program.folder,
                           language->run, row->arguments ? row->arguments : ""));
    program.child =
        yama_restricts()
            ? child_start("env LD_PRELOAD=%s sh %s",
                          fixture_build("open_to_ptrace.c", "gcc -O2 -shared -fPIC"), script)
            : child_start("sh %s", script);

    const char *words;
    do {
        words = child_expect(program.child, "");
        if (text_starts_with(words, "skip ")) {
            program.skipped = words + strlen("skip ");
            return program;
        }
    } while (!text_starts_with(words, "ready"));
    const char *other = strstr(words, "pid=");
    program.pid = other ? (pid_t)strtol(other + strlen("pid="), NULL, 10) : program.child->pid;
    program.busy = strstr(words, "busy");
    if (program.busy)
        await_computing(program.pid);
    else if (!strstr(words, "now"))
        await_quiet(program.pid);
    return program;
}

void corpus_end(const struct corpus_program *program)
{
    child_kill(program->child);
    run_ok("rm -rf %s", program->folder);
}

const char *corpus_make_core(const struct corpus_program *program)
{
    /* The kernel is far quicker than gcore, but Go catches every signal that would ask it. */
    bool by_signal =
        program->pid == program->child->pid && !text_ends_with(program->row->source, ".go");
    require(chdir(program->folder) == 0);
    const char *core = by_signal && kernel_writes_cores() ? core_at_end(program->child, SIGABRT)
                                                          : core_by_gcore(program->pid);
    require(chdir("..") == 0);
    return test_format("%s/%s", program->folder, core);
}
