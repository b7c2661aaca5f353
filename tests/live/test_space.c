/* Address spaces follow libraries as they come and go. */
#include "format/reader.h"
#include "sampler/target/space/code.h"
#include "sampler/target/space/listing.h"
#include "tests/support/unwinding.h"

/* main, plugin_run, the library's own function, inside, read, and three that start the program. */
enum { PLUGIN_STACK_DEPTH = 8, PLUGIN_FRAME = 2 };

struct setup {
    bool lacks_map_query;
    const char *link_options;
};

struct host {
    struct child *child;
    struct unwind_rig rig;
    uint64_t plugin_address;
};

static void build_plugins(const char *link_options)
{
    run_ok("cp %s one.so && cp %s two.so",
           fixture_build("plugin.c", test_format("gcc -O2 -shared -fPIC -DNAME=one -DFRAME=16 %s",
                                                 link_options)),
           fixture_build("plugin.c", test_format("gcc -O2 -shared -fPIC -DNAME=two -DFRAME=80 %s",
                                                 link_options)));
}

static uint64_t await_plugin(struct child *child)
{
    return strtoull(child_expect(child, "ready "), NULL, 16);
}

static void host_start(struct host *host, const char *arguments)
{
    host->child = child_start("%s %s", fixture_build("plugin_host.c", "gcc -O2"), arguments);
    host->plugin_address = await_plugin(host->child);
    unwind_rig_init(&host->rig, host->child->pid, NULL);
}

static void host_swap(struct host *host)
{
    child_send(host->child, "x");
    assert_int_equal(await_plugin(host->child), host->plugin_address);
}

struct probe {
    uint64_t address;
    struct mapping_record found; /* but for its build-id */
};

static struct error *follow_mappings(void *context, const struct record *record)
{
    struct probe *probe = context;
    const struct mapping *mapping = &record->mapping.mapping;
    if (record->kind == RECORD_MAPPING && probe->address >= mapping->start &&
        probe->address < mapping->end) {
        probe->found = record->mapping;
        probe->found.mapping.path = test_format("%s", mapping->path);
    } else if (record->kind == RECORD_UNMAP && probe->address >= record->unmap.start &&
               probe->address < record->unmap.end) {
        probe->found.mapping.path = "none";
    }
    return NULL;
}

/* What a reader of the records so far takes to be at the address. */
static struct mapping_record reader_finds(struct unwind_rig *rig, uint64_t address)
{
    struct probe probe = {address, {.mapping.path = "none"}};
    write_text("sent.smp", buffer_string(&rig->records));
    require(error_report(
                recording_read("sent.smp", (struct record_sink){follow_mappings, &probe})) == 0);
    return probe.found;
}

static void assert_unwinds_in(struct host *host, const struct snapshot *snapshot,
                              const char *library)
{
    struct call_stack stack = unwind_rig_run(&host->rig, UNWINDER_CFI, snapshot).stack;
    assert_int_equal(stack.end, STACK_WHOLE);
    assert_int_equal(stack.frame_count, PLUGIN_STACK_DEPTH);
    assert_contains(reader_finds(&host->rig, stack.frames[PLUGIN_FRAME].address).mapping.path,
                    library);
}

static void assert_is_in(struct host *host, const char *library)
{
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(&host->rig, host->child->pid);
    assert_unwinds_in(host, snapshot, library);
}

static void a_reused_address_gets_its_new_library(void **state)
{
    const struct setup *setup = *state;
    build_plugins(setup->link_options);
    struct host host;
    host_start(&host, "0 ./one.so ./two.so");
    host.rig.cache->lacks_map_query = setup->lacks_map_query;
    for (int turn = 0; turn < 4; turn++) {
        assert_is_in(&host, turn % 2 ? "/two.so" : "/one.so");
        host_swap(&host);
    }
    unwind_rig_deinit(&host.rig);
}

static void a_snapshot_from_before_the_swap_keeps_the_old_library(UNUSED void **state)
{
    build_plugins("");
    struct host host;
    host_start(&host, "0 ./one.so ./two.so");
    assert_is_in(&host, "/one.so");
    DESTROY(snapshot) struct snapshot *early = unwind_rig_blocked(&host.rig, host.child->pid);
    host_swap(&host);
    assert_unwinds_in(&host, early, "/one.so");
    assert_is_in(&host, "/two.so");
    unwind_rig_deinit(&host.rig);
}

