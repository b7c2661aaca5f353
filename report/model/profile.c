#include "report/model/profile.h"

#include "base/text.h"

#include <fnmatch.h>

void profile_deinit(struct profile *profile)
{
    ARRAY_FOR_EACH(thread, &profile->threads)
        free(thread->wait);
    ARRAY_FOR_EACH(process, &profile->processes)
        ARRAY_DEINIT(&process->task_list.tasks);
    ARRAY_DEINIT(&profile->hosts);
    ARRAY_DEINIT(&profile->connections);
    ARRAY_DEINIT(&profile->unread);
    ARRAY_DEINIT(&profile->recordings);
    ARRAY_DEINIT(&profile->processes);
    ARRAY_DEINIT(&profile->threads);
    ARRAY_DEINIT(&profile->modules);
    ARRAY_DEINIT(&profile->functions);
    ARRAY_DEINIT(&profile->frames);
    ARRAY_DEINIT(&profile->locations);
    ARRAY_DEINIT(&profile->sites);
    ARRAY_DEINIT(&profile->stacks);
    ARRAY_DEINIT(&profile->buckets);
    ARRAY_DEINIT(&profile->timeline);
    ARRAY_DEINIT(&profile->notes);
    ARRAY_DEINIT(&profile->locks);
    ARRAY_DEINIT(&profile->lock_uses);
    ARRAY_DEINIT(&profile->lock_holds);
    ARRAY_DEINIT(&profile->data_names);
    interner_deinit(&profile->strings);
    interner_deinit(&profile->data_keys);
    arena_deinit(&profile->storage);
}

const char *profile_data_name(const struct profile *profile, uint32_t process, uint64_t address)
{
    const uint64_t key[] = {process, address};
    uint32_t id = intern_find(&profile->data_keys, key, sizeof key);
    return id == INTERN_NONE ? NULL : profile->data_names.items[id];
}

void profile_set_data_name(struct profile *profile, uint32_t process, uint64_t address,
                           const char *name)
{
    const uint64_t key[] = {process, address};
    if (!name && !profile_data_name(profile, process, address))
        return;
    uint32_t id = intern(&profile->data_keys, key, sizeof key, NULL);
    ARRAY_EXTEND_TO(&profile->data_names, (size_t)id + 1);
    profile->data_names.items[id] = intern_string(&profile->strings, name);
}

bool profile_module_is_chosen(const struct profile_module *module, const char *const *patterns,
                              size_t pattern_count)
{
    enum { SHORTEST_BUILD_ID_PREFIX = 6 }; /* a shorter one could be a name: "cc", "dd" */
    for (size_t i = 0; i < pattern_count; i++) {
        const char *pattern = patterns[i];
        if (fnmatch(pattern, module->path, 0) == 0 || fnmatch(pattern, module->name, 0) == 0)
            return true;
        if (strlen(pattern) >= SHORTEST_BUILD_ID_PREFIX &&
            text_starts_with(module->build_id, pattern))
            return true;
    }
    return pattern_count == 0;
}
