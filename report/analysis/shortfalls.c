#include "report/analysis/shortfalls.h"

#include "format/missing.h"
#include "report/analysis/modules.h"

#include <inttypes.h>

static const struct {
    const char *cause, *advice;
} stack_ends[STACK_END_COUNT] = {
    [STACK_END_UNKNOWN] = {"end early for a reason that was not recorded", NULL},
    [STACK_END_MAX_FRAMES] = {"were cut at the frame limit", "Record with a larger --max-frames."},
    [STACK_END_NO_RULES] =
        {"end in code with no unwind rules",
         "Build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer."},
    [STACK_END_NO_MAPPING] = {"end at an address that is in no code", NULL},
    [STACK_END_NO_REGISTER] =
        {"end where a register was not known",
         "A blocked thread shows few registers; debug info for that frame can help."},
    [STACK_END_COPY_CUT] = {"go deeper than what was copied", NULL},
    [STACK_END_UNREADABLE] = {"end in memory that could not be read", NULL},
    [STACK_END_CORRUPT] = {"end in a stack that makes no sense", "Try another --unwinder."},
    [STACK_END_NOT_STOPPED] = {"have no frames, as a stop would have disturbed the thread", NULL},
    [STACK_END_OTHER_TRACER] = {"have no frames, as another tracer held the thread",
                                "Detach the debugger."},
    [STACK_END_IN_KERNEL] = {"have no frames, as they fell in the kernel",
                             "Record as root, or set kernel.perf_event_paranoid to 1."},
    [STACK_END_DENIED] = {"have no frames, as the process changed its user or became non-dumpable",
                          "Record as root, or with CAP_SYS_PTRACE."},
    [STACK_END_MISSED] = {"have no frames, as the thread was gone or out of reach", NULL},
};

/* Rounds at a lower rate count for more, and children are not what was asked for, so with either
 * the shares stay true. So they do with what stands in for missing evidence. */
static bool note_misleads(const struct profile_note *note)
{
    return strcmp(note->topic, NOTE_RATE_LOWERED) != 0 && !missing_evidence_of(note->topic) &&
           strcmp(note->topic, NOTE_CHILDREN_LEFT_OUT) != 0;
}

static bool was_made_by(const struct profile_recording *recording, const char *engine)
{
    return recording->header.engine && strcmp(recording->header.engine, engine) == 0;
}

static size_t count_made_by(const struct profile *profile, const char *engine)
{
    size_t count = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings)
        count += was_made_by(recording, engine);
    return count;
}

static bool used_perf_events(const struct profile *profile)
{
    return count_made_by(profile, ENGINE_NAME_PERF) || count_made_by(profile, ENGINE_NAME_BOTH);
}

static const char *advise_on_note(const struct profile *profile, const struct profile_note *note)
{
    return strcmp(note->topic, NOTE_CPU_WAIT) == 0 && used_perf_events(profile)
               ? "A waiting thread's stack may be from when it last had a CPU."
               : NULL;
}

static void find_notes(shortfall_list *shortfalls, const struct profile *profile)
{
    ARRAY_FOR_EACH(note, &profile->notes) {
        const char *text = note->text ? note->text : note->topic;
        CLEANUP_FREE char *count = mem_format("%" PRIu64, note->count);
        bool says_count = note->count <= 1 || missing_evidence_of(note->topic) ||
                          strstr(text, count) || strcmp(note->topic, NOTE_RATE_LOWERED) == 0;
        ARRAY_PUSH(shortfalls, (struct shortfall){
                                   .topic = note->topic,
                                   .count = note->count,
                                   .text = says_count ? mem_strdup(text)
                                                      : mem_format("%s (%s in all)", text, count),
                                   .advice = advise_on_note(profile, note),
                                   .misleads = note_misleads(note),
                               });
    }
}

static void find_unfinished(shortfall_list *shortfalls, const struct profile *profile)
{
    const struct profile_recording *first = NULL;
    uint64_t count = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        if (recording->header.engine && recording->rounds && !recording->finished && !count++)
            first = recording;
    }
    if (first)
        ARRAY_PUSH(shortfalls,
                   (struct shortfall){
                       .topic = "unfinished",
                       .count = count,
                       .text = mem_strdup("The recording has no end: psample was killed, "
                                          "or is still writing it."),
                   });
}

/* Earlier versions interrupted from any CPU, and such an interrupt waits for a syscall's exit. */
static void find_syscall_bias(shortfall_list *shortfalls, const struct profile *profile)
{
    enum { FEWEST_EXITS = 10, NOTABLE_SHARE = 20 };
    uint64_t exits = 0, running = 0;
    ARRAY_FOR_EACH(recording, &profile->recordings) {
        if (was_made_by(recording, ENGINE_NAME_PTRACE) && !recording->header.tells_waiting) {
            exits += recording->syscall_exits;
            running += recording->running_samples;
        }
    }
    if (exits >= FEWEST_EXITS && exits * NOTABLE_SHARE > running)
        ARRAY_PUSH(shortfalls, (struct shortfall){
                                   .topic = NOTE_BIASED,
                                   .count = exits,
                                   .text = mem_format(
                                       "The profile may be biased: %.0f%% of the running samples "
                                       "are at a syscall's exit, where the interrupts of the "
                                       "psample that recorded it tend to land.",
                                       100 * (double)exits / (double)running),
                                   .advice = "Record again with this version.",
                                   .misleads = true,
                               });
}