static void a_swap_for_a_lookalike_is_marked_as_a_guess(UNUSED void **state)
{
    build_plugins("");
    run_ok("cp %s two.so",
           fixture_build("plugin.c", "gcc -O2 -shared -fPIC -DNAME=two -DFRAME=16"));
    struct host host;
    host_start(&host, "0 ./one.so ./two.so");
    DESTROY(snapshot) struct snapshot *early = unwind_rig_blocked(&host.rig, host.child->pid);
    assert_unwinds_in(&host, early, "/one.so");
    early->time =
        space_find_code(host.rig.space, host.plugin_address, false).present->last_seen + 1;
    host_swap(&host);
    struct call_stack stack = unwind_rig_run(&host.rig, UNWINDER_CFI, early).stack;
    assert_int_equal(stack.end, STACK_WHOLE);
    assert_int_equal(stack.frames[PLUGIN_FRAME].flags, FRAME_GUESSED);
    unwind_rig_deinit(&host.rig);
}

static void a_library_rewritten_in_place_is_read_again(UNUSED void **state)
{
    build_plugins("");
    run_ok("cp one.so live.so && cp one.so other.so");
    struct host host;
    host_start(&host, "0 ./live.so ./other.so");
    assert_is_in(&host, "/live.so");
    host_swap(&host);
    run_ok("cat two.so >live.so");
    host_swap(&host);
    assert_is_in(&host, "/live.so");
    assert_contains(buffer_string(&host.rig.records),
                    run_ok("readelf -n two.so | sed -n 's/.*Build ID: //p' | tr -d '\\n'"));
    unwind_rig_deinit(&host.rig);
}

static void a_truncated_library_does_not_kill_us(UNUSED void **state)
{
    build_plugins("");
    struct host host;
    host_start(&host, "0 ./one.so");
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(&host.rig, host.child->pid);
    space_begin_sample(host.rig.space, snapshot->time);
    run_ok(": >one.so");
    struct call_stack stack = unwind_rig_run(&host.rig, UNWINDER_CFI, snapshot).stack;
    assert_true(stack.frame_count > PLUGIN_FRAME);
    unwind_rig_deinit(&host.rig);
}

static uint64_t bytes_read(void)
{
    return strtoull(run_ok("sed -n 's/rchar: //p' /proc/%d/task/%d/io", getpid(), getpid()), NULL,
                    10);
}

static void a_long_maps_file_is_not_read_for_each_sample(void **state)
{
    enum { SAMPLES = 2000 };
    if (access("/proc/self/io", R_OK) != 0)
        test_skip("this kernel does not count reads");
    build_plugins("");
    struct host host;
    host_start(&host, "20000 ./one.so");
    host.rig.cache->lacks_map_query = ((const struct setup *)*state)->lacks_map_query;
    uint64_t maps_size = strtoull(run_ok("wc -c </proc/%d/maps", host.child->pid), NULL, 10);
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(&host.rig, host.child->pid);
    assert_unwinds_in(&host, snapshot, "/one.so");
    uint64_t *pc = &snapshot->registers.value[machine_info(snapshot->machine)->pc], real_pc = *pc;
    uint64_t before = bytes_read();
    for (int i = 0; i < SAMPLES; i++) {
        snapshot->time = clock_unix();
        snapshot->tid++;
        *pc = i % 2 ? real_pc : 0x10000; /* an address in no mapping asks for a fresh look */
        unwind_rig_run(&host.rig, UNWINDER_CFI, snapshot);
    }
    assert_in_range(bytes_read() - before, 0, maps_size * SAMPLES / 50);
    unwind_rig_deinit(&host.rig);
}

static void library_churn_leaves_few_files_open(UNUSED void **state)
{
    enum { LIBRARIES = 300 };
    build_plugins("-Wl,--build-id=none");
    run_ok("tee $(seq -f 'copy%%g.so' %d) <one.so >/dev/null", LIBRARIES);
    struct host host;
    host_start(&host, "0 ./copy*.so");
    for (int i = 0; i < LIBRARIES; i++) {
        DESTROY(snapshot)
        struct snapshot *snapshot = unwind_rig_blocked(&host.rig, host.child->pid);
        enum stack_end end = unwind_rig_run(&host.rig, UNWINDER_CFI, snapshot).stack.end;
        /* An old kernel's maps file is not read this often. */
        assert_true(end == STACK_WHOLE || host.rig.cache->lacks_map_query);
        child_send(host.child, "x");
        await_plugin(host.child);
    }
    if (!host.rig.cache->lacks_map_query)
        assert_int_equal(count_occurrences(buffer_string(&host.rig.records), "/copy"), LIBRARIES);
    assert_in_range(HASH_COUNT(host.rig.cache->modules), 1, LIBRARIES / 2);
    unwind_rig_deinit(&host.rig);
}

