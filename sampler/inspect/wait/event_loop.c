#include "sampler/inspect/wait/event_loop.h"

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/inspect/locks/futex.h"

#define LEAST_SPACING (8 * NS_PER_MS)
#define LEAST_ON_CPU (40 * NS_PER_MS)

enum { LIBUV_LOOP_WORDS = 76, FRAME_SIZE_LIMIT = 1024 };

static uint64_t hash_memory(const struct target *target, uint64_t address, size_t size)
{
    uint8_t bytes[LIBUV_LOOP_WORDS * sizeof(uint64_t)];
    return target_read_memory(target, address, bytes, size) == size ? hash_bytes(bytes, size) | 1
                                                                    : 0;
}

/* uv_run keeps its loop in a register. The loop's first handle points back to it, and the loop has
 * the time at which its turn began. */
static uint64_t libuv_turn(const struct target *target, const struct registers *registers)
{
    enum { LOOP_HANDLES = 2, HANDLE_LINK = 4, HANDLE_LOOP = 1 };
    const struct machine_info *machine = machine_info(target->machine);
    uint64_t word = machine->word_size;
    for (unsigned number = 0; number < machine->register_count; number++) {
        uint64_t loop = registers_has(registers, number) ? registers->value[number] : 0;
        uint64_t link = loop ? read_pointer(target, loop + LOOP_HANDLES * word) : 0;
        if (link && read_pointer(target, link - (HANDLE_LINK - HANDLE_LOOP) * word) == loop)
            return hash_memory(target, loop, LIBUV_LOOP_WORDS * word);
    }
    return 0;
}

/* The function that runs a command keeps the time at which it began, in a register or its frame. */
static uint64_t redis_turn(const struct snapshot *snapshot, const struct registers *frame,
                           const struct registers *caller)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    struct {
        uint64_t registers[REGISTER_LIMIT];
        uint8_t frame[FRAME_SIZE_LIMIT];
    } state = {0};
    for (unsigned number = 0; number < machine->register_count; number++)
        state.registers[number] = registers_has(frame, number) ? frame->value[number] : 0;
    uint64_t size = caller->value[machine->sp] - frame->value[machine->sp];
    if (size > sizeof state.frame ||
        !snapshot_read(snapshot, frame->value[machine->sp], state.frame, size))
        return 0;
    return hash_bytes(&state, sizeof state) | 1;
}

static uint64_t running_turn(struct unwinder *unwinder, const struct loop_sample *sample)
{
    const struct stack_landmarks *marks = sample->landmarks;
    if (has_landmark(marks->found, LANDMARK_NGINX))
        return marks->nginx_clock
                   ? hash_memory(sample->target, marks->nginx_clock, sizeof(uint32_t))
                   : 0;
    bool is_libuv = has_landmark(marks->found, LANDMARK_LIBUV);
    if (!is_libuv && !has_landmark(marks->found, LANDMARK_REDIS_COMMAND))
        return 0;
    struct unwind_result result;
    unwind(unwinder, sample->space, sample->snapshot, false, &result);
    uint32_t frame = marks->frames[is_libuv ? LANDMARK_LIBUV : LANDMARK_REDIS_COMMAND];
    if (frame + 1 >= result.stack.frame_count)
        return 0;
    return is_libuv ? libuv_turn(sample->target, &result.registers[frame])
                    : redis_turn(sample->snapshot, &result.registers[frame],
                                 &result.registers[frame + 1]);
}

/* Other threads than the main one park inside a callback for a living, as node's workers do. */
static uint64_t blocked_turn(const struct loop_sample *sample)
{
    enum call_shape shape = sample->call->shape;
    const struct snapshot *snapshot = sample->snapshot;
    bool may_be_poll = shape == SHAPE_POLL || shape == SHAPE_SELECT || shape == SHAPE_EPOLL ||
                       shape == SHAPE_RING || shape == SHAPE_RESTART || shape == SHAPE_OTHER;
    if (may_be_poll || snapshot->tid != snapshot->pid || snapshot->state != 'S')
        return 0;
    return snapshot->mark.run_count << 1 | 1;
}

static const char *family_of(uint32_t found)
{
    return has_landmark(found, LANDMARK_LIBUV)        ? "libuv"
           : has_landmark(found, LANDMARK_REDIS)      ? "redis"
           : has_landmark(found, LANDMARK_NGINX)      ? "nginx"
           : has_landmark(found, LANDMARK_OTHER_LOOP) ? "libevent or libev"
                                                      : NULL;
}

void loop_watch_add(struct loop_watch *watch, struct unwinder *unwinder,
                    const struct loop_sample *sample)
{
    const struct snapshot *snapshot = sample->snapshot;
    bool runs = snapshot->state == 'R';
    int64_t on_cpu = runs ? (snapshot->count - snapshot->waiting) * sample->interval : 0;
    const char *family = sample->runtime_turn ? NULL : family_of(sample->landmarks->found);
    uint64_t turn = sample->runtime_turn;
    /* A stack that was cut short of the loop says nothing either way. */
    bool is_unknown = !turn && !family && runs && sample->stack->end != STACK_WHOLE;
    if (is_unknown || (family && runs && !watch->blocked && watch->turn &&
                       snapshot->time - watch->until < LEAST_SPACING)) {
        watch->on_cpu += on_cpu;
        watch->blocked = false;
        return;
    }
    if (family)
        turn = runs ? running_turn(unwinder, sample) : blocked_turn(sample);
    if (turn != watch->turn || !turn)
        *watch = (struct loop_watch){.family = family, .turn = turn, .since = snapshot->time};
    watch->until = snapshot->time;
    watch->on_cpu += on_cpu;
    watch->blocked = !runs;
}

int64_t loop_watch_away(const struct loop_watch *watch, int64_t now)
{
    if (!watch->turn)
        return 0;
    if (watch->blocked)
        return now - watch->since;
    int64_t away = watch->until - watch->since;
    return watch->on_cpu >= LEAST_ON_CPU || away < LEAST_ON_CPU * 4 ? away : 0;
}
