#include "sampler/engine/perf/ring_set.h"

#include "base/array.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

enum { SMALLEST_RING = 128 << 10, MEMORY_LIMIT = 128 << 20 };

struct cpu_ring {
    int cpu;
    int owner; /* an idle event of our own, so that the ring outlives any target */
    struct perf_ring ring;
    int64_t next_time; /* of the record at the tail; 0 until it is looked at */
};

struct perf_ring_set {
    uint64_t sample_type;
    ARRAY(struct cpu_ring) rings;
    ARRAY(int) events;
    int epoll;
    struct cpu_ring *peeked;
};

static void unmap_rings(struct perf_ring_set *set)
{
    ARRAY_FOR_EACH(ring, &set->rings) {
        perf_ring_deinit(&ring->ring);
        close(ring->owner);
    }
    ARRAY_DEINIT(&set->rings);
}

static bool map_rings(struct perf_ring_set *set, int cpu_count, size_t size)
{
    struct perf_event_attr idle = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    idle.disabled = idle.exclude_kernel = idle.watermark = 1;
    idle.wakeup_watermark = (uint32_t)(size / 4);
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        CLEANUP_FD int owner = perf_open(&idle, 0, cpu);
        struct perf_ring ring;
        if (owner < 0 && errno == ENODEV) /* offline */
            continue;
        if (owner < 0 ||
            epoll_ctl(set->epoll, EPOLL_CTL_ADD, owner, &(struct epoll_event){.events = EPOLLIN}) ||
            !perf_ring_map(&ring, owner, size, false))
            return false;
        ARRAY_PUSH(&set->rings,
                   (struct cpu_ring){.cpu = cpu, .owner = take_fd(&owner), .ring = ring});
    }
    return true;
}

struct error *perf_ring_set_create(uint64_t sample_type, size_t size,
                                   struct perf_ring_set **created)
{
    DESTROY(perf_ring_set) struct perf_ring_set *set = mem_zalloc(1, sizeof *set);
    set->sample_type = sample_type;
    set->epoll = epoll_create1(EPOLL_CLOEXEC);
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    while (size > SMALLEST_RING && size * (size_t)cpu_count > MEMORY_LIMIT)
        size /= 2;
    for (; !map_rings(set, cpu_count, size); size /= 2) {
        if (errno != EPERM && errno != ENOMEM)
            return error_from_errno(errno, "cannot create perf buffers");
        if (size <= SMALLEST_RING)
            return error_from_errno(errno, "cannot lock memory for perf buffers (raise ulimit -l "
                                           "or the kernel.perf_event_mlock_kb setting)");
        unmap_rings(set);
    }
    *created = TAKE(set);
    return NULL;
}

void perf_ring_set_destroy(struct perf_ring_set *set)
{
    perf_ring_set_close_events(set);
    unmap_rings(set);
    cleanup_fd(&set->epoll);
    free(set);
}

bool perf_ring_set_add(struct perf_ring_set *set, const struct perf_event_attr *attributes,
                       pid_t tid)
{
    ARRAY_FOR_EACH(ring, &set->rings) {
        CLEANUP_FD int fd = perf_open(attributes, tid, ring->cpu);
        if (fd < 0 && errno == ENODEV && set->events.count) /* offline */
            continue;
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner) < 0)
            return false;
        ARRAY_PUSH(&set->events, take_fd(&fd));
    }
    return true;
}

void perf_ring_set_close_events(struct perf_ring_set *set)
{
    ARRAY_FOR_EACH(fd, &set->events)
        close(*fd);
    ARRAY_DEINIT(&set->events);
}

uint64_t perf_ring_set_total(const struct perf_ring_set *set)
{
    uint64_t total = 0, count;
    ARRAY_FOR_EACH(fd, &set->events) {
        if (read(*fd, &count, sizeof count) == sizeof count)
            total += count;
    }
    return total;
}

size_t perf_ring_set_size(const struct perf_ring_set *set)
{
    return set->rings.count ? set->rings.items[0].ring.size : 0;
}

int perf_ring_set_fd(const struct perf_ring_set *set)
{
    return set->epoll;
}

static int64_t time_of(const struct perf_ring_set *set, const struct perf_event_header *record)
{
    const uint64_t before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    const uint64_t after =
        PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    const int64_t *words = (const int64_t *)record;
    if (record->type == PERF_RECORD_SAMPLE)
        return words[1 + __builtin_popcountll(set->sample_type & before)];
    return words[record->size / 8 - 1 - __builtin_popcountll(set->sample_type & after)];
}

const struct perf_event_header *perf_ring_set_peek(struct perf_ring_set *set, int64_t until,
                                                   int64_t *time)
{
    set->peeked = NULL;
    ARRAY_FOR_EACH(ring, &set->rings) {
        if (!ring->next_time) {
            const struct perf_event_header *record = perf_ring_at(&ring->ring, ring->ring.tail);
            if (!record)
                continue;
            ring->next_time = time_of(set, record);
        }
        if (ring->next_time < until) {
            until = ring->next_time;
            set->peeked = ring;
        }
    }
    if (!set->peeked)
        return NULL;
    *time = until;
    return perf_ring_at(&set->peeked->ring, set->peeked->ring.tail);
}

void perf_ring_set_pop(struct perf_ring_set *set)
{
    perf_ring_pop(&set->peeked->ring);
    set->peeked->next_time = 0;
}

bool perf_ring_set_holds(struct perf_ring_set *set,
                         bool (*test)(const struct perf_event_header *record, pid_t id), pid_t id)
{
    ARRAY_FOR_EACH(ring, &set->rings) {
        const struct perf_event_header *record;
        for (uint64_t at = ring->ring.tail; (record = perf_ring_at(&ring->ring, at));
             at += record->size) {
            if (test(record, id))
                return true;
        }
    }
    return false;
}