static const char *advise(const struct profile *profile, enum stack_end end)
{
    if (end == STACK_END_COPY_CUT && used_perf_events(profile))
        return profile_is_wall_clock(profile) ? "--engine ptrace copies deeper stacks."
                                              : "Without -e and -a, psample copies deeper stacks.";
    /* The ptrace engine falls back on perf events by itself, so they were refused. */
    if (end == STACK_END_NOT_STOPPED && !used_perf_events(profile))
        return "Allow perf events, which need no stop (in Docker: --cap-add PERFMON).";
    return stack_ends[end].advice;
}

static void find_broken_stacks(shortfall_list *shortfalls, const struct profile *profile)
{
    uint64_t counts[STACK_END_COUNT] = {0};
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        counts[profile->stacks.items[bucket->activity.stack].end] += bucket->count;
    for (enum stack_end end = STACK_WHOLE + 1; end < STACK_END_COUNT; end++) {
        if (!counts[end])
            continue;
        ARRAY_PUSH(shortfalls,
                   (struct shortfall){
                       .topic = stack_end_name(end),
                       .count = counts[end],
                       .text = mem_format("%" PRIu64 " of %" PRIu64 " stacks %s.", counts[end],
                                          profile->count, stack_ends[end].cause),
                       .advice = advise(profile, end),
                   });
    }
}

static void find_guessed_stacks(shortfall_list *shortfalls, const struct profile *profile)
{
    uint64_t count = 0;
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        if (profile_stack_has_guess(&profile->stacks.items[bucket->activity.stack]))
            count += bucket->count;
    }
    if (count)
        ARRAY_PUSH(shortfalls,
                   (struct shortfall){
                       .topic = "guessed",
                       .count = count,
                       .text = mem_format("%" PRIu64 " of %" PRIu64 " stacks have a guessed caller:"
                                          " it and those above it may be wrong.",
                                          count, profile->count),
                       .advice = "--format events marks each guess.",
                   });
}

static struct shortfall describe_module(const struct profile_module *module,
                                        const struct module_cost *cost, uint64_t all)
{
    struct shortfall shortfall = {.topic = "no-names", .count = cost->unnamed};
    double percent = all ? 100 * (double)cost->unnamed / (double)all : 0;
    if (module->problem) {
        shortfall.text = mem_format("%s.", module->problem);
        shortfall.misleads = cost->unnamed || !all;
        if (shortfall.misleads)
            shortfall.advice =
                "Give --sysroot or --debug-dir, or run --symbolize where it was recorded.";
    } else if (module->kind == MODULE_FILE && module->path[0] == '[') {
        shortfall.text =
            mem_format("%.1f%% of stacks have code with no name in %s.", percent, module->name);
    } else if (module->kind == MODULE_FILE) {
        shortfall.text =
            mem_format("%s lacks names for code in %.1f%% of the stacks.", module->name, percent);
        shortfall.advice = "Install its debug package, set DEBUGINFOD_URLS or give --debug-dir.";
    } else if (module->kind == MODULE_JIT) {
        shortfall.text = mem_format("%.1f%% of stacks have generated code with no name.", percent);
        shortfall.advice = "Have the runtime write a perf map, as node --perf-basic-prof does.";
    } else if (module->kind == MODULE_KERNEL) {
        shortfall.text = mem_format("%.1f%% of stacks have kernel code with no name.", percent);
        shortfall.advice = "Record as root, or lower kernel.kptr_restrict.";
    } else {
        shortfall.text =
            mem_format("%.1f%% of stacks have an address in no known mapping.", percent);
    }
    return shortfall;
}

static int compare_counts(const void *left_pointer, const void *right_pointer)
{
    const struct shortfall *left = left_pointer, *right = right_pointer;
    return left->count != right->count ? COMPARE(right->count, left->count)
                                       : strcmp(left->text, right->text);
}

static void find_missing_names(shortfall_list *shortfalls, const struct profile *profile)
{
    CLEANUP_FREE struct module_cost *costs = module_costs(profile);
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct profile_module *module = &profile->modules.items[i];
        bool matters = costs[i].total || (costs[i].used && !profile->count);
        if (module->kind != MODULE_MARKER && (costs[i].unnamed || (module->problem && matters)))
            ARRAY_PUSH(shortfalls, describe_module(module, &costs[i], profile->count));
    }
}

static void find_guessed_calls(shortfall_list *shortfalls, const struct profile *profile)
{
    uint64_t returns = 0, guessed = 0;
    ARRAY_FOR_EACH(site, &profile->sites) {
        returns += site->is_return;
        guessed += site->no_call;
    }
    if (guessed)
        ARRAY_PUSH(shortfalls,
                   (struct shortfall){
                       .topic = "no-call",
                       .count = guessed,
                       .text = mem_format("No call precedes %" PRIu64 " of %" PRIu64
                                          " return addresses, so the byte before each was used.",
                                          guessed, returns),
                   });
}

void shortfalls_find(shortfall_list *shortfalls, const struct profile *profile)
{
    find_notes(shortfalls, profile);
    find_unfinished(shortfalls, profile);
    find_syscall_bias(shortfalls, profile);
    size_t first_by_count = shortfalls->count;
    find_broken_stacks(shortfalls, profile);
    find_guessed_stacks(shortfalls, profile);
    find_missing_names(shortfalls, profile);
    if (shortfalls->count > first_by_count)
        qsort(shortfalls->items + first_by_count, shortfalls->count - first_by_count,
              sizeof *shortfalls->items, compare_counts);
    find_guessed_calls(shortfalls, profile);
}

void shortfalls_deinit(shortfall_list *shortfalls)
{
    ARRAY_FOR_EACH(shortfall, shortfalls)
        free(shortfall->text);
    ARRAY_DEINIT(shortfalls);
}
