#include "tests/support/traced.h"

#include "format/reader.h"
#include "sampler/engine/trace/tracepoints/program.h"
#include "sampler/target/live/thread.h"
#include "sampler/target/space/listing.h"

#include <fcntl.h>

struct reading {
    struct buffer events, calls;
    struct traced traced;
};

static void add_call(struct reading *reading, const struct call_record *call)
{
    static const char *const marks[] = {
        [CALL_RETURNED] = "", [CALL_UNWOUND] = "!", [CALL_UNFINISHED] = "?"};
    buffer_printf(&reading->calls, " %s:%u%s", call->function, call->depth, marks[call->end]);
    if (call->self < 0 || call->self > call->duration)
        buffer_append_string(&reading->calls, "(impossible times)");
    if (call->duration > reading->traced.longest_call)
        reading->traced.longest_call = call->duration;
}

static struct error *accept_record(void *context, const struct record *record)
{
    struct reading *reading = context;
    struct buffer *events = &reading->events;
    const struct syscall_record *call = &record->syscall;
    if (record->kind == RECORD_SYSCALL)
        buffer_printf(events, "%s(%s) = %s%s%s\n", call->name,
                      call->arguments ? call->arguments : "", call->result,
                      call->under_way ? " under-way" : "", call->unfinished ? " unfinished" : "");
    if (record->kind == RECORD_SYSCALL_STACK)
        buffer_printf(events, "stack %zu\n", record->syscall_stack.stack.frame_count);
    if (record->kind == RECORD_SIGNAL)
        buffer_printf(events, "--- %s ---\n", record->signal.details);
    if (record->kind == RECORD_SPAWN)
        buffer_printf(events, "spawn %s\n",
                      record->spawn.child_pid == record->spawn.pid ? "thread" : "process");
    if (record->kind == RECORD_EXEC)
        buffer_printf(events, "exec %s%s\n", record->exec.path,
                      record->exec.former_tid == record->exec.pid ? "" : " from a thread");
    if (record->kind == RECORD_NOTE)
        buffer_printf(events, "note %s\n", record->note.topic);
    if (record->kind == RECORD_CALL)
        add_call(reading, &record->call);
    if (record->kind == RECORD_PROBE_COST) {
        reading->traced.probe_cost = record->probe_cost.cost;
        reading->traced.engine = test_format("%s", record->probe_cost.engine);
    }
    return NULL;
}

struct traced traced_read(const char *path)
{
    struct reading reading = {.traced.engine = ""};
    struct error *error = recording_read(path, (struct record_sink){accept_record, &reading});
    reading.traced.events = test_own(buffer_take(&reading.events));
    reading.traced.calls = test_own(buffer_take(&reading.calls));
    if (error)
        test_fail("%s", error->message);
    return reading.traced;
}

void test_needs_tracepoints(void)
{
    struct error *refusal = trace_program_check_host();
    const char *why = refusal ? test_format("%s", refusal->message) : NULL;
    error_destroy(refusal);
    if (why)
        test_skip(why);
}

static bool mapping_is_pristine(const struct target *process, const struct mapping *mapping)
{
    size_t size = mapping->end - mapping->start;
    CLEANUP_FREE char *in_file = mem_alloc(size);
    CLEANUP_FREE char *in_memory = mem_alloc(size);
    CLEANUP_FD int file = open(mapping->path, O_RDONLY | O_CLOEXEC);
    ssize_t length = pread(file, in_file, size, (off_t)mapping->offset);
    return length > 0 &&
           target_read_memory(process, mapping->start, in_memory, (size_t)length) ==
               (size_t)length &&
           memcmp(in_file, in_memory, (size_t)length) == 0;
}

bool code_is_pristine(pid_t pid)
{
    DESTROY(target) struct target *process = NULL;
    CLEANUP(listing_deinit) struct listing listing = {0};
    require(!live_target_open(pid, &process) && listing_read(process, &listing) == LISTING_DONE);
    ARRAY_FOR_EACH(mapping, &listing.mappings)
        if (mapping_has_file(mapping) && !mapping_is_pristine(process, mapping))
            return false;
    return true;
}

pid_t first_child(const struct child *parent)
{
    pid_t pid = atoi(read_text(test_format("/proc/%d/task/%d/children", parent->pid, parent->pid)));
    require(pid > 0);
    return pid;
}

bool all_threads_asleep(pid_t pid, size_t count)
{
    DESTROY(target) struct target *process = NULL;
    CLEANUP_ARRAY struct id_array tids = {0};
    require(!live_target_open(pid, &process) && target_list_threads(process, &tids));
    ARRAY_FOR_EACH(tid, &tids)
        if (thread_state(*tid) != 'S')
            return false;
    return tids.count == count;
}
