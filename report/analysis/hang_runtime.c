#include "report/analysis/hang_runtime.h"

#include <fnmatch.h>

/* `language` is as in a runtime record, `modules` are globs, and `function` is on every stack. */
static const struct known_runtime {
    const char *name, *tool, *language, *modules[4], *function;
} known_runtimes[] = {
    {"Python", "py-spy dump", "python", {"python[23]*", "python", "libpython*", "*pypy*"}, NULL},
    {"Go", "dlv attach", "go", {NULL}, "runtime.mstart*"},
    {"Java", "jstack", "java", {"libjvm.so", "libj9vm*"}, NULL},
    {"Node.js", "node inspect -p", NULL, {"node", "nodejs", "libnode.so*"}, NULL},
    {"Ruby", "rbspy snapshot", NULL, {"ruby", "ruby[0-9]*", "libruby*"}, NULL},
    {"Erlang", "erl -remsh", NULL, {"beam.smp", "beam"}, NULL},
    {"PHP", "phpspy", NULL, {"php", "php[0-9]*", "php-fpm*", "libphp*"}, NULL},
    {"Perl", "perl -d", NULL, {"perl", "perl5*", "libperl*"}, NULL},
    {".NET", "dotnet-stack report", NULL, {"libcoreclr.so"}, NULL},
    {"Lua", "debug.traceback()", NULL, {"lua", "lua5*", "luajit*"}, NULL},
};

bool hang_runtime_schedules_tasks(const struct profile_process *process)
{
    const char *language = process->runtime.language;
    return language && strcmp(language, "go") == 0 &&
           (process->task_list.record.language || !process->runtime.problem);
}

static const struct known_runtime *runtime_of_module(const struct profile_module *module)
{
    for (size_t i = 0; i < COUNT_OF(known_runtimes) && module->kind == MODULE_FILE; i++) {
        const struct known_runtime *known = &known_runtimes[i];
        for (size_t j = 0; j < COUNT_OF(known->modules) && known->modules[j]; j++) {
            if (fnmatch(known->modules[j], module->name, 0) == 0)
                return known;
        }
    }
    return NULL;
}

static const struct known_runtime *runtime_of_function(const struct profile_function *function)
{
    for (size_t i = 0; i < COUNT_OF(known_runtimes); i++) {
        const char *pattern = known_runtimes[i].function;
        if (pattern && fnmatch(pattern, function->name, 0) == 0)
            return &known_runtimes[i];
    }
    return NULL;
}

static const struct known_runtime *runtime_of_language(const char *language)
{
    for (size_t i = 0; i < COUNT_OF(known_runtimes); i++) {
        if (known_runtimes[i].language && strcmp(known_runtimes[i].language, language) == 0)
            return &known_runtimes[i];
    }
    return NULL;
}

/* `tried` is by function, since most are on many stacks. */
static const struct known_runtime *runtime_on_stack(const struct profile *profile, uint32_t stack,
                                                    bool *tried)
{
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        if (tried[frame->function])
            continue;
        tried[frame->function] = true;
        const struct known_runtime *known = runtime_of_module(profile_module_of(profile, frame));
        if (known || (known = runtime_of_function(profile_function_of(profile, frame))))
            return known;
    }
    return NULL;
}

struct unseen_runtime hang_find_unseen_runtime(const struct hang *hang,
                                               const struct profile *profile)
{
    CLEANUP_FREE bool *tried = mem_zalloc(profile->functions.count + 1, sizeof *tried);
    ARRAY_FOR_EACH(thread, &hang->threads) {
        const struct profile_thread *sampled = &profile->threads.items[thread->thread];
        const struct runtime_record *runtime =
            &profile_process_of(profile, thread->thread)->runtime;
        if (!sampled->selected || (runtime->language && !runtime->problem))
            continue;
        const struct known_runtime *known =
            runtime->language ? runtime_of_language(runtime->language)
                              : runtime_on_stack(profile, sampled->last.activity.stack, tried);
        if (known)
            return (struct unseen_runtime){known->name, known->tool, runtime->problem};
    }
    return (struct unseen_runtime){0};
}
