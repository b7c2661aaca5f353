#include "format/compressor.h"

#include "base/array.h"
#include "base/text.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

enum {
    STEP_SIZE = 64 << 10,
    GZIP_LEVEL = 3,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    GZIP_MEMORY_LEVEL = 8,
};

/* zstd's optimal parser makes a recording a third smaller than its default does, at only some
 * 8 MB/s. So a stream begins with it, and drops it for good once the text comes faster than this.
 */
enum { THOROUGH_SIZE_AT_ONCE = 64 << 10, THOROUGH_SIZE_PER_RUN = 12 << 10 };

struct compressor {
    ZSTD_CCtx *zstd; /* NULL for gzip */
    bool in_frame, is_hurried;
    size_t backlog; /* the text that came beyond THOROUGH_SIZE_PER_RUN, and is not yet made up */
    z_stream gzip;
    struct buffer out;
};

const char *compression_suffix(const char *path)
{
    return text_ends_with(path, ".gz") ? ".gz" : text_ends_with(path, ".zst") ? ".zst" : "";
}

struct compressor *compressor_create(const char *path)
{
    const char *suffix = compression_suffix(path);
    if (!*suffix)
        return NULL;
    struct compressor *compressor = mem_zalloc(1, sizeof *compressor);
    if (strcmp(suffix, ".zst") == 0) {
        compressor->zstd = ZSTD_createCCtx();
        if (!compressor->zstd)
            mem_exhausted();
    } else if (deflateInit2(&compressor->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                            GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        mem_exhausted();
    }
    return compressor;
}

void compressor_destroy(struct compressor *compressor)
{
    if (compressor->zstd)
        ZSTD_freeCCtx(compressor->zstd);
    else
        deflateEnd(&compressor->gzip);
    buffer_deinit(&compressor->out);
    free(compressor);
}

static void begin_frame(ZSTD_CCtx *zstd, bool is_hurried)
{
    static const struct {
        ZSTD_cParameter name;
        int value;
    } thorough[] = {{ZSTD_c_strategy, ZSTD_btopt}, {ZSTD_c_searchLog, 4}, {ZSTD_c_minMatch, 5},
                    {ZSTD_c_targetLength, 999},    {ZSTD_c_hashLog, 16},  {ZSTD_c_chainLog, 17}};
    ZSTD_CCtx_reset(zstd, ZSTD_reset_parameters);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    for (size_t i = 0; !is_hurried && i < COUNT_OF(thorough); i++)
        ZSTD_CCtx_setParameter(zstd, thorough[i].name, thorough[i].value);
}

static void add_to_frame(struct compressor *compressor, const char *text, size_t size, bool last)
{
    if (!compressor->in_frame)
        begin_frame(compressor->zstd, compressor->is_hurried);
    compressor->in_frame = !last;
    ZSTD_inBuffer input = {text, size, 0};
    for (size_t unflushed = 1; unflushed;) {
        ZSTD_outBuffer output = {buffer_reserve(&compressor->out, STEP_SIZE), STEP_SIZE, 0};
        unflushed = ZSTD_compressStream2(compressor->zstd, &output, &input,
                                         last ? ZSTD_e_end : ZSTD_e_flush);
        if (ZSTD_isError(unflushed)) /* only allocation can fail */
            mem_exhausted();
        compressor->out.length += output.pos;
    }
}

static void run_zstd(struct compressor *compressor, const char *text, size_t size, bool last)
{
    size_t backlog = compressor->backlog + size;
    compressor->backlog = backlog > THOROUGH_SIZE_PER_RUN ? backlog - THOROUGH_SIZE_PER_RUN : 0;
    if (!compressor->is_hurried && compressor->backlog > THOROUGH_SIZE_AT_ONCE) {
        /* A frame keeps the parameters that it began with. */
        if (compressor->in_frame)
            add_to_frame(compressor, "", 0, true);
        compressor->is_hurried = true;
    }
    add_to_frame(compressor, text, size, last);
    if (last) {
        compressor->is_hurried = false;
        compressor->backlog = 0;
    }
}

static void run_gzip(struct compressor *compressor, const char *text, size_t size, bool last)
{
    z_stream *gzip = &compressor->gzip;
    gzip->next_in = (const Bytef *)text;
    do {
        uInt step = size < STEP_SIZE ? (uInt)size : STEP_SIZE;
        gzip->avail_in = step;
        gzip->next_out = (Bytef *)buffer_reserve(&compressor->out, STEP_SIZE);
        gzip->avail_out = STEP_SIZE;
        deflate(gzip, step < size ? Z_NO_FLUSH : last ? Z_FINISH : Z_SYNC_FLUSH);
        size -= step - gzip->avail_in;
        compressor->out.length += STEP_SIZE - gzip->avail_out;
    } while (size || !gzip->avail_out);
    if (last)
        deflateReset(gzip);
}

const struct buffer *compressor_run(struct compressor *compressor, const char *text, size_t size,
                                    bool last)
{
    compressor->out.length = 0;
    if (compressor->zstd)
        run_zstd(compressor, text, size, last);
    else
        run_gzip(compressor, text, size, last);
    return &compressor->out;
}
