/* The maps, and how an event is put together and sent. */
#pragma once

#include "sampler/engine/trace/tracepoints/events.h"
#include "sampler/engine/trace/tracepoints/kernel/types.h"

const volatile struct program_settings settings;
struct program_state state;

enum {
    PART_SIZE = 8192, /* pieces past this are sent ahead */
    PIECE_ROOM = STRING_LIMIT + 512,
    WAKE_STEP = 256 << 10,
};

/* An event in the making. */
struct draft {
    uint32_t length; /* of its pieces */
    uint32_t memory_kind, word_size;
    bool met_absent_page, lost_part;
    int64_t result;
    uint64_t arguments[CALL_ARGUMENT_COUNT + 1];
    uint64_t registers[REGISTER_WORD_LIMIT];
    struct {
        struct mount *mount;
        struct dentry *dentry, *mount_root;
        uint32_t size;
    } walk;
    struct event event;
    uint8_t pieces[PART_SIZE + sizeof(struct piece) + PIECE_ROOM];
};

/* One program can be preempted by another, but never by itself. */
enum drafter { FOR_ENTRY, FOR_RETURN, FOR_SPAWN, FOR_EXEC, FOR_EXIT, FOR_SEARCH, DRAFTER_COUNT };

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, DRAFTER_COUNT);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct draft));
} drafts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, THREAD_LIMIT);
    __uint(key_size, sizeof(uint64_t));
    __uint(value_size, sizeof(struct followed_thread));
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

static __always_inline int64_t now(void)
{
    return (int64_t)bpf_ktime_get_ns();
}

static __always_inline struct followed_thread *find_thread(uint64_t task)
{
    return state.has_ended ? NULL : bpf_map_lookup_elem(&threads, &task);
}

static __always_inline void draft_begin(struct draft *draft, const struct followed_thread *thread,
                                        enum event_kind kind)
{
    draft->length = 0;
    draft->memory_kind = PIECE_MEMORY;
    draft->lost_part = false;
    draft->event = (struct event){.kind = (uint8_t)kind,
                                  .mode = thread->entry.mode,
                                  .sequence = thread->entry.sequence,
                                  .pid = thread->entry.pid,
                                  .tid = thread->entry.tid};
}

static __always_inline struct draft *find_draft(uint32_t drafter)
{
    return bpf_map_lookup_elem(&drafts, &drafter);
}

/* Calls leave an eighth of the ring to the events without which threads cannot be followed. They
 * wake psample only now and then. */
static __always_inline bool send_in_bulk(void *event, uint64_t size)
{
    uint64_t used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    bool wakes = used % WAKE_STEP + size + BPF_RINGBUF_HDR_SZ >= WAKE_STEP;
    return used < settings.ring_size - settings.ring_size / 8 &&
           !bpf_ringbuf_output(&ring, event, size, wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline uint64_t draft_size(const struct draft *draft)
{
    uint64_t length = draft->length;
    PIN(length);
    return sizeof draft->event + (length < sizeof draft->pieces ? length : sizeof draft->pieces);
}

/* Counts the call if it is lost. */
static __always_inline bool send_call(struct draft *draft)
{
    if (!draft->lost_part && send_in_bulk(&draft->event, draft_size(draft)))
        return true;
    __sync_fetch_and_add(&state.lost_calls, 1);
    return false;
}

static __always_inline void send_at_once(struct draft *draft)
{
    if (draft->lost_part)
        draft->event.earlier_parts = 0;
    if (bpf_ringbuf_output(&ring, &draft->event, draft_size(draft), BPF_RB_FORCE_WAKEUP) ||
        draft->lost_part)
        __sync_fetch_and_add(&state.lost_others, 1);
}

SEPARATE send_part(struct draft *draft)
{
    if (!draft)
        return 0;
    uint8_t kind = draft->event.kind;
    draft->event.kind = EVENT_PIECES;
    if (draft->lost_part || !send_in_bulk(&draft->event, draft_size(draft)))
        draft->lost_part = true;
    draft->event.kind = kind;
    draft->event.earlier_parts++;
    draft->length = 0;
    return 0;
}

/* Where the next piece goes, with PIECE_ROOM bytes after it. */
static __always_inline struct piece *next_piece(struct draft *draft)
{
    uint64_t length = draft->length;
    PIN(length);
    return (struct piece *)(draft->pieces + (length & (PART_SIZE - 8)));
}

static __always_inline struct piece *piece_begin(struct draft *draft)
{
    if (draft->length >= PART_SIZE)
        send_part(draft);
    return next_piece(draft);
}

static __always_inline void piece_end(struct draft *draft, uint32_t kind, uint64_t key,
                                      uint32_t size)
{
    *next_piece(draft) = (struct piece){key, kind, size};
    draft->length += piece_length(size);
}

static __always_inline void add_kernel_string(struct draft *draft, uint32_t kind, const char *text)
{
    long size = bpf_probe_read_kernel_str(piece_begin(draft) + 1, STRING_LIMIT, text);
    if (size > 0)
        piece_end(draft, kind, 0, (uint32_t)size);
}

static long wait_for_room(uint32_t turn, int64_t *until)
{
    (void)turn;
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < settings.ring_size / 2 || now() > *until;
}

/* Slows a thread to a rate that can be written, in place of losing its calls. A ring that is full
 * all the same is not being read, and then waiting is of no use. */
static __always_inline void brake(void)
{
    enum { MOST_TURNS = 1 << 15 };
    if (!settings.brake)
        return;
    uint64_t used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    if (used < settings.ring_size / 2 || used >= settings.ring_size - settings.ring_size / 8)
        return;
    int64_t until = now() + settings.brake;
    bpf_loop(MOST_TURNS, wait_for_room, &until, 0);
}
