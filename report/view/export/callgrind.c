/* The Callgrind format, for KCachegrind and callgrind_annotate. */
#include "base/version.h"
#include "report/text/caption.h"
#include "report/view/view.h"

#include <inttypes.h>

/* Where a cost arises: a frame, or for one that stands above the stack only a function. */
struct cost_site {
    uint32_t function; /* one past the profile's last for the root */
    uint32_t frame;    /* or PROFILE_NONE */
};

struct cost {
    struct cost_site site;
    uint32_t callee; /* PROFILE_NONE for the site's own cost */
    uint64_t seen, samples, running;
};

/* The samples of one stack, in one process if the profile is machine-wide. */
struct stack_samples {
    uint32_t stack, process; /* the latter is its function, or PROFILE_NONE */
    uint64_t samples, running;
};

struct callgrind_writer {
    const struct profile *profile;
    FILE *out;
    struct interner cost_keys;
    ARRAY(struct cost) costs;
    const struct stack_samples **last_path; /* by function: the last in which it was called */
    struct interner objects, files, functions;
};

static void add_cost(struct callgrind_writer *exporter, struct cost_site site, uint32_t callee,
                     const struct stack_samples *path, bool counts)
{
    uint32_t key[] = {site.function, site.frame, callee};
    uint32_t index = intern(&exporter->cost_keys, key, sizeof key, NULL);
    if (index == exporter->costs.count)
        ARRAY_PUSH(&exporter->costs, (struct cost){.site = site, .callee = callee});
    struct cost *cost = &exporter->costs.items[index];
    cost->seen += path->samples;
    cost->samples += counts ? path->samples : 0;
    cost->running += counts ? path->running : 0;
}

/* Readers take a function's inclusive cost to be that of the calls to it. So only the outermost
 * call of a function in a stack has a cost, and a root calls the outermost frame. */
static void add_path(struct callgrind_writer *exporter, const struct stack_samples *path)
{
    const struct profile *profile = exporter->profile;
    const struct profile_stack *stack = &profile->stacks.items[path->stack];
    struct cost_site caller = {(uint32_t)profile->functions.count, PROFILE_NONE};
    if (path->process != PROFILE_NONE) {
        add_cost(exporter, caller, path->process, path, true);
        caller.function = path->process;
    }
    for (uint32_t depth = stack->frame_count; depth-- > 0;) {
        struct cost_site callee = {profile->frames.items[stack->frames[depth]].function,
                                   stack->frames[depth]};
        add_cost(exporter, caller, callee.function, path,
                 exporter->last_path[callee.function] != path);
        exporter->last_path[callee.function] = path;
        caller = callee;
    }
    add_cost(exporter, caller, PROFILE_NONE, path, true);
}

static void add_buckets(struct callgrind_writer *exporter)
{
    const struct profile *profile = exporter->profile;
    CLEANUP(interner_deinit) struct interner keys = {0};
    CLEANUP_ARRAY ARRAY(struct stack_samples) paths = {0};
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        uint32_t key[] = {bucket->activity.stack,
                          profile->machine_wide
                              ? profile_process_of(profile, bucket->activity.thread)->function
                              : PROFILE_NONE};
        size_t index = intern(&keys, key, sizeof key, NULL);
        ARRAY_EXTEND_TO(&paths, index + 1);
        struct stack_samples *path = &paths.items[index];
        *path = (struct stack_samples){
            key[0], key[1], path->samples + bucket->count,
            path->running + (activity_is_running(&bucket->activity) ? bucket->count : 0)};
    }
    ARRAY_FOR_EACH(path, &paths)
        add_path(exporter, path);
}

/* A name is written once, and by its number from then on. */
static void print_name(FILE *out, const char *key, struct interner *numbers, const char *name)
{
    name = name && name[strspn(name, " ")] ? name : "???";
    bool added;
    fprintf(out, "%s=(%" PRIu32 ")", key, intern(numbers, name, strlen(name), &added) + 1);
    if (added) {
        fputc(' ', out);
        print_text(out, name);
    }
    fputc('\n', out);
}

