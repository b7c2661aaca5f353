#include "resolve/image/minidebug.h"

#include "base/buffer.h"
#include "resolve/image/internal.h"

#include <lzma.h>

enum { MINIDEBUG_SIZE_LIMIT = 256 << 20, CHUNK_SIZE = 64 << 10 };

struct image *minidebug_open(struct image *image)
{
    struct cursor packed = image_section_bytes(image, ".gnu_debugdata");
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed.left || lzma_stream_decoder(&stream, MINIDEBUG_SIZE_LIMIT, 0) != LZMA_OK)
        return NULL;
    stream.next_in = packed.next;
    stream.avail_in = packed.left;
    CLEANUP(buffer_deinit) struct buffer contents = {0};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && contents.length < MINIDEBUG_SIZE_LIMIT) {
        stream.next_out = (uint8_t *)buffer_reserve(&contents, CHUNK_SIZE);
        stream.avail_out = CHUNK_SIZE;
        status = lzma_code(&stream, LZMA_FINISH);
        contents.length += CHUNK_SIZE - stream.avail_out;
    }
    lzma_end(&stream);
    struct image *inner = NULL;
    if (status == LZMA_STREAM_END)
        error_destroy(image_from_memory(contents.data, contents.length, image->info.name, &inner));
    if (!inner)
        image->damage = "section .gnu_debugdata does not decompress";
    return inner;
}
