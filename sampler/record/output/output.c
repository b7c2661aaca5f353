#include "sampler/record/output/output.h"

#include "base/clock.h"
#include "base/file.h"
#include "format/compressor.h"
#include "format/tagged_lines.h"
#include "sampler/record/host_records.h"
#include "sampler/record/output/destination.h"
#include "sampler/record/output/rotation.h"

#include <fcntl.h>

/* Four whole segments are a minute, and the fifth is being written. */
enum { RECENT_SEGMENT_COUNT = 5, RECENT_SEGMENT_SECONDS = 15, RECENT_SIZE_LIMIT = 512 << 20 };

struct output {
    const struct output_settings *settings;
    const atomic_bool *give_up;
    bool rotates;
    char *path;        /* of the current file; NULL for stdout or for none */
    int64_t path_time; /* in its name, when it rotates */
    int fd, copy_fd;
    bool has_begun; /* something was written to fd */
    struct compressor *compressor;
    bool tags;
    struct tagged_line line; /* the one that is being filled */

    bool withholds;
    struct buffer recent[RECENT_SEGMENT_COUNT]; /* newest first */
};

static bool is_stdout(const struct output_settings *settings)
{
    return settings->path && strcmp(settings->path, "-") == 0;
}

static void name_next_file(struct output *output)
{
    int64_t now = clock_unix(), earliest = output->path_time + NS_PER_MS;
    output->path_time = now > earliest ? now : earliest;
    free(output->path);
    output->path = rotation_path(output->settings->path, output->path_time);
}

static struct error *prepare(struct output *output)
{
    const struct output_settings *settings = output->settings;
    if (is_stdout(settings)) {
        output->compressor = output->tags ? compressor_create(".zst") : NULL;
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        return output->fd < 0 ? error_from_errno(errno, "cannot write stdout") : NULL;
    }
    output->rotates = settings->rotate > 0;
    if (output->rotates)
        name_next_file(output);
    else
        output->path = mem_strdup(settings->path);
    output->compressor = compressor_create(output->path);
    return destination_probe(output->path, output->give_up, &output->fd);
}

struct error *output_create(const struct settings *settings, const atomic_bool *give_up,
                            struct output **created)
{
    DESTROY(output) struct output *output = mem_alloc(sizeof *output);
    *output = (struct output){.settings = &settings->output,
                              .give_up = give_up,
                              .fd = -1,
                              .copy_fd = -1,
                              .tags = settings->hang.collect && is_stdout(&settings->output),
                              .line.id = host_records_run_id(),
                              .withholds = settings->hang.until_hang && !settings->output.rotate};
    if (settings->output.path)
        TRY(prepare(output));
    *created = TAKE(output);
    return NULL;
}

void output_add_copy(struct output *output, int fd)
{
    output->copy_fd = fd;
}

static const char *name_of(const struct output *output)
{
    return output->path ? output->path : "stdout";
}

static struct error *send_tagged(struct output *output, const char *bytes, size_t size, bool last)
{
    struct tagged_line *line = &output->line;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    for (size_t i = 0; i < size; i++) {
        line->part[line->size++] = (uint8_t)bytes[i];
        if (line->size == TAGGED_PART_SIZE || (last && i + 1 == size)) {
            tagged_line_write(line, &text);
            line->number++;
            line->size = 0;
        }
    }
    return destination_write(output->fd, name_of(output), output->give_up, text.data, text.length);
}

static struct error *send_text(struct output *output, const char *text, size_t size, bool last)
{
    if (output->compressor) {
        const struct buffer *packed = compressor_run(output->compressor, text, size, last);
        text = packed->data;
        size = packed->length;
    }
    if (output->tags)
        return send_tagged(output, text, size, last);
    return destination_write(output->fd, name_of(output), output->give_up, text, size);
}

static struct error *write_out(struct output *output, const char *text, size_t size)
{
    if (!size)
        return NULL;
    if (output->fd < 0) {
        /* First, so that a disk with room for --keep files is enough. */
        if (output->rotates && output->settings->keep)
            rotation_prune(output->settings->path, output->settings->keep - 1);
        TRY(file_create(output->path, RECORDING_MODE, &output->fd));
    }
    output->has_begun = true;
    return send_text(output, text, size, false);
}

static void withhold(struct output *output, const char *text, size_t size)
{
    buffer_append(&output->recent[0], text, size);
    size_t total = output->recent[0].length;
    for (size_t i = 1; i < RECENT_SEGMENT_COUNT; i++) {
        total += output->recent[i].length;
        if (total > RECENT_SIZE_LIMIT)
            buffer_deinit(&output->recent[i]);
    }
}

static struct error *write_withheld(struct output *output)
{
    for (size_t i = RECENT_SEGMENT_COUNT; i-- > 0;) {
        CLEANUP(buffer_deinit) struct buffer segment = output->recent[i];
        output->recent[i] = (struct buffer){0};
        TRY(write_out(output, segment.data, segment.length));
    }
    return NULL;
}

/* The copy's reader is a viewer. That it has quit is no reason to spoil the recording. */
static void write_copy(struct output *output, const char *text, size_t size)
{
    if (output->copy_fd < 0)
        return;
    DESTROY(error)
    struct error *error = destination_write(output->copy_fd, "copy", output->give_up, text, size);
    if (error)
        cleanup_fd(&output->copy_fd);
}

struct error *output_write(struct output *output, const char *text, size_t size)
{
    if (output->settings->path && output->withholds) {
        withhold(output, text, size);
    } else if (output->settings->path) {
        TRY(write_withheld(output));
        TRY(write_out(output, text, size));
    }
    write_copy(output, text, size);
    return NULL;
}

int64_t output_segment_length(const struct settings *settings)
{
    if (settings->output.rotate)
        return settings->output.rotate;
    return settings->hang.until_hang ? RECENT_SEGMENT_SECONDS * NS_PER_SECOND : 0;
}

static struct error *close_file(struct output *output)
{
    if (!output->has_begun)
        return NULL;
    output->has_begun = false;
    TRY(send_text(output, "", 0, true));
    /* A network file system may report a full disk only now. */
    if (close(take_fd(&output->fd)) < 0 && errno != EINTR)
        return error_from_errno(errno, "cannot write %s", name_of(output));
    return NULL;
}

struct error *output_next_segment(struct output *output)
{
    if (output->withholds) {
        buffer_deinit(&output->recent[RECENT_SEGMENT_COUNT - 1]);
        memmove(output->recent + 1, output->recent, sizeof output->recent - sizeof *output->recent);
        output->recent[0] = (struct buffer){0};
    } else if (output->rotates) {
        TRY(close_file(output));
        name_next_file(output);
    }
    return NULL;
}

void output_keep(struct output *output)
{
    output->withholds = false;
}

struct error *output_finish(struct output *output)
{
    cleanup_fd(&output->copy_fd);
    if (!output->withholds)
        TRY(write_withheld(output));
    return close_file(output);
}

const char *output_path(const struct output *output)
{
    return output->withholds ? NULL : output->path;
}

void output_destroy(struct output *output)
{
    for (size_t i = 0; i < RECENT_SEGMENT_COUNT; i++)
        buffer_deinit(&output->recent[i]);
    if (output->compressor)
        compressor_destroy(output->compressor);
    cleanup_fd(&output->fd);
    cleanup_fd(&output->copy_fd);
    free(output->path);
    free(output);
}
