#include "sampler/record/host_records.h"

#include "base/file.h"
#include "format/writer.h"
#include "sampler/inspect/wait/connections.h"
#include "sampler/inspect/wait/shared_memory.h"
#include "sampler/target/live/launcher.h"
#include "sampler/target/live/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define LONGEST_FIRST_READINGS (250 * NS_PER_MS)

uint64_t host_records_run_id(void)
{
    enum { RANDOM_BYTES = 16 };
    /* They seed the stack protector, so they are not given away as they are. */
    return hash_bytes((const void *)getauxval(AT_RANDOM), RANDOM_BYTES);
}

static uint64_t identify_boot(void)
{
    CLEANUP(buffer_deinit) struct buffer id = {0};
    return file_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &id)
               ? hash_bytes(id.data, id.length)
               : 0;
}

/* The number of a namespace that has ended is soon used again, but its first process is new. */
static uint64_t identify_pid_namespace(void)
{
    struct stat namespace;
    struct thread_stat init;
    const uint64_t key[] = {stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino : 0,
                            proc_read_stat_of(1, &init) ? init.start_ticks : 0};
    return hash_bytes(key, sizeof key);
}

void host_records_write_origin(const struct settings *settings, struct buffer *out)
{
    const struct origin_record origin = {.boot = identify_boot(),
                                         .pid_namespace = identify_pid_namespace(),
                                         .run = host_records_run_id(),
                                         .collected = settings->hang.collect,
                                         .name =
                                             settings->hang.collect ? settings->targets.name : NULL,
                                         .left_out = settings->targets.left_out};
    record_write(&(struct record){RECORD_ORIGIN, .origin = origin}, out);
}

static struct error *append_record(void *out, const struct record *record)
{
    record_write(record, out);
    return NULL;
}

bool host_records_add_launch(const struct target *process, char **introduction)
{
    if (!process || process->is_one_instant)
        return false;
    struct buffer text = {0};
    buffer_append_string(&text, *introduction);
    bool has_rank = proc_describe_launch(process, (struct record_sink){append_record, &text});
    free(*introduction);
    *introduction = buffer_take(&text);
    return has_rank;
}

struct first_reading {
    const struct target *process;
    uint64_t hash;
    bool beside_fabric;
};

void host_records_write_channels(const struct settings *settings, const struct roster *roster,
                                 struct buffer *out)
{
    enum { BETWEEN_READINGS_MS = 200 };
    /* Only a recording that is kept, and that has waits, can be joined to another. */
    if (!settings->output.path || settings->sampling.event)
        return;
    CLEANUP(connection_survey_deinit) struct connection_survey survey = {0};
    CLEANUP_ARRAY ARRAY(struct first_reading) readings = {0};
    int64_t deadline = clock_monotonic() + LONGEST_FIRST_READINGS;
    for (const struct roster_process *process = roster->processes; process;
         process = process->hh.next) {
        if (!process->handle || !process->handle->ops->host)
            continue;
        struct first_reading reading = {.process = process->handle};
        reading.beside_fabric = connection_survey_run(&survey, process->handle,
                                                      (struct record_sink){append_record, out});
        if (process->has_rank && clock_monotonic() < deadline &&
            shared_memory_hash(process->handle, &reading.hash))
            ARRAY_PUSH(&readings, reading);
    }
    if (readings.count)
        poll(NULL, 0, BETWEEN_READINGS_MS);
    ARRAY_FOR_EACH(first, &readings) {
        uint64_t hash;
        if (shared_memory_hash(first->process, &hash))
            record_write(
                &(struct record){RECORD_SHARED_MEMORY,
                                 .shared_memory = {first->process->pid, hash != first->hash,
                                                   first->beside_fabric}},
                out);
    }
}
