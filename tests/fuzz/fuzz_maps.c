#include "base/cleanup.h"
#include "format/maps.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    CLEANUP(buffer_deinit) struct buffer written = {0};
    buffer_append(&line, data, size);
    struct mapping first, second;
    const char *cause;
    if (!mapping_parse(buffer_string(&line), &first, &cause))
        return 0;
    mapping_format(&first, &written);
    if (!mapping_parse(buffer_string(&written), &second, &cause) || first.start != second.start ||
        first.end != second.end || first.inode != second.inode ||
        strcmp(first.path, second.path) != 0)
        abort();
    return 0;
}
