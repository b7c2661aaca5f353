/* Every syscall's decoder, on arguments that point into arbitrary memory. */
#include "format/syscalls.h"
#include "sampler/engine/trace/syscall/text.h"

#include <stdlib.h>
#include <sys/param.h>

struct fuzzed_call {
    uint16_t number, machine;
    int32_t result;
    uint16_t arguments[SYSCALL_ARGUMENT_COUNT];
};

struct input_target {
    struct target target;
    const uint8_t *data;
    size_t size;
};

static size_t read_input(const struct target *target, uint64_t address, void *out, size_t size)
{
    const struct input_target *input = (const struct input_target *)target;
    if (address >= input->size)
        return 0;
    size = MIN(size, input->size - address);
    memcpy(out, input->data + address, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is also the target's memory, from address 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct syscall_table *table;
    struct fuzzed_call call;
    if (size < sizeof call || (!table && syscall_table_create(NULL, &table)))
        return 0;
    memcpy(&call, data, sizeof call);
    static const struct target_ops ops = {.read_memory = read_input};
    struct input_target input = {{.ops = &ops}, data, size};

    uint64_t values[SYSCALL_ARGUMENT_COUNT];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        values[i] = (uint64_t)(int16_t)call.arguments[i];
    enum machine machine = call.machine & 1 ? MACHINE_I386 : MACHINE_X86_64;
    const struct syscall_kind *kind = syscall_table_find(table, machine, call.number % 512);
    CLEANUP(descriptor_cache_deinit) struct descriptor_cache descriptors = {0};
    CLEANUP(buffer_deinit) struct buffer out = {0};
    struct argument argument = {.process = &input.target,
                                .tid = getpid(),
                                .word_size = machine_info(machine)->word_size,
                                .descriptors = &descriptors,
                                .data_limit = call.machine >> 8,
                                .values = values,
                                .result = -1,
                                .out = &out};
    syscall_text_entry(kind, argument);
    argument.result = call.result;
    syscall_text_exit(kind, argument);
    syscall_text_result(kind, argument);
    for (size_t i = 0; i < out.length; i++)
        if ((unsigned char)out.data[i] < ' ')
            abort();
    return 0;
}
