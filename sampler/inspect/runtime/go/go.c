/* Go 1.18 and later: when to look at the goroutines, and for how long. */
#include "sampler/inspect/runtime/go/process.h"

#include "base/text.h"
#include "format/wait_rules.h"
#include "sampler/inspect/wait/inquiry.h"
#include "sampler/target/space/code.h"

#include <sys/param.h>

#define FIRST_LOOK_LONGEST (900 * NS_PER_MS)
#define LOOK_LONGEST (300 * NS_PER_MS)
#define SEARCH_LONGEST (400 * NS_PER_MS)
#define CORE_SEARCH_LONGEST (10 * NS_PER_SECOND)
#define DUMP_SEARCH_ENDS (1200 * NS_PER_MS)
#define DUMP_LOOK_AGAIN (25 * NS_PER_MS)
#define DUMP_LONGEST (STUCK_AFTER + 100 * NS_PER_MS)
#define RECORDING_LOOK_AGAIN (500 * NS_PER_MS)

/* The share of the time that looks may take. */
enum { DUMP_REST_PER_COST = 10, RECORDING_REST_PER_COST = 100 };

struct go_watch {
    struct go_process go;
    const struct module *module;
    struct module_key module_key;
    char version[64];
    bool has_code, has_layout;
    int64_t next_look, next_search, oldest_queue, main_hung_since;
};

static void read_version(struct image *image, char *version, size_t size)
{
    enum { FLAGS = 15, IS_INLINE = 2, HEADER_SIZE = 32 };
    struct cursor information = image_section_bytes(image, ".go.buildinfo");
    struct cursor flags = cursor_from(information, FLAGS);
    struct cursor text = cursor_from(information, HEADER_SIZE);
    text = cursor_take(&text, cursor_uleb(&text));
    if (cursor_byte(&flags) & IS_INLINE && text.left > 2 && memcmp(text.next, "go", 2) == 0)
        snprintf(version, size, "%.*s", (int)MIN(text.left - 2, size), text.next + 2);
}

static void describe(const struct go_watch *watch, const char *problem)
{
    runtime_describe(watch->go.host, watch->version[0] ? watch->version : NULL, problem);
}

static void *open_runtime(const struct runtime_host *host, const struct region *region)
{
    struct image *image = region->module->image;
    if (!image_section(image, ".go.buildinfo", NULL) && !image_section(image, ".gopclntab", NULL))
        return NULL;
    struct go_watch *watch = mem_zalloc(1, sizeof *watch);
    struct go_code *code = &watch->go.code;
    watch->go.host = host;
    watch->go.memory.target = host->target;
    watch->module = region->module;
    watch->module_key = region->module->key;
    *code = (struct go_code){.host = host,
                             .machine = go_machine_of(host->target->machine),
                             .image = image,
                             .bias = region->bias};
    read_version(image, watch->version, sizeof watch->version);
    watch->has_code = go_table_open(image, &code->table) &&
                      go_module_open(image, &code->table, &code->module) && go_code_init(code);
    if (!watch->has_code)
        describe(watch, "its table of functions has a layout that psample does not know, so "
                        "goroutines are not shown");
    else if (!code->machine)
        describe(watch, "goroutines can be read only in a 64-bit program");
    else
        describe(watch, NULL);
    return watch;
}

static void close_runtime(void *state)
{
    struct go_watch *watch = state;
    struct go_process *go = &watch->go;
    go_forget_goroutines(go);
    go_forget_threads(go, true);
    go_code_deinit(&go->code);
    go_memory_deinit(&go->memory);
    interner_deinit(&go->trace_keys);
    interner_deinit(&go->deferred_keys);
    interner_deinit(&go->doubt_keys);
    interner_deinit(&go->c_caller_keys);
    ARRAY_DEINIT(&go->c_callers);
    ARRAY_DEINIT(&go->traces);
    ARRAY_DEINIT(&go->deferred);
    ARRAY_DEINIT(&go->doubts);
    arena_deinit(&go->storage);
    ARRAY_DEINIT(&go->stack.frames);
    buffer_deinit(&go->stack_bytes);
    buffer_deinit(&go->key);
    ARRAY_DEINIT(&go->seeds);
    free(watch);
}

/* All that is known of the code points into its image, which lasts only while it is mapped. */
static bool has_code(const struct go_watch *watch)
{
    const struct go_code *code = &watch->go.code;
    if (!watch->has_code)
        return false;
    const struct region *region =
        space_find_code(code->host->space, code->bias + code->table.code, false).present;
    return region && region->module == watch->module && region->module->image == code->image &&
           memcmp(&region->module->key, &watch->module_key, sizeof watch->module_key) == 0;
}

static void read_stack(void *state, const struct runtime_sample *sample, struct runtime_stack *out)
{
    struct go_watch *watch = state;
    if (has_code(watch))
        go_read_sample(&watch->go, sample, out);
}

static void explain_wait(void *state, const struct inquiry *inquiry)
{
    struct go_watch *watch = state;
    struct go_thread *thread;
    HASH_FIND_INT(watch->go.threads, &inquiry->tid, thread);
    struct wait_record *wait = &inquiry->finding->wait;
    /* Any thread runs any goroutine, so that the first thread's wait is like the others'. */
    bool awaits_input = wait->access == ACCESS_READ || wait->kind == WAIT_CHILD;
    if (thread && (thread->is_idle || (awaits_input && thread->runs_lesser_goroutine)))
        wait->purpose = PURPOSE_WORK;
    else if (thread && wait->kind == WAIT_CHILD)
        wait->purpose = PURPOSE_RESULT;
}

