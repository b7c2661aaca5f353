#include "sampler/target/snapshot.h"

#include "base/array.h"
#include "base/memory.h"

#include <string.h>

struct snapshot *snapshot_create(pid_t pid, pid_t tid, enum machine machine)
{
    struct snapshot *snapshot = mem_alloc(sizeof *snapshot);
    *snapshot = (struct snapshot){
        .pid = pid, .tid = tid, .machine = machine, .syscall = NO_SYSCALL, .count = 1};
    return snapshot;
}

struct stack_copy *snapshot_add_copy(struct snapshot *snapshot, uint64_t address, size_t size)
{
    if (snapshot->copy_count == snapshot->copy_capacity)
        snapshot->copies = array_grow(snapshot->copies, &snapshot->copy_capacity,
                                      snapshot->copy_count + 1, sizeof *snapshot->copies);
    struct stack_copy *copy = &snapshot->copies[snapshot->copy_count++];
    *copy = (struct stack_copy){address, size, mem_alloc(size)};
    return copy;
}

bool snapshot_read(const struct snapshot *snapshot, uint64_t address, void *out, size_t size)
{
    for (size_t i = 0; i < snapshot->copy_count; i++) {
        const struct stack_copy *copy = &snapshot->copies[i];
        uint64_t offset = address - copy->address;
        if (address >= copy->address && offset <= copy->size && size <= copy->size - offset) {
            memcpy(out, copy->bytes + offset, size);
            return true;
        }
    }
    return false;
}

void snapshot_copy_place(struct snapshot *snapshot, const struct snapshot *blocked)
{
    while (snapshot->copy_count)
        free(snapshot->copies[--snapshot->copy_count].bytes);
    for (size_t i = 0; i < blocked->copy_count; i++) {
        const struct stack_copy *copy = &blocked->copies[i];
        memcpy(snapshot_add_copy(snapshot, copy->address, copy->size)->bytes, copy->bytes,
               copy->size);
    }
    heap_stack_assign(&snapshot->heap, &blocked->heap);
    snapshot->syscall = blocked->syscall;
    snapshot->registers = blocked->registers;
    snapshot->why_empty = blocked->why_empty;
    snapshot->blocked = true;
    snapshot->in_kernel = false;
    snapshot->kernel_frame_count = 0;
    snapshot->age = 0;
}

void snapshot_destroy(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->copy_count; i++)
        free(snapshot->copies[i].bytes);
    free(snapshot->copies);
    heap_stack_deinit(&snapshot->heap);
    free(snapshot->kernel_frames);
    free(snapshot->frame_chain);
    free(snapshot);
}