static void posted_mappings_serve_a_process_that_is_gone(UNUSED void **state)
{
    build_plugins("");
    struct host host;
    host_start(&host, "0 ./one.so");
    struct unwind_rig *rig = &host.rig;
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(rig, host.child->pid);
    CLEANUP(listing_deinit) struct listing listing = {0};
    assert_int_equal(listing_read(rig->process, &listing), LISTING_DONE);
    child_wait(host.child);

    DESTROY(space) struct space *parent = space_create(rig->cache, 1, snapshot->machine, NULL);
    ARRAY_FOR_EACH(mapping, &listing.mappings)
        space_add_mapping(parent, &(struct mapping_record){.mapping = *mapping});
    space_destroy(rig->space);
    rig->space = space_create(rig->cache, 2, snapshot->machine, NULL);
    space_inherit(rig->space, parent);
    space_destroy(TAKE(parent));
    assert_unwinds_in(&host, snapshot, "/one.so");

    /* The file at that path is no longer the one that was mapped. */
    struct mapping_record record = {.mapping = reader_finds(rig, host.plugin_address).mapping};
    record.mapping.inode = UINT64_MAX;
    space_add_mapping(rig->space, &record);
    unwind_rig_run(rig, UNWINDER_CFI, snapshot);
    assert_int_equal(reader_finds(rig, host.plugin_address).mapping.inode, UINT64_MAX);
    assert_false(reader_finds(rig, host.plugin_address).has_bias);
    unwind_rig_deinit(rig);
}

static void an_early_listing_outlasts_the_process(UNUSED void **state)
{
    build_plugins("");
    struct host host;
    host_start(&host, "0 ./one.so");
    DESTROY(snapshot) struct snapshot *snapshot = unwind_rig_blocked(&host.rig, host.child->pid);
    DESTROY(listing) struct listing *listing = listing_create(host.rig.process);
    child_wait(host.child);
    assert_null(listing_create(host.rig.process));
    space_add_listing(host.rig.space, listing);
    assert_unwinds_in(&host, snapshot, "/one.so");
    unwind_rig_deinit(&host.rig);
}

static void static_data_is_announced_once(UNUSED void **state)
{
    build_plugins("");
    struct host host;
    host_start(&host, "0 ./one.so");
    space_announce_address(host.rig.space, host.plugin_address);
    uint64_t bias = reader_finds(&host.rig, host.plugin_address).bias;
    uint64_t variable = bias + strtoull(run_ok("nm one.so | grep ' plugin_counts$'"), NULL, 16);
    uint64_t far_into_bss = variable + (32 << 10);
    assert_string_equal(reader_finds(&host.rig, far_into_bss).mapping.path, "none");

    space_announce_address(host.rig.space, far_into_bss);
    struct mapping_record data = reader_finds(&host.rig, far_into_bss);
    assert_contains(data.mapping.path, "/one.so");
    assert_true(data.mapping.writable && data.has_bias && data.bias == bias);
    size_t sent = host.rig.records.length;
    space_announce_address(host.rig.space, variable);
    space_announce_address(host.rig.space, 0x10000);
    assert_int_equal(host.rig.records.length, sent);

    space_forget_sent(host.rig.space);
    module_cache_forget_sent(host.rig.cache);
    host.rig.records.length = 0;
    space_announce_address(host.rig.space, variable);
    assert_contains(reader_finds(&host.rig, variable).mapping.path, "/one.so");
    unwind_rig_deinit(&host.rig);
}

#define WITH(name, function, ...) \
    TEST_CASE(#function name, function, (&(struct setup){__VA_ARGS__}))

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH("", a_reused_address_gets_its_new_library, false, ""),
        WITH(" (old kernel)", a_reused_address_gets_its_new_library, true, ""),
        WITH(" (no build-id)", a_reused_address_gets_its_new_library, false, "-Wl,--build-id=none"),
        WITH(" (old kernel, no build-id)", a_reused_address_gets_its_new_library, true,
             "-Wl,--build-id=none"),
        TEST(a_snapshot_from_before_the_swap_keeps_the_old_library),
        TEST(a_swap_for_a_lookalike_is_marked_as_a_guess),
        TEST(a_library_rewritten_in_place_is_read_again),
        TEST(a_truncated_library_does_not_kill_us),
        WITH("", a_long_maps_file_is_not_read_for_each_sample, false, ""),
        WITH(" (old kernel)", a_long_maps_file_is_not_read_for_each_sample, true, ""),
        TEST(library_churn_leaves_few_files_open),
        TEST(posted_mappings_serve_a_process_that_is_gone),
        TEST(an_early_listing_outlasts_the_process),
        TEST(static_data_is_announced_once),
    };
    return RUN_TESTS(tests);
}
