#include "sampler/engine/perf/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct perf_event_attr perf_attributes(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){.type = type,
                                    .size = PERF_ATTR_SIZE_VER5,
                                    .config = config,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
}

int perf_open(const struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    struct perf_event_attr copy = *attributes; /* the kernel may write to it */
    return (int)syscall(SYS_perf_event_open, &copy, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_ring_map(struct perf_ring *ring, int fd, size_t size, bool overwrite)
{
    size_t page = (size_t)getpagesize();
    char *start =
        mmap(NULL, page + size, overwrite ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return false;
    *ring = (struct perf_ring){.control = (void *)start, .data = start + page, .size = size};
    return true;
}

void perf_ring_deinit(struct perf_ring *ring)
{
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    buffer_deinit(&ring->joined);
    *ring = (struct perf_ring){0};
}

static uint64_t head_of(const struct perf_ring *ring)
{
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Records are aligned to 8 bytes, so a header never wraps. */
static const struct perf_event_header *header_at(const struct perf_ring *ring, uint64_t position)
{
    return (const void *)(ring->data + position % ring->size);
}

static const struct perf_event_header *copy_record(struct perf_ring *ring, uint64_t position)
{
    size_t size = header_at(ring, position)->size, before_end = ring->size - position % ring->size;
    size_t first = size < before_end ? size : before_end;
    ring->joined.length = 0;
    buffer_append(&ring->joined, header_at(ring, position), first);
    buffer_append(&ring->joined, ring->data, (size - first) % ring->size);
    return (const void *)ring->joined.data;
}

const struct perf_event_header *perf_ring_at(struct perf_ring *ring, uint64_t position)
{
    if (position == head_of(ring))
        return NULL;
    const struct perf_event_header *record = header_at(ring, position);
    return position % ring->size + record->size > ring->size ? copy_record(ring, position) : record;
}

void perf_ring_pop(struct perf_ring *ring)
{
    ring->tail += header_at(ring, ring->tail)->size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

/* Before Linux 4.7 a ring is written forward, and only a header that reaches just to the head shows
 * where the newest sample begins. */
static const struct perf_event_header *newest_written_forward(struct perf_ring *ring)
{
    for (uint64_t head; (head = head_of(ring)) != ring->tail;) {
        uint64_t size = sizeof(struct perf_event_header), most = MIN(head - ring->tail, UINT16_MAX);
        while (size <= most && (header_at(ring, head - size)->size != size ||
                                header_at(ring, head - size)->type != PERF_RECORD_SAMPLE))
            size += sizeof(struct perf_event_header);
        const struct perf_event_header *record =
            size <= most ? copy_record(ring, head - size) : NULL;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (head_of(ring) - head <= ring->size / 2) {
            ring->tail = head;
            return record;
        }
    }
    return NULL;
}

const struct perf_event_header *perf_ring_newest(struct perf_ring *ring)
{
    if ((int64_t)head_of(ring) >= 0)
        return head_of(ring) ? newest_written_forward(ring) : NULL;
    /* The head moves down. While it has moved by no more than half the ring, neither that nor a
     * record that is being written has reached the one that was copied. */
    for (uint64_t head; (head = head_of(ring)) != ring->tail;) {
        const struct perf_event_header *record = copy_record(ring, head);
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (head - head_of(ring) <= ring->size / 2) {
            ring->tail = head;
            return record;
        }
    }
    return NULL;
}
