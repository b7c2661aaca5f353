#include "sampler/target/core/spool.h"

#include "format/byte_stream.h"
#include "format/machine.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { CHUNK_SIZE = 1 << 20 };

DEFINE_DESTROY(byte_stream)

static bool is_plain_file(int fd)
{
    struct stat status;
    char magic[SELFMAG];
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static struct error *fill_chunk(struct byte_stream *stream, char *chunk, size_t *filled)
{
    *filled = 0;
    for (size_t size = 1; size && *filled < CHUNK_SIZE; *filled += size)
        TRY(byte_stream_read(stream, chunk + *filled, CHUNK_SIZE - *filled, &size));
    return NULL;
}

static bool is_zeros(const char *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool write_sparsely(int fd, const char *chunk, size_t size, off_t position)
{
    for (size_t start = 0, end = 0; start < size; end = start) {
        while (end < size && !is_zeros(chunk + end, MIN(SMALLEST_PAGE, size - end)))
            end = MIN(end + SMALLEST_PAGE, size);
        while (start < end) {
            ssize_t written = pwrite(fd, chunk + start, end - start, position + (off_t)start);
            if (written < 0)
                return false;
            start += (size_t)written;
        }
        start += SMALLEST_PAGE;
    }
    return true;
}

/* What was given in place of a core is often a core in a form that we do not read. */
static struct error *check_start(const char *chunk, size_t size)
{
    if (size < SELFMAG || memcmp(chunk, ELFMAG, SELFMAG) == 0)
        return NULL;
    if (memcmp(chunk,
               "\xfd"
               "7zX",
               SELFMAG) == 0 ||
        memcmp(chunk, "\x04\x22\x4d\x18", SELFMAG) == 0)
        return error_create("compressed with %s: decompress it into psample --dump --core -",
                            chunk[1] == '7' ? "xz" : "lz4");
    return error_create("not a core file: it has no ELF header");
}

static struct error *copy(struct byte_stream *stream, int *out)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/var/tmp";
    CLEANUP_FREE char *chunk = mem_alloc(CHUNK_SIZE),
                      *name = mem_format("%s/psample-XXXXXX", folder);
    size_t size;
    TRY(fill_chunk(stream, chunk, &size));
    TRY(check_start(chunk, size));
    CLEANUP_FD int fd = mkostemp(name, O_CLOEXEC);
    bool written = fd >= 0 && unlink(name) == 0;
    off_t length = 0;
    while (size && written && (written = write_sparsely(fd, chunk, size, length))) {
        length += (off_t)size;
        TRY(fill_chunk(stream, chunk, &size));
    }
    if (!written || ftruncate(fd, length) != 0)
        return error_from_errno(errno, "cannot keep a copy in %s (set TMPDIR)", folder);
    *out = take_fd(&fd);
    return NULL;
}

struct error *spool_open(const char *path, int *out)
{
    CLEANUP_FD int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                               : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot open it");
    if (isatty(fd))
        return error_create("a terminal, not a core file");
    if (is_plain_file(fd)) {
        *out = take_fd(&fd);
        return NULL;
    }
    DESTROY(byte_stream) struct byte_stream *stream = byte_stream_from_fd(take_fd(&fd));
    byte_stream_allow_any_expansion(stream);
    return copy(stream, out);
}
