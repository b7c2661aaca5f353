/* The kernel's tables of locks and sockets, and a futex call with the memory around it. */
#include "format/syscalls.h"
#include "sampler/inspect/wait/inquiry.h"
#include "sampler/target/live/kernel_tables.h"

#include <linux/futex.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void parse_tables(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_append(&text, data, size);
    for (const char *line = buffer_string(&text); line; line = table_next_line(line)) {
        struct file_lock lock;
        struct inet_socket socket;
        if (file_lock_parse(line, &lock) && lock.waiting && file_lock_blocks(&lock, &lock))
            abort();
        inet_socket_parse(line, &socket);
    }
    table_value(text.data, "lock:");
}

struct snapshot_target {
    struct target target;
    const struct snapshot *snapshot;
};

static size_t read_input(const struct target *target, uint64_t address, void *out, size_t size)
{
    const struct snapshot *snapshot = ((const struct snapshot_target *)target)->snapshot;
    return snapshot_read(snapshot, address, out, size) ? size : 0;
}

static void identify_futex(const uint8_t *data, size_t size, enum machine machine)
{
    enum { BASE = 0x10000 };
    struct {
        uint16_t offset, operation;
        uint32_t expected;
        uint16_t timeout, caller;
    } input;
    if (size <= sizeof input)
        return;
    memcpy(&input, data, sizeof input);
    DESTROY(snapshot) struct snapshot *snapshot = snapshot_create(1, 1, machine);
    memcpy(snapshot_add_copy(snapshot, BASE, size)->bytes, data, size);
    snapshot->syscall = syscall_number(machine, "futex");
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT] = {BASE + input.offset, input.operation,
                                                  input.expected,
                                                  input.timeout ? BASE + input.timeout : 0};
    for (unsigned i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers_set(&snapshot->registers, machine_info(machine)->syscall_arguments[i],
                      arguments[i]);
    struct wait_call call;
    struct futex_object object;
    wait_call_init(&call, snapshot);
    static const struct target_ops ops = {.read_memory = read_input};
    static const struct lock_library *const libraries[] = {NULL, &glibc_locks, &musl_locks};
    struct snapshot_target target = {{.ops = &ops, .machine = machine}, snapshot};
    static const uint32_t versions[] = {0, LIBC_VERSION(2, 17, 0), LIBC_VERSION(2, 36, 0),
                                        LIBC_VERSION(2, 43, 0)};
    const struct lock_library *library = libraries[input.caller % COUNT_OF(libraries)];
    uint32_t version =
        library == &glibc_locks ? versions[input.caller / 8 % COUNT_OF(versions)] : 0;
    struct libc_code libc = {.known = true,
                             .is_static = !library,
                             .library = library,
                             .oldest = version,
                             .newest = version,
                             .ranges = {&(struct address_range){0, input.caller & 4}, 1, 1}};
    struct futex_wait wait = {.target = &target.target,
                              .address = call.subject,
                              .expected = input.expected,
                              .command = wait_call_futex_command(&call),
                              .private = input.operation & FUTEX_PRIVATE_FLAG,
                              .timed = call.timed};
    futex_identify(&wait, &libc, &object);
    if (object.owner < 0 || call.timeout < 0 ||
        (object.owner && !wait_kind_is_lock(object.kind) && object.kind != WAIT_JOIN))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse_tables(data, size);
    identify_futex(data, size, MACHINE_X86_64);
    identify_futex(data, size, MACHINE_I386);
    return 0;
}
