#include "report/text/caption.h"

#include "base/text.h"
#include "report/text/values.h"

char *caption_title(const struct profile *profile)
{
    if (profile->machine_wide)
        return mem_strdup("all processes");
    CLEANUP_FREE uint64_t *weights = mem_zalloc(profile->processes.count, sizeof *weights);
    CLEANUP(interner_deinit) struct interner processes = {0};
    size_t heaviest = 0;
    for (uint32_t i = 0; i < profile->threads.count; i++) {
        const struct profile_thread *thread = &profile->threads.items[i];
        uint64_t samples = thread->running + thread->blocked;
        if (!thread->selected || (profile->count && !samples))
            continue;
        struct task_key key = profile_task_key(profile, i);
        key.tid = 0;
        intern(&processes, &key, sizeof key, NULL);
        weights[thread->process] += samples + 1;
        if (weights[thread->process] > weights[heaviest])
            heaviest = thread->process;
    }
    size_t count = processes.entries.count;
    const struct profile_process *process = count ? &profile->processes.items[heaviest] : NULL;
    if (!process || !*process->name)
        return mem_strdup(profile->recordings.count
                              ? text_base_name(profile->recordings.items[0].path)
                              : "profile");
    return count > 1 ? mem_format("%s (%zu processes)", process->name, count)
                     : mem_format("%s (pid %d)", process->name, process->pid);
}

char *caption_sampling(const struct profile *profile)
{
    if (!profile->count || profile->unit == UNIT_SAMPLES)
        return mem_strdup("");
    const char *event = profile_is_wall_clock(profile) ? "wall clock" : profile->event;
    uint64_t each = profile->amount / profile->count;
    return mem_format("%s, every %s", event,
                      profile->unit == UNIT_EVENTS ? format_count(each).text
                                                   : format_duration((int64_t)each).text);
}