/* Returns the function's file. */
static const char *print_function(struct callgrind_writer *exporter, uint32_t index, bool as_callee)
{
    const struct profile *profile = exporter->profile;
    const struct profile_function *function =
        index < profile->functions.count ? &profile->functions.items[index] : NULL;
    print_name(exporter->out, as_callee ? "cob" : "ob", &exporter->objects,
               function ? profile->modules.items[function->module].path : NULL);
    print_name(exporter->out, as_callee ? "cfi" : "fl", &exporter->files,
               function ? function->file : NULL);
    print_name(exporter->out, as_callee ? "cfn" : "fn", &exporter->functions,
               function ? function->name : "[all]");
    return function ? function->file : NULL;
}

static int compare_costs(const void *left, const void *right)
{
    const struct cost *a = left, *b = right;
    return COMPARE(a->site.function, b->site.function) ?: COMPARE(a->site.frame, b->site.frame) ?: COMPARE(a->callee, b->callee);
}

static void print_costs(struct callgrind_writer *exporter)
{
    const struct profile *profile = exporter->profile;
    const char *own_file = NULL, *file = NULL;
    ARRAY_FOR_EACH(cost, &exporter->costs) {
        if (cost == exporter->costs.items || cost->site.function != cost[-1].site.function) {
            fputc('\n', exporter->out);
            file = own_file = print_function(exporter, cost->site.function, false);
        }
        const struct profile_frame *frame =
            cost->site.frame == PROFILE_NONE ? NULL : &profile->frames.items[cost->site.frame];
        const char *wanted = frame && frame->file ? frame->file : own_file;
        if (wanted != file)
            print_name(exporter->out, wanted == own_file ? "fe" : "fi", &exporter->files,
                       file = wanted);
        if (cost->callee != PROFILE_NONE) {
            print_function(exporter, cost->callee, true);
            fprintf(exporter->out, "calls=%" PRIu64 " 0 0\n", cost->seen);
        }
        fprintf(exporter->out, "0x%" PRIx64 " %" PRIu32 " %" PRIu64 " %" PRIu64 "\n",
                frame ? profile->locations.items[frame->location].address : 0,
                frame ? frame->line : 0, cost->samples, cost->running);
    }
}

static struct error *render_callgrind(struct view_context *context)
{
    const struct profile *profile = context->profile;
    CLEANUP_FREE const struct stack_samples **last_path =
        mem_zalloc(profile->functions.count, sizeof(const struct stack_samples *));
    struct callgrind_writer exporter = {
        .profile = profile, .out = context->out, .last_path = last_path};
    uint64_t running = 0;
    add_buckets(&exporter);
    ARRAY_FOR_EACH(thread, &profile->threads)
        running += thread->running;
    ARRAY_SORT(&exporter.costs, compare_costs);

    CLEANUP_FREE char *title = caption_title(profile);
    fputs("# callgrind format\nversion: 1\ncreator: psample " PSAMPLE_VERSION "\ncmd: ",
          context->out);
    print_text(context->out, title);
    fprintf(context->out,
            "\npositions: instr line\nevents: Samples Running\nsummary: %" PRIu64 " %" PRIu64 "\n",
            profile->count, running);
    print_costs(&exporter);

    ARRAY_DEINIT(&exporter.costs);
    interner_deinit(&exporter.cost_keys);
    interner_deinit(&exporter.objects);
    interner_deinit(&exporter.files);
    interner_deinit(&exporter.functions);
    return NULL;
}

const struct view callgrind_view = {
    .name = "callgrind",
    .help = "for KCachegrind and callgrind_annotate",
    .suffixes = {".callgrind"},
    .flags = VIEW_NEEDS_SAMPLES,
    .render = render_callgrind,
};
