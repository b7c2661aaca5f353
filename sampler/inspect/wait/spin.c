#include "sampler/inspect/wait/spin.h"

#include "base/clock.h"
#include "base/hash.h"
#include "sampler/inspect/wait/call.h"

enum {
    WINDOW = 64,
    FEWEST_SAMPLES = 8,
    GENERAL_REGISTERS = 32, /* of the machine that has most */
    LOOP_SIZE_LIMIT = 128,
    TURNS_OF_A_RESTART = 2,
    /* Among fewer, a restart goes unseen by chance more than once in a thousand times. */
    FEWEST_PAIRS_AT_ONE_PC = 16,
    FEWEST_SAMPLES_OF_A_COUNT = 10,
    SAMPLES_PER_INTERRUPT = 3, /* more often than this, they are taken for page faults */
};

/* So that the window covers half a second or more at any rate. */
#define LEAST_SPACING (8 * NS_PER_MS)
#define LEAST_RUN_TIME (500 * NS_PER_US)

enum call_outcome {
    CALL_NONE,
    CALL_MOVED_DATA,
    CALL_MOVED_NOTHING,
    CALL_UNDER_WAY,
    CALL_WAITED,
    CALL_FAULT_OR_INTERRUPT, /* in the kernel, and what looks like a count is none */
};

struct spin_sample {
    int64_t time;
    uint64_t pc, callers;
    enum call_outcome outcome;
    uint64_t registers[GENERAL_REGISTERS]; /* 0 for the pc and the flags */
    uint64_t state;                        /* a hash of the registers */
};

struct spin_watch {
    struct spin_sample samples[WINDOW];
    size_t added;
    uint64_t run_time;     /* at the latest sample */
    bool saw_unknown_call; /* with no registers at all */
};

struct spin_watch *spin_watch_create(void)
{
    return mem_zalloc(1, sizeof(struct spin_watch));
}

void spin_watch_destroy(struct spin_watch *watch)
{
    free(watch);
}

static size_t sample_count(const struct spin_watch *watch)
{
    return watch->added < WINDOW ? watch->added : WINDOW;
}

/* The oldest is 0. */
static const struct spin_sample *sample_at(const struct spin_watch *watch, size_t index)
{
    return &watch->samples[(watch->added - sample_count(watch) + index) % WINDOW];
}

int64_t spin_watch_start(const struct spin_watch *watch)
{
    return sample_at(watch, 0)->time;
}

void spin_watch_skip_break(struct spin_watch *watch, struct pace_break pause)
{
    for (size_t i = 0; i < sample_count(watch); i++)
        watch->samples[i].time += break_since(pause, watch->samples[i].time);
}

static bool may_be_in_syscall(const struct target *process, const struct snapshot *snapshot)
{
    uint8_t bytes[2 * sizeof(uint32_t)];
    uint64_t pc = snapshot->registers.value[machine_info(snapshot->machine)->pc];
    struct code_view code = {snapshot->machine, bytes, 0, pc - sizeof bytes / 2};
    if (target_read_memory(process, code.address, bytes, sizeof bytes) == sizeof bytes)
        code.size = sizeof bytes;
    return arch_of(snapshot->machine)->may_be_in_syscall(&code, &snapshot->registers);
}

/* A loop that copies a file has the same registers every time round. A perf event does not say
 * which call a thread is in, so any positive result may be a count, and a call has none until it
 * ends. */
static enum call_outcome outcome_of(const struct target *process, const struct snapshot *snapshot)
{
    struct wait_call call;
    wait_call_init(&call, snapshot);
    int32_t result =
        (int32_t)snapshot->registers.value[machine_info(snapshot->machine)->syscall_result];
    /* On a crowded machine, a thread that sleeps is mostly found woken and waiting for a CPU. */
    if (snapshot->blocked || (snapshot->waiting == snapshot->count && call.shape != SHAPE_OTHER))
        return CALL_WAITED;
    if (snapshot->in_kernel && !may_be_in_syscall(process, snapshot))
        return result > 0 ? CALL_FAULT_OR_INTERRUPT : CALL_MOVED_NOTHING;
    /* On aarch64 the register has the first argument until the call ends. */
    if (snapshot->in_kernel &&
        (result == -ENOSYS || (snapshot->machine == MACHINE_AARCH64 && !result)))
        return CALL_UNDER_WAY;
    if (!snapshot->in_kernel && call.shape != SHAPE_DESCRIPTOR && call.shape != SHAPE_SPLICE)
        return CALL_NONE;
    return result > 0 ? CALL_MOVED_DATA : CALL_MOVED_NOTHING;
}