/* The runtime may not have started yet, so only the last attempt has to succeed. */
static bool has_layout(struct go_watch *watch, bool last)
{
    struct go_process *go = &watch->go;
    if (watch->has_layout)
        return true;
    go_memory_refresh(&go->memory);
    const char *missing = go_layout_read(&go->layout, &go->code, &go->memory);
    watch->has_layout = !missing;
    if (missing && last && target_is_current(go->host->target)) {
        CLEANUP_FREE char *problem = mem_format(
            "its runtime has no `%s` that psample knows, so goroutines are not shown", missing);
        describe(watch, problem);
    } else if (!missing) {
        describe(watch, NULL);
    }
    return watch->has_layout;
}

static void look(struct go_process *go)
{
    int64_t longest = go->host->target->is_one_instant ? CORE_SEARCH_LONGEST
                      : go->first_look                 ? LOOK_LONGEST
                                                       : FIRST_LOOK_LONGEST;
    go_look(go, clock_monotonic() + MAX(longest, go->host->settings->hang.dump
                                                     ? go->host->settings->sampling.duration / 4
                                                     : 0));
}

/* Since when the oldest queue for a lock has not moved; 0 with none. */
static int64_t oldest_queue(struct go_process *go)
{
    int64_t oldest = 0;
    ARRAY_FOR_EACH(goroutine, &go->goroutines) {
        if (go_wait_is_lock(goroutine->wait) && (!oldest || goroutine->lock_since < oldest))
            oldest = goroutine->lock_since;
    }
    return oldest;
}

/* The search is costly, so it is made only when its answer would end the recording. */
static void watch_main(struct go_watch *watch, int64_t limit)
{
    struct go_process *go = &watch->go;
    const struct goroutine *first = go->goroutines.items;
    if (!go->goroutines.count || !goroutine_is_main(go, first) || !first->is_confirmed ||
        first->wait == GO_WAIT_FOREVER || first->trace->waits_on_new_channel ||
        go->last_look - first->since < limit || go->last_look < watch->next_search)
        return;
    int64_t start = clock_monotonic();
    go_find_holders(go);
    go_find_never_waking(go, start + SEARCH_LONGEST);
    watch->next_search = go->last_look + (clock_monotonic() - start) * RECORDING_REST_PER_COST;
    if (go->goroutines.items->never_wakes)
        watch->main_hung_since = go->goroutines.items->since;
}

static int64_t time_for_search(const struct go_process *go)
{
    const struct settings *settings = go->host->settings;
    if (go->host->target->is_one_instant)
        return CORE_SEARCH_LONGEST;
    if (!settings->hang.dump)
        return SEARCH_LONGEST;
    int64_t left = DUMP_SEARCH_ENDS - (clock_unix() - go->first_look);
    return MAX(MAX(left, SEARCH_LONGEST), settings->sampling.duration / 2);
}

static void send_tasks(struct go_process *go)
{
    if (!go->first_look)
        look(go);
    if (!go->host->target->is_one_instant)
        look(go);
    go_find_holders(go);
    const char *problem = go_find_never_waking(go, clock_monotonic() + time_for_search(go));
    if (target_is_current(go->host->target))
        go_send_tasks(go, problem);
}

static int64_t rest_after(const struct go_watch *watch, int64_t cost)
{
    const struct hang_settings *hang = &watch->go.host->settings->hang;
    if (!hang->dump || hang->until_hang)
        return MAX(RECORDING_LOOK_AGAIN, cost * RECORDING_REST_PER_COST);
    return watch->oldest_queue ? MAX(DUMP_LOOK_AGAIN, cost)
                               : MAX(4 * DUMP_LOOK_AGAIN, cost * DUMP_REST_PER_COST);
}

static struct runtime_watch tick(void *state, int64_t now, bool last)
{
    struct go_watch *watch = state;
    struct go_process *go = &watch->go;
    const struct settings *settings = go->host->settings;
    bool is_core = go->host->target->is_one_instant;
    if (!go->code.machine || settings->targets.machine_wide || settings->sampling.event ||
        (is_core && !last) || !has_code(watch))
        return (struct runtime_watch){0};
    if (last || now >= watch->next_look) {
        int64_t start = clock_monotonic();
        if (has_layout(watch, last) && last)
            send_tasks(go);
        else if (watch->has_layout)
            look(go);
        int64_t cost = clock_monotonic() - start;
        watch->oldest_queue = oldest_queue(go);
        watch->next_look = now + cost + rest_after(watch, cost);
        if (settings->hang.until_hang && !last)
            watch_main(watch, settings->hang.until_hang);
    }
    /* A queue is only known to have stayed put until the last look. */
    int64_t queue = watch->oldest_queue, lasted = queue ? go->last_look - queue : 0;
    int64_t looked = go->last_look - go->first_look;
    return (struct runtime_watch){
        .wants_more = queue && lasted < STUCK_AFTER && now - go->first_look < DUMP_LONGEST &&
                      (looked < 4 * DUMP_LOOK_AGAIN || wait_may_get_stuck(lasted, looked)),
        .hung_since = watch->main_hung_since                         ? watch->main_hung_since
                      : queue && lasted >= settings->hang.until_hang ? queue
                                                                     : 0};
}

const struct runtime_ops go_runtime = {
    .language = "go",
    .open = open_runtime,
    .close = close_runtime,
    .read_stack = read_stack,
    .explain_wait = explain_wait,
    .tick = tick,
};
