#include "report/analysis/line_hits.h"

#include "base/buffer.h"
#include "base/cleanup.h"

/* A sum to which each stack adds at most once. */
struct hit_sum {
    uint64_t hits;
    uint32_t last_stack; /* plus 1 */
};

struct line_tally {
    uint32_t file;
    struct line_hit line;
    struct hit_sum tally;
};

struct counter {
    const struct profile *profile;
    struct line_hits *result;
    struct interner file_keys, line_keys;
    ARRAY(struct hit_sum) files;
    ARRAY(struct line_tally) lines;
    uint32_t *line_of_frame; /* plus 1 */
};

uint64_t *stack_counts(const struct profile *profile)
{
    uint64_t *counts = mem_zalloc(profile->stacks.count, sizeof *counts);
    ARRAY_FOR_EACH(bucket, &profile->buckets)
        counts[bucket->activity.stack] += bucket->count;
    return counts;
}

uint32_t hit_depth(const struct profile *profile, uint32_t stack)
{
    for (uint32_t depth = 0; depth < profile->stacks.items[stack].frame_count; depth++) {
        enum module_kind kind =
            profile_module_of(profile, profile_stack_frame(profile, stack, depth))->kind;
        if (kind != MODULE_KERNEL)
            return kind == MODULE_MARKER ? 0 : depth;
    }
    return 0;
}

bool *chosen_modules(const struct profile *profile, const struct hit_options *options)
{
    bool *chosen = mem_zalloc(profile->modules.count, sizeof *chosen);
    for (size_t i = 0; i < profile->modules.count; i++)
        chosen[i] = profile_module_is_chosen(&profile->modules.items[i], options->modules,
                                             options->module_count);
    return chosen;
}

char *normal_source_path(const char *path)
{
    CLEANUP_FREE char *copy = mem_strdup(path);
    CLEANUP_ARRAY ARRAY(const char *) names = {0};
    char *rest = NULL;
    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, "..") == 0 && names.count &&
            strcmp(names.items[names.count - 1], "..") != 0)
            names.count--;
        else if (strcmp(name, ".") != 0)
            ARRAY_PUSH(&names, name);
    }
    CLEANUP(buffer_deinit) struct buffer normal = {0};
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&normal, "%s%s", i || path[0] == '/' ? "/" : "", names.items[i]);
    return names.count ? buffer_take(&normal) : mem_strdup(path);
}

static uint32_t find_file(struct counter *counter, const struct profile_frame *frame)
{
    CLEANUP_FREE char *path = normal_source_path(frame->file);
    struct file_hits file = {
        .module = counter->profile->locations.items[frame->location].module,
        .path = intern_string(&counter->result->paths, path),
        .recorded_path = frame->file,
    };
    uintptr_t key[] = {file.module, (uintptr_t)file.path};
    bool added;
    uint32_t index = intern(&counter->file_keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&counter->result->files, file);
    return index;
}

static struct line_tally *find_line(struct counter *counter, const struct profile_frame *frame)
{
    uint32_t *known = &counter->line_of_frame[frame - counter->profile->frames.items];
    if (!*known) {
        uint32_t key[] = {find_file(counter, frame), frame->line};
        *known = intern(&counter->line_keys, key, sizeof key, NULL) + 1;
        if (*known > counter->lines.count)
            ARRAY_PUSH(
                &counter->lines,
                (struct line_tally){.file = key[0], .line = {frame->line, frame->function, 0}});
    }
    return &counter->lines.items[*known - 1];
}

static void tally_add(struct hit_sum *tally, uint32_t stack, uint64_t count)
{
    if (tally->last_stack != stack + 1)
        *tally = (struct hit_sum){tally->hits + count, stack + 1};
}

static void credit_lines(struct counter *counter, uint32_t stack, uint64_t count, bool inclusive,
                         const bool *chosen)
{
    const struct profile *profile = counter->profile;
    uint32_t first = hit_depth(profile, stack);
    uint32_t end = inclusive ? profile->stacks.items[stack].frame_count : first + 1;
    for (uint32_t depth = first; depth < end; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        if (!frame->file || !frame->line ||
            !chosen[profile->locations.items[frame->location].module])
            continue;
        struct line_tally *line = find_line(counter, frame);
        tally_add(&line->tally, stack, count);
        ARRAY_EXTEND_TO(&counter->files, (size_t)line->file + 1);
        tally_add(&counter->files.items[line->file], stack, count);
    }
}

