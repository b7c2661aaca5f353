#include "sampler/cli/collect.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "base/version.h"
#include "format/writer.h"
#include "sampler/record/host_records.h"
#include "sampler/record/output/destination.h"
#include "sampler/record/output/output.h"
#include "sampler/target/live/attach.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/utsname.h>

enum { FOLDER_MODE = 0700, MOST_FILES_OF_A_HOST = 10000 };

void collection_deinit(struct collection *collection)
{
    buffer_deinit(&collection->path);
    buffer_deinit(&collection->left_out);
}

static bool is_open(const target_array *handles, pid_t pid)
{
    for (size_t i = 0; i < handles->count; i++) {
        if (handles->items[i]->pid == pid)
            return true;
    }
    return false;
}

static void open_all(struct target_settings *targets, target_array *handles,
                     struct buffer *left_out)
{
    CLEANUP_ARRAY struct id_array pids = {0};
    ARRAY_FOR_EACH(pid, &targets->pids)
        ARRAY_PUSH(&pids, *pid);
    if (targets->name)
        attach_list_by_name(targets->name, &pids);
    if (!pids.count)
        buffer_printf(left_out, "no process is named '%s'", targets->name);
    targets->pids.count = 0;
    size_t refused = 0;
    ARRAY_FOR_EACH(pid, &pids) {
        DESTROY(target) struct target *process = NULL;
        DESTROY(error) struct error *error = attach_open(*pid, &process);
        if (error && !refused++)
            buffer_append_string(left_out, error->message);
        if (error || is_open(handles, process->pid))
            continue;
        ARRAY_PUSH(&targets->pids, process->pid);
        ARRAY_PUSH(handles, TAKE(process));
    }
    if (refused > 1)
        buffer_printf(left_out, "; nor to %zu more", refused - 1);
}

/* A host may call itself anything. The file is never hidden, an option or in another folder. */
static void make_file_name(char *host)
{
    for (char *at = host; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == host || !strchr(".-", *at)))
            *at = '_';
    }
}

/* Two containers may have one name and one folder, so no file is ever replaced. */
static struct error *reserve_file(const char *folder, struct buffer *path)
{
    struct utsname system = {0};
    uname(&system);
    make_file_name(system.nodename);
    const char *host = system.nodename[0] ? system.nodename : "_";
    CLEANUP_FD int directory = -1;
    TRY(file_make_directories(folder, FOLDER_MODE, &directory));
    errno = EEXIST;
    for (unsigned number = 1; number <= MOST_FILES_OF_A_HOST && errno == EEXIST; number++) {
        CLEANUP_FREE char *name =
            number == 1 ? mem_format("%s.smp", host) : mem_format("%s+%u.smp", host, number);
        CLEANUP_FD int fd =
            openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, RECORDING_MODE);
        if (fd >= 0) {
            buffer_printf(path, "%s/%s", folder, name);
            return NULL;
        }
    }
    return error_from_errno(errno, "cannot write %s/%s.smp", folder, host);
}

struct error *collection_prepare(struct collection *collection, struct settings *settings,
                                 target_array *handles)
{
    open_all(&settings->targets, handles, &collection->left_out);
    if (collection->left_out.length) {
        settings->targets.left_out = buffer_string(&collection->left_out);
        message_warning("%s", settings->targets.left_out);
    }
    /* A rank that waits in a collective runs, so nothing else would make the dump look for long. */
    if (!settings->sampling.duration)
        settings->sampling.duration = NS_PER_SECOND;
    /* They would be a third of what thousands of hosts send. */
    settings->output.no_registers = true;
    const char *folder = settings->output.path ? settings->output.path : ".";
    if (strcmp(folder, "-") == 0)
        return NULL;
    TRY(reserve_file(folder, &collection->path));
    settings->output.path = buffer_string(&collection->path);
    return NULL;
}

struct error *collection_write_empty(const struct settings *settings)
{
    struct utsname system = {0};
    uname(&system);
    const struct header_record header = {.version = FORMAT_VERSION,
                                         .tool = "psample " PSAMPLE_VERSION,
                                         .time = clock_unix(),
                                         .host = system.nodename,
                                         .kernel = system.release};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    record_write(&(struct record){RECORD_HEADER, .header = header}, &text);
    host_records_write_origin(settings, &text);
    record_write(&(struct record){RECORD_TOTALS, .totals.time = header.time}, &text);
    const atomic_bool give_up = false;
    DESTROY(output) struct output *output = NULL;
    TRY(output_create(settings, &give_up, &output));
    TRY(output_write(output, text.data, text.length));
    return output_finish(output);
}
