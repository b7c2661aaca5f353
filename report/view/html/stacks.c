/* Stacks as functions and lines, so that those that differ only in addresses become one. */
#include "report/view/html/page.h"

struct page_frame {
    uint32_t function, file, line;
};

struct packer {
    const struct profile *profile;
    struct interner functions, frames, files, stacks;
    uint32_t *frame_index; /* by the profile's frame; plus 1 */
};

static uint32_t find_file(struct packer *packer, const struct profile_frame *frame)
{
    if (!frame->file || !frame->line)
        return PROFILE_NONE;
    CLEANUP_FREE char *path = normal_source_path(frame->file);
    CLEANUP_FREE char *key =
        mem_format("%u %s", packer->profile->locations.items[frame->location].module, path);
    return intern_find(&packer->files, key, strlen(key));
}

static uint32_t add_frame(struct packer *packer, uint32_t function, uint32_t file, uint32_t line)
{
    struct page_frame frame = {intern(&packer->functions, &function, sizeof function, NULL), file,
                               file == PROFILE_NONE ? 0 : line};
    return intern(&packer->frames, &frame, sizeof frame, NULL);
}

static uint32_t add_stack(struct packer *packer, const struct profile_activity *activity)
{
    const struct profile *profile = packer->profile;
    const struct profile_stack *stack = &profile->stacks.items[activity->stack];
    CLEANUP_ARRAY ARRAY(uint32_t) path = {0};
    ARRAY_RESERVE(&path, stack->frame_count + 1);
    if (profile->machine_wide)
        ARRAY_PUSH(&path, add_frame(packer, profile_process_of(profile, activity->thread)->function,
                                    PROFILE_NONE, 0));
    for (uint32_t depth = stack->frame_count; depth-- > 0;) {
        const struct profile_frame *frame = &profile->frames.items[stack->frames[depth]];
        uint32_t *known = &packer->frame_index[stack->frames[depth]];
        if (!*known)
            *known = add_frame(packer, frame->function, find_file(packer, frame), frame->line) + 1;
        ARRAY_PUSH(&path, *known - 1);
    }
    return intern(&packer->stacks, path.items, path.count * sizeof *path.items, NULL);
}

static void write_tables(struct json *json, const struct packer *packer)
{
    const struct profile *profile = packer->profile;
    json_begin_array(json, "functions");
    ARRAY_FOR_EACH(entry, &packer->functions.entries) {
        const struct profile_function *function =
            &profile->functions.items[*(const uint32_t *)entry->bytes];
        const struct profile_module *module = &profile->modules.items[function->module];
        json_begin_object(json, NULL);
        page_write_text(json, "name", function->name);
        page_write_text(json, "module", module->kind == MODULE_MARKER ? "" : module->name);
        if (module->kind == MODULE_RUNTIME && !function->library)
            json_bool(json, "own", true);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "frames");
    ARRAY_FOR_EACH(entry, &packer->frames.entries) {
        const struct page_frame *frame = entry->bytes;
        json_unsigned(json, NULL, frame->function);
        json_integer(json, NULL, frame->file == PROFILE_NONE ? -1 : (int64_t)frame->file);
        json_unsigned(json, NULL, frame->line);
    }
    json_end_array(json);
}

struct sorted_stack {
    const uint32_t *frames;
    uint32_t length, id;
};

static int compare_stacks(const void *left, const void *right)
{
    const struct sorted_stack *a = left, *b = right;
    size_t common = a->length < b->length ? a->length : b->length;
    return memcmp(a->frames, b->frames, common * sizeof *a->frames)
               ?: COMPARE(a->length, b->length);
}

/* Sorted, each stack shares most of its frames with the one before. Returns their places by id. */
static uint32_t *write_sorted_stacks(struct json *json, const struct interner *stacks)
{
    CLEANUP_ARRAY ARRAY(struct sorted_stack) sorted = {0};
    ARRAY_FOR_EACH(entry, &stacks->entries)
        ARRAY_PUSH(&sorted,
                   (struct sorted_stack){entry->bytes, (uint32_t)(entry->size / sizeof(uint32_t)),
                                         (uint32_t)sorted.count});
    ARRAY_SORT(&sorted, compare_stacks);
    uint32_t *places = mem_zalloc(sorted.count, sizeof *places);
    struct sorted_stack last = {0};
    json_begin_array(json, "stacks");
    ARRAY_FOR_EACH(stack, &sorted) {
        uint32_t shared = 0;
        while (shared < last.length && shared < stack->length &&
               last.frames[shared] == stack->frames[shared])
            shared++;
        json_unsigned(json, NULL, shared);
        json_unsigned(json, NULL, stack->length - shared);
        for (uint32_t i = shared; i < stack->length; i++)
            json_unsigned(json, NULL, stack->frames[i]);
        places[stack->id] = (uint32_t)(stack - sorted.items);
        last = *stack;
    }
    json_end_array(json);
    return places;
}

static uint32_t find_key(struct interner *keys, const struct profile *profile,
                         const struct profile_activity *activity)
{
    uint32_t key[] = {activity->stack, profile->machine_wide
                                           ? profile_process_of(profile, activity->thread)->function
                                           : 0};
    return intern(keys, key, sizeof key, NULL);
}

void page_write_stacks(struct json *json, const struct profile *profile,
                       const struct line_hits *lines, struct page_stacks *stacks)
{
    CLEANUP_FREE uint32_t *frame_index = mem_zalloc(profile->frames.count, sizeof *frame_index);
    struct packer packer = {.profile = profile, .frame_index = frame_index};
    ARRAY_FOR_EACH(file, &lines->files) {
        CLEANUP_FREE char *key = mem_format("%u %s", file->module, file->path);
        intern(&packer.files, key, strlen(key), NULL);
    }
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        if (find_key(&stacks->keys, profile, &bucket->activity) == stacks->indexes.count)
            ARRAY_PUSH(&stacks->indexes, add_stack(&packer, &bucket->activity));
    write_tables(json, &packer);
    CLEANUP_FREE uint32_t *places = write_sorted_stacks(json, &packer.stacks);
    ARRAY_FOR_EACH(index, &stacks->indexes)
        *index = places[*index];
    interner_deinit(&packer.functions);
    interner_deinit(&packer.frames);
    interner_deinit(&packer.files);
    interner_deinit(&packer.stacks);
}

uint32_t page_stack_index(struct page_stacks *stacks, const struct profile *profile,
                          const struct profile_activity *activity)
{
    return stacks->indexes.items[find_key(&stacks->keys, profile, activity)];
}

void page_stacks_deinit(struct page_stacks *stacks)
{
    interner_deinit(&stacks->keys);
    ARRAY_DEINIT(&stacks->indexes);
}
