#include "report/model/filter.h"

#include <fnmatch.h>

enum { MATCH_KNOWN = 1, MATCH_FOCUS = 2, MATCH_IGNORE = 4 };

void filter_deinit(struct filter *filter)
{
    ARRAY_DEINIT(&filter->function_matches);
}

static bool passes_id(const pid_t *ids, size_t count, pid_t id)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == id)
            return true;
    }
    return count == 0;
}

static bool passes_name(const char *const *globs, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(globs[i], name) == 0 || fnmatch(globs[i], name, 0) == 0)
            return true;
    }
    return count == 0;
}

bool filter_passes_thread(const struct filter *filter, uint32_t index)
{
    const struct report_filters *rules = filter->rules;
    const struct profile_thread *thread = &filter->profile->threads.items[index];
    const struct profile_process *process = profile_process_of(filter->profile, index);
    if (process->related || !passes_id(rules->pids.items, rules->pids.count, process->pid) ||
        !passes_id(rules->tids.items, rules->tids.count, thread->tid))
        return false;
    return passes_name(rules->thread_globs.items, rules->thread_globs.count, thread->name) &&
           passes_name(rules->host_globs.items, rules->host_globs.count,
                       profile_host_of(filter->profile, process)->label);
}

bool filter_passes_state(const struct filter *filter, char state)
{
    enum state_filter wanted = filter->rules->state;
    return wanted == STATE_ANY || (wanted == STATE_BLOCKED) != (state == 'R');
}

struct sample_counts filter_counts(const struct filter *filter, struct sample_counts counts)
{
    if (filter->rules->state == STATE_ON_CPU)
        return (struct sample_counts){counts.on_cpu, counts.on_cpu};
    if (filter->rules->state == STATE_RUNNABLE)
        return (struct sample_counts){counts.all - counts.on_cpu, 0};
    return counts;
}

static uint8_t match_name(const struct report_filters *rules, const char *name)
{
    uint8_t matches = MATCH_KNOWN;
    if (rules->focus && regexec(rules->focus, name, 0, NULL, 0) == 0)
        matches |= MATCH_FOCUS;
    if (rules->ignore && regexec(rules->ignore, name, 0, NULL, 0) == 0)
        matches |= MATCH_IGNORE;
    return matches;
}

static uint8_t match_stack(struct filter *filter, uint32_t stack)
{
    const struct profile *profile = filter->profile;
    ARRAY_EXTEND_TO(&filter->function_matches, profile->functions.count);
    uint8_t matches = 0;
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        uint32_t function = profile_stack_frame(profile, stack, depth)->function;
        uint8_t *known = &filter->function_matches.items[function];
        if (!*known)
            *known = match_name(filter->rules, profile->functions.items[function].name);
        matches |= *known;
    }
    return matches;
}

bool filter_passes_names(struct filter *filter, uint32_t stack, const char *name)
{
    const struct report_filters *rules = filter->rules;
    if (!rules->focus && !rules->ignore)
        return true;
    unsigned matches = name ? match_name(rules, name) : 0;
    if (stack != PROFILE_NONE)
        matches |= match_stack(filter, stack);
    return (!rules->focus || matches & MATCH_FOCUS) && !(matches & MATCH_IGNORE);
}