void spin_watch_add(struct spin_watch *watch, const struct target *process,
                    const struct snapshot *snapshot, const struct call_stack *stack)
{
    const struct machine_info *machine = machine_info(snapshot->machine);
    int64_t time = snapshot->time - snapshot->age;
    watch->saw_unknown_call |= snapshot->why_empty == STACK_END_IN_KERNEL;
    if (!registers_has(&snapshot->registers, machine->pc) ||
        (watch->added && time - sample_at(watch, sample_count(watch) - 1)->time < LEAST_SPACING))
        return;
    /* A thread that is starved of a processor has the same registers too. */
    if (snapshot->mark.run_count && snapshot->mark.run_time - watch->run_time < LEAST_RUN_TIME)
        return;
    watch->run_time = snapshot->mark.run_time;
    struct spin_sample *sample = &watch->samples[watch->added++ % WINDOW];
    *sample = (struct spin_sample){.time = time, .pc = snapshot->registers.value[machine->pc]};
    for (unsigned i = 0; i < GENERAL_REGISTERS; i++) {
        if (i != machine->pc && i != machine->flags && i != machine->syscall_number &&
            registers_has(&snapshot->registers, i))
            sample->registers[i] = snapshot->registers.value[i];
    }
    sample->state = hash_bytes(sample->registers, sizeof sample->registers);
    sample->outcome = outcome_of(process, snapshot);
    bool innermost = true;
    for (size_t i = 0; i < stack->frame_count; i++) {
        if (stack->frames[i].flags & FRAME_KERNEL)
            continue;
        if (!innermost)
            sample->callers = sample->callers * 31 + stack->frames[i].address;
        innermost = false;
    }
}

static bool states_repeat(const struct spin_watch *watch)
{
    size_t count = sample_count(watch), distinct = 0;
    for (size_t i = 0; i < count; i++) {
        size_t earlier = 0;
        while (sample_at(watch, earlier)->state != sample_at(watch, i)->state)
            earlier++;
        distinct += earlier == i;
    }
    return distinct * 2 <= count;
}

static bool stays_in_one_loop(const struct spin_watch *watch)
{
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t i = 0; i < sample_count(watch); i++) {
        const struct spin_sample *sample = sample_at(watch, i);
        if (sample->callers != sample_at(watch, 0)->callers)
            return false;
        low = sample->pc < low ? sample->pc : low;
        high = sample->pc > high ? sample->pc : high;
    }
    return high - low <= LOOP_SIZE_LIMIT;
}

/* A register has the same meaning only at one pc. NULL if no earlier sample is there. */
static const struct spin_sample *earlier_at_same_pc(const struct spin_watch *watch, size_t index)
{
    for (size_t earlier = index; earlier-- > 0;) {
        if (sample_at(watch, earlier)->pc == sample_at(watch, index)->pc)
            return sample_at(watch, earlier);
    }
    return NULL;
}

static size_t count_pairs(const struct spin_watch *watch)
{
    size_t pairs = 0;
    for (size_t i = 1; i < sample_count(watch); i++)
        pairs += earlier_at_same_pc(watch, i) != NULL;
    return pairs;
}

/* The index of a loop that ends and starts again is seen to go up and down within a modest range. A
 * hash takes the whole range, and an endless count only grows. */
static bool counter_restarts(const struct spin_watch *watch, unsigned number, bool at_one_pc)
{
    const uint64_t range_limit = UINT64_C(1) << 30;
    size_t rises = 0, falls = 0;
    for (size_t i = 1; i < sample_count(watch); i++) {
        const struct spin_sample *earlier =
            at_one_pc ? earlier_at_same_pc(watch, i) : sample_at(watch, i - 1);
        if (!earlier)
            continue;
        uint64_t before = earlier->registers[number],
                 after = sample_at(watch, i)->registers[number];
        if ((after > before ? after - before : before - after) > range_limit)
            return false;
        rises += after > before;
        falls += after < before;
    }
    return rises >= TURNS_OF_A_RESTART && falls >= TURNS_OF_A_RESTART;
}

static bool any_counter_restarts(const struct spin_watch *watch, bool at_one_pc)
{
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
        if (counter_restarts(watch, number, at_one_pc))
            return true;
    }
    return false;
}

enum spin_state spin_watch_judge(const struct spin_watch *watch)
{
    if (sample_count(watch) < FEWEST_SAMPLES)
        return SPIN_UNDECIDED;
    unsigned outcomes = 0;
    size_t faults = 0;
    for (size_t i = 0; i < sample_count(watch); i++) {
        outcomes |= 1U << sample_at(watch, i)->outcome;
        faults += sample_at(watch, i)->outcome == CALL_FAULT_OR_INTERRUPT;
    }
    if (outcomes & (1U << CALL_MOVED_DATA | 1U << CALL_WAITED) || watch->saw_unknown_call ||
        faults * SAMPLES_PER_INTERRUPT > sample_count(watch))
        return SPIN_WORKING;
    if (states_repeat(watch))
        return outcomes & 1U << CALL_UNDER_WAY && !(outcomes & 1U << CALL_MOVED_NOTHING)
                   ? SPIN_UNDECIDED
                   : SPIN_REPEATING;
    if (!stays_in_one_loop(watch) || any_counter_restarts(watch, true))
        return SPIN_WORKING;
    /* A starved thread gives few pairs. Then nothing may even look like such an index. */
    bool has_seen_enough =
        count_pairs(watch) >= FEWEST_PAIRS_AT_ONE_PC ||
        (sample_count(watch) >= FEWEST_SAMPLES_OF_A_COUNT && !any_counter_restarts(watch, false));
    return has_seen_enough ? SPIN_COUNTING : SPIN_UNDECIDED;
}
