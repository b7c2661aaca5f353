#include "sampler/engine/trace/auxv.h"

#include <string.h>

uint64_t auxv_read(const struct target *process, uint64_t type)
{
    CLEANUP(buffer_deinit) struct buffer vector = {0};
    size_t word = machine_info(process->machine)->word_size;
    if (!word || !proc_read_file(process, "auxv", &vector))
        return 0;
    for (size_t at = 0; at + 2 * word <= vector.length; at += 2 * word) {
        uint64_t key = 0, value = 0;
        memcpy(&key, vector.data + at, word);
        memcpy(&value, vector.data + at + word, word);
        if (key == type)
            return value;
    }
    return 0;
}