static void add_to_totals(struct line_hits *hits, const struct profile *profile, uint32_t stack,
                          uint64_t count, const bool *chosen)
{
    const struct profile_frame *frame =
        profile_stack_frame(profile, stack, hit_depth(profile, stack));
    uint32_t module = profile->locations.items[frame->location].module;
    enum module_kind kind = profile->modules.items[module].kind;
    if (kind == MODULE_UNKNOWN || kind == MODULE_MARKER) {
        hits->unknown += count;
    } else if (!chosen[module]) {
        hits->other_modules += count;
    } else if (frame->file && frame->line) {
        hits->known += count;
        hits->modules.items[module].known += count;
    } else {
        hits->unknown_source += count;
        hits->modules.items[module].unknown_source += count;
    }
}

static int compare_lines(const void *left, const void *right)
{
    return COMPARE(((const struct line_hit *)left)->line, ((const struct line_hit *)right)->line);
}

static int compare_files(const void *left, const void *right)
{
    const struct file_hits *a = left, *b = right;
    return COMPARE(b->hits, a->hits) ?: strcmp(a->path, b->path) ?: COMPARE(a->module, b->module);
}

static int compare_modules(const void *left, const void *right)
{
    const struct module_hits *a = left, *b = right;
    return COMPARE(b->known + b->unknown_source, a->known + a->unknown_source)
               ?: COMPARE(a->module, b->module);
}

static void finish(struct counter *counter)
{
    struct line_hits *hits = counter->result;
    CLEANUP_FREE bool *has_files = mem_zalloc(hits->modules.count, sizeof *has_files);
    ARRAY_FOR_EACH(line, &counter->lines) {
        struct file_hits *file = &hits->files.items[line->file];
        line->line.hits = line->tally.hits;
        ARRAY_PUSH(&file->lines, line->line);
        file->hits = counter->files.items[line->file].hits;
        has_files[file->module] = true;
    }
    ARRAY_FOR_EACH(file, &hits->files)
        ARRAY_SORT(&file->lines, compare_lines);
    ARRAY_SORT(&hits->files, compare_files);

    size_t kept = 0;
    for (uint32_t i = 0; i < hits->modules.count; i++) {
        hits->modules.items[i].module = i;
        if (has_files[i] || hits->modules.items[i].unknown_source)
            hits->modules.items[kept++] = hits->modules.items[i];
    }
    hits->modules.count = kept;
    ARRAY_SORT(&hits->modules, compare_modules);
}

void line_hits_init(struct line_hits *hits, const struct profile *profile,
                    const struct hit_options *options)
{
    *hits = (struct line_hits){0};
    ARRAY_EXTEND_TO(&hits->modules, profile->modules.count);
    CLEANUP_FREE uint64_t *counts = stack_counts(profile);
    CLEANUP_FREE bool *chosen = chosen_modules(profile, options);
    CLEANUP_FREE uint32_t *line_of_frame = mem_zalloc(profile->frames.count, sizeof *line_of_frame);
    struct counter counter = {.profile = profile, .result = hits, .line_of_frame = line_of_frame};
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
        if (!counts[stack])
            continue;
        add_to_totals(hits, profile, stack, counts[stack], chosen);
        credit_lines(&counter, stack, counts[stack], options->inclusive, chosen);
    }
    finish(&counter);
    interner_deinit(&counter.file_keys);
    interner_deinit(&counter.line_keys);
    ARRAY_DEINIT(&counter.files);
    ARRAY_DEINIT(&counter.lines);
}

void line_hits_deinit(struct line_hits *hits)
{
    ARRAY_FOR_EACH(file, &hits->files)
        ARRAY_DEINIT(&file->lines);
    ARRAY_DEINIT(&hits->files);
    ARRAY_DEINIT(&hits->modules);
    interner_deinit(&hits->paths);
}
