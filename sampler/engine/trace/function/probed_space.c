/* Keeps an address space's probes in step with the files that it has loaded. */
#include "sampler/engine/trace/function/cost.h"
#include "sampler/engine/trace/function/internal.h"

static struct probed_space *create_empty(struct function_tracer *tracer, struct target *process)
{
    struct probed_space *space = mem_zalloc(1, sizeof *space);
    space->tracer = tracer;
    space->references = 1;
    space->process = target_share(process);
    space->breakpoints.memory = -1;
    if (!tracer->uses_uprobes)
        function_tracer_fail(
            tracer, breakpoints_init(&space->breakpoints, tracer->breakpoint->opcode, process));
    LL_PREPEND(tracer->spaces, space);
    return space;
}

void probed_space_destroy(struct probed_space *space)
{
    if (--space->references)
        return;
    LL_DELETE(space->tracer->spaces, space);
    breakpoints_deinit(&space->breakpoints);
    ARRAY_DEINIT(&space->loaded);
    target_destroy(space->process);
    free(space);
}

static struct error *define_new_uprobes(struct probed_space *space)
{
    struct function_tracer *tracer = space->tracer;
    CLEANUP_ARRAY ARRAY(struct uprobe_place) places = {0};
    struct uprobe_place own[COST_PLACE_COUNT];
    CLEANUP_FD int own_file = !tracer->cost_measured && probe_cost_places(own) ? own[0].file : -1;
    for (size_t i = 0; own_file >= 0 && i < COST_PLACE_COUNT; i++)
        ARRAY_PUSH(&places, own[i]);

    ARRAY_FOR_EACH(each, &space->loaded) {
        struct code_file *file = each->file;
        for (; file->sites_defined < file->sites.count; file->sites_defined++) {
            struct probe_site *site = &file->sites.items[file->sites_defined];
            struct uprobe_place place = {.file = file->fd};
            image_address_to_offset(file->image, site->address, &place.offset);
            site->event = (uint32_t)tracer->uprobes.events.count;
            ARRAY_PUSH(&places, place);
        }
    }
    TRY(uprobe_events_define(&tracer->uprobes, places.items, places.count));
    if (!tracer->cost_measured)
        function_tracer_post_cost(tracer, probe_cost_of_uprobes(&tracer->uprobes));
    return NULL;
}

static struct error *place_uprobes(struct probed_space *space)
{
    TRY(define_new_uprobes(space));
    for (struct probed_thread *thread = space->threads; thread; thread = thread->next)
        TRY(probed_thread_open_uprobes(thread));
    return NULL;
}

static struct error *scan(struct probed_space *space)
{
    CLEANUP_ARRAY struct loaded_files now = {0};
    TRY(catalog_scan(&space->tracer->catalog, space->process, &now));
    if (!now.count)
        return NULL;
    ARRAY_FOR_EACH(each, &now)
        ARRAY_FOR_EACH(before, &space->loaded)
            if (before->file == each->file && before->bias == each->bias)
                each->sites_placed = before->sites_placed;
    struct loaded_files previous = space->loaded;
    space->loaded = now;
    now = previous;
    return space->tracer->uses_uprobes
               ? place_uprobes(space)
               : breakpoints_place(&space->breakpoints, space->process, &space->loaded, false);
}

void probed_space_refresh(struct probed_space *space)
{
    struct function_tracer *tracer = space->tracer;
    if (!space->stale || tracer->withdrawn)
        return;
    /* Hits that are still in the rings belong to the files as they were. */
    for (struct probed_thread *thread = space->threads; thread; thread = thread->next)
        probed_thread_drain(thread);
    space->stale = false;
    function_tracer_fail(tracer, scan(space));
    /* The loader's hook runs before it loads a set of libraries, and again after. */
    if (space->loader_hits >= 2 || space->loaded.count == 1)
        function_tracer_libraries_loaded(tracer);
}

struct probed_space *probed_space_create(struct function_tracer *tracer, struct target *process)
{
    struct probed_space *space = create_empty(tracer, process);
    space->stale = true;
    probed_space_refresh(space);
    return space;
}

/* Another thread may have placed or removed breakpoints while the memory was being copied. */
static void settle_copied_breakpoints(struct probed_space *space, const struct probed_space *parent,
                                      bool keep)
{
    breakpoints_inherit(&space->breakpoints, &parent->breakpoints);
    if (!keep) {
        breakpoints_remove(&space->breakpoints, &space->loaded);
        return;
    }
    ARRAY_FOR_EACH(each, &space->loaded)
        each->sites_placed = 0;
    function_tracer_fail(space->tracer, breakpoints_place(&space->breakpoints, space->process,
                                                          &space->loaded, true));
}

struct probed_space *probed_space_inherit(struct probed_space *parent, struct target *child,
                                          bool shares_memory, bool followed)
{
    struct function_tracer *tracer = parent->tracer;
    bool keep = followed && !tracer->withdrawn;
    if (tracer->uses_uprobes && !keep)
        return NULL;
    if (shares_memory) {
        parent->references++;
        return parent;
    }
    if (!child) {
        if (!tracer->uses_uprobes)
            function_tracer_fail(tracer,
                                 error_create("process %d has made itself unreadable, so its child "
                                              "cannot be cleaned of breakpoints; trace it as root",
                                              parent->process->pid));
        return NULL;
    }
    struct probed_space *space = create_empty(tracer, child);
    ARRAY_FOR_EACH(each, &parent->loaded)
        ARRAY_PUSH(&space->loaded, *each);
    if (!tracer->uses_uprobes)
        settle_copied_breakpoints(space, parent, keep);
    if (keep)
        return space;
    probed_space_destroy(space);
    return NULL;
}
