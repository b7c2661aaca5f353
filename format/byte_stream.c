#include "format/byte_stream.h"

#include "base/array.h"

#define ZLIB_CONST
#include <poll.h>
#include <zlib.h>
#include <zstd.h>

enum { INPUT_SIZE = 64 << 10, MAGIC_SIZE = 6, GZIP_WINDOW_BITS = 16 + MAX_WBITS };

enum compression { COMPRESSION_UNDECIDED, COMPRESSION_NONE, COMPRESSION_GZIP, COMPRESSION_ZSTD };

struct byte_stream {
    int fd; /* -1 for memory */
    uint8_t *storage;
    const uint8_t *next; /* input that is read but not used */
    size_t left;
    enum compression compression;
    z_stream gzip;
    ZSTD_DStream *zstd;
    bool in_member; /* inside one of the compressed streams, which may follow one another */
    uint64_t consumed, produced;
    bool may_expand_freely;
    const char *damage;
};

struct byte_stream *byte_stream_from_memory(const void *bytes, size_t size)
{
    struct byte_stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct byte_stream){.fd = -1, .next = bytes, .left = size};
    return stream;
}

struct byte_stream *byte_stream_from_fd(int fd)
{
    struct byte_stream *stream = byte_stream_from_memory(NULL, 0);
    stream->fd = fd;
    stream->next = stream->storage = mem_alloc(INPUT_SIZE);
    return stream;
}

void byte_stream_destroy(struct byte_stream *stream)
{
    if (stream->compression == COMPRESSION_GZIP)
        inflateEnd(&stream->gzip);
    ZSTD_freeDStream(stream->zstd);
    cleanup_fd(&stream->fd);
    free(stream->storage);
    free(stream);
}

static struct error *read_some(struct byte_stream *stream, void *out, size_t capacity, size_t *size)
{
    *size = 0;
    while (stream->fd >= 0) {
        ssize_t got = read(stream->fd, out, capacity);
        if (got > 0) {
            *size = (size_t)got;
            break;
        }
        if (got == 0)
            cleanup_fd(&stream->fd);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = stream->fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return error_from_errno(errno, "cannot read");
    }
    return NULL;
}

static struct error *read_more_input(struct byte_stream *stream)
{
    if (stream->fd < 0)
        return NULL;
    size_t size;
    stream->next = memmove(stream->storage, stream->next, stream->left);
    TRY(read_some(stream, stream->storage + stream->left, INPUT_SIZE - stream->left, &size));
    stream->left += size;
    return NULL;
}

static void consume(struct byte_stream *stream, size_t size)
{
    stream->next += size;
    stream->left -= size;
    stream->consumed += size;
}

static bool starts_with(const struct byte_stream *stream, const char *magic)
{
    return stream->left >= strlen(magic) && memcmp(stream->next, magic, strlen(magic)) == 0;
}

static struct error *refuse_other_packing(const struct byte_stream *stream)
{
    static const struct {
        const char *magic, *name;
    } packings[] = {{"\xfd"
                     "7zXZ",
                     "xz"},
                    {"BZh9", "bzip2"},
                    {"PK\x03\x04", "zip"},
                    {"\x04\x22\x4d\x18", "lz4"}};
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        if (starts_with(stream, packings[i].magic))
            return error_create("packed with %s: unpack it first (gzip and zstd are read directly)",
                                packings[i].name);
    }
    return NULL;
}

static struct error *choose_compression(struct byte_stream *stream)
{
    while (stream->fd >= 0 && stream->left < MAGIC_SIZE &&
           !memchr(stream->next, '\n', stream->left))
        TRY(read_more_input(stream));
    TRY(refuse_other_packing(stream));
    stream->compression = COMPRESSION_NONE;
    if (starts_with(stream, "\x1f\x8b")) {
        if (inflateInit2(&stream->gzip, GZIP_WINDOW_BITS) != Z_OK)
            mem_exhausted();
        stream->compression = COMPRESSION_GZIP;
    } else if (starts_with(stream, "\x28\xb5\x2f\xfd") || starts_with(stream, "P*M\x18")) {
        stream->zstd = ZSTD_createDStream();
        if (!stream->zstd)
            mem_exhausted();
        stream->compression = COMPRESSION_ZSTD;
    }
    return NULL;
}

static uInt clamp_for_zlib(size_t size)
{
    return size < UINT32_MAX ? (uInt)size : UINT32_MAX;
}

static size_t expand_gzip(struct byte_stream *stream, uint8_t *out, size_t capacity)
{
    z_stream *gzip = &stream->gzip;
    gzip->next_in = stream->next;
    gzip->avail_in = clamp_for_zlib(stream->left);
    gzip->next_out = out;
    gzip->avail_out = clamp_for_zlib(capacity);
    int result = inflate(gzip, Z_SYNC_FLUSH);
    consume(stream, (size_t)(gzip->next_in - stream->next));
    size_t size = (size_t)(gzip->next_out - out);
    stream->in_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        inflateReset(gzip);
    else if (result != Z_OK && result != Z_BUF_ERROR)
        stream->damage = gzip->msg ? gzip->msg : zError(result);
    return size;
}

static size_t expand_zstd(struct byte_stream *stream, void *out, size_t capacity)
{
    ZSTD_inBuffer input = {stream->next, stream->left, 0};
    ZSTD_outBuffer output = {out, capacity, 0};
    size_t result = ZSTD_decompressStream(stream->zstd, &output, &input);
    consume(stream, input.pos);
    stream->in_member = result != 0;
    if (ZSTD_isError(result))
        stream->damage = ZSTD_getErrorName(result);
    return output.pos;
}

static struct error *read_compressed(struct byte_stream *stream, void *out, size_t capacity,
                                     size_t *size)
{
    bool is_gzip = stream->compression == COMPRESSION_GZIP;
    for (;;) {
        if (stream->damage)
            return error_create("the %s data is damaged: %s", is_gzip ? "gzip" : "zstd",
                                stream->damage);
        if (!stream->may_expand_freely && stream->produced > EXPANSION_ALLOWANCE &&
            stream->produced / EXPANSION_LIMIT > stream->consumed)
            return error_create("expands to more than %d times its compressed size, the limit: if "
                                "you trust it, decompress it first",
                                EXPANSION_LIMIT);
        /* Tapes and some copying tools pad a file with zeros. */
        while (!stream->in_member && stream->left && !*stream->next)
            consume(stream, 1);
        if (stream->in_member || stream->left)
            *size =
                (is_gzip ? expand_gzip(stream, out, capacity) : expand_zstd(stream, out, capacity));
        stream->produced += *size;
        if (*size)
            return NULL;
        if (stream->left || stream->damage)
            continue;
        TRY(read_more_input(stream));
        if (!stream->left)
            return NULL;
    }
}

struct error *byte_stream_read(struct byte_stream *stream, void *out, size_t capacity, size_t *size)
{
    *size = 0;
    if (stream->compression == COMPRESSION_UNDECIDED)
        TRY(choose_compression(stream));
    if (stream->compression != COMPRESSION_NONE)
        return read_compressed(stream, out, capacity, size);
    if (!stream->left)
        return read_some(stream, out, capacity, size);
    *size = stream->left < capacity ? stream->left : capacity;
    memcpy(out, stream->next, *size);
    consume(stream, *size);
    return NULL;
}

bool byte_stream_was_cut(const struct byte_stream *stream)
{
    return stream->in_member;
}

void byte_stream_allow_any_expansion(struct byte_stream *stream)
{
    stream->may_expand_freely = true;
}
