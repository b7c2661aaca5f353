#include "sampler/inspect/locks/holders/explore.h"

#include "base/hash.h"
#include "base/intern.h"
#include "sampler/inspect/locks/holders/overlay.h"

#include <sys/param.h>

enum {
    DEPTH_LIMIT = 32,
    PATH_LIMIT = 256,
    OVERLAY_LIMIT = 2048,
    COPY_LIMIT = 1024,
    SWITCH_LIMIT = 8,
    VISITS_OF_A_FORK = 3,
    STEPS_OF_A_WAIT = 1024, /* with no fork */
    STEPS_OF_AN_ENDLESS_LOOP = 4096,
    DEAD_STACK = 16 << 10,
};

enum { SYMBOL_LOST = 1, SYMBOL_EXCEPTION };

struct path {
    struct cpu cpu;
    struct overlay overlay;
    unsigned level, depth;
    uint64_t returns[DEPTH_LIMIT];
    unsigned steps;  /* since it last forked or changed its level */
    bool has_looped; /* so it waits for another thread to change something */
    bool is_waiting; /* it has yet to get the lock and release it again */
    bool has_ended;
};

struct explorer {
    struct program *program;
    const struct emulator *emulator;
    const struct machine_info *machine;
    const struct thread_view *thread;
    const struct exploration_goal *goal;
    unsigned level_limit;
    uint64_t live_stack, stack_end; /* what is just below the first is left over from old calls */

    struct path *path; /* the one that runs */
    ARRAY(struct path *) waiting_paths;
    struct interner fork_ids;
    ARRAY(uint8_t) fork_visits;
    struct exploration found;
};

static const struct datum unknown;

static bool touches_lock(const struct explorer *explorer, struct datum address, unsigned size)
{
    const struct ownerless_lock *lock = explorer->goal->lock;
    return datum_is_known(address) && address.number + size > lock->address &&
           address.number < lock->address + lock->family->word_size;
}

/* A path that goes round a loop in vain must see flags and counters change. Pointers stay. */
static bool may_have_changed(const struct explorer *explorer, uint64_t address, unsigned size,
                             bool is_compared)
{
    bool is_on_stack = address - explorer->live_stack + DEAD_STACK <
                       explorer->stack_end - explorer->live_stack + DEAD_STACK;
    return explorer->path->has_looped && !is_on_stack &&
           (is_compared || size < explorer->machine->word_size) &&
           !program_is_constant(explorer->program, address);
}

static struct datum load_initial(const struct explorer *explorer, uint64_t address, unsigned size)
{
    uint64_t number = 0;
    if (explorer->live_stack - address - 1 < DEAD_STACK)
        return unknown;
    if (snapshot_read(explorer->thread->snapshot, address, &number, size))
        return datum_of(le64toh(number));
    return program_load(explorer->program, address, size);
}

static struct datum load(void *context, struct datum address, unsigned size, bool is_compared)
{
    const struct explorer *explorer = context;
    if (!datum_is_known(address) || may_have_changed(explorer, address.number, size, is_compared) ||
        (explorer->path->is_waiting && touches_lock(explorer, address, size)))
        return datum_cut(unknown, size);
    struct datum value;
    uint64_t written = overlay_load(&explorer->path->overlay, address.number, size, &value);
    if (written == mask_of_size(size))
        return value;
    struct datum initial = load_initial(explorer, address.number, size);
    value.number |= initial.number & ~written;
    value.known |= initial.known & ~written;
    return value;
}

static void note_release(struct explorer *explorer)
{
    struct path *path = explorer->path;
    struct exploration *found = &explorer->found;
    if (path->is_waiting) {
        path->is_waiting = false;
        return;
    }
    found->released_at =
        found->released_at == NO_LEVEL ? path->level : MAX(found->released_at, path->level);
    path->has_ended = true;
}

static void note_acquisition(struct explorer *explorer)
{
    if (explorer->path->is_waiting)
        return;
    explorer->found.acquired_at = MIN(explorer->found.acquired_at, explorer->path->level);
    explorer->path->has_ended = true;
}

static bool takes_out(const struct memory_write *write, uint64_t share)
{
    uint64_t change = -share & mask_of_size(write->size);
    switch (write->kind) {
    case WRITE_ADD:
        return datum_is(write->operand, change);
    case WRITE_COMPARE_EXCHANGE:
        return datum_is_known(write->expected) &&
               datum_is(write->operand,
                        (write->expected.number + change) & mask_of_size(write->size));
    default:
        return datum_is_known(write->operand) && (!share || !write->operand.number);
    }
}

/* A lock is taken by a change of whatever it holds, or by storing "contended". Other users of a
 * futex count, or move between fixed values. */
static bool is_attempt(const struct lock_family *family, const struct memory_write *write)
{
    if (family->kind == WAIT_MUTEX && family->release == WRITE_EXCHANGE)
        return write->kind == WRITE_EXCHANGE && datum_is(write->operand, 2);
    return write->kind == WRITE_COMPARE_EXCHANGE &&
           (!datum_is_known(write->expected) || family->release == WRITE_COMPARE_EXCHANGE);
}

/* Returns an old value that shows no other thread, which keeps the path short. */
static struct datum write_lock(struct explorer *explorer, const struct memory_write *write)
{
    const struct exploration_goal *goal = explorer->goal;
    const struct lock_family *family = goal->lock->family;
    bool is_word = write->address.number == goal->lock->address && write->size == family->word_size;
    bool is_waiting = explorer->path->is_waiting;
    /* A waiter for a rwlock may want it in another way than it is held. */
    bool is_release = write->kind == family->release ||
                      (is_waiting && family->kind == WAIT_RWLOCK && write->kind != WRITE_STORE);
    if (is_word && is_release &&
        takes_out(write, is_waiting ? goal->own_share : goal->lock->held_share)) {
        note_release(explorer);
        return datum_of(
            write->kind == WRITE_ADD ? -write->operand.number & mask_of_size(write->size) : 1);
    }
    explorer->found.attempts |= is_word && is_waiting && is_attempt(family, write);
    note_acquisition(explorer);
    return datum_of(0);
}

static void store(void *context, const struct memory_write *write)
{
    struct explorer *explorer = context;
    struct path *path = explorer->path;
    if (touches_lock(explorer, write->address, write->size))
        write_lock(explorer, write);
    else if (datum_is_known(write->address))
        overlay_store(&path->overlay, write->address.number, write->size, write->operand);
    if (path->overlay.words.count > OVERLAY_LIMIT)
        path->has_ended = explorer->found.is_cut_short = true;
}

/* Other threads may change what is atomic at any time. */
static struct datum update(void *context, const struct memory_write *write)
{
    struct explorer *explorer = context;
    if (touches_lock(explorer, write->address, write->size))
        return write_lock(explorer, write);
    if (write->address.symbol == SYMBOL_LOST && write->kind == WRITE_COMPARE_EXCHANGE &&
        datum_is(write->expected, 0) && datum_is(write->operand, 1))
        explorer->found.lost_at = MIN(explorer->found.lost_at, explorer->path->level);
    bool replaces = write->kind == WRITE_EXCHANGE || write->kind == WRITE_COMPARE_EXCHANGE;
    store(explorer, &(struct memory_write){WRITE_STORE, write->address, write->size,
                                           .operand = replaces ? write->operand : unknown});
    return datum_cut(unknown, write->size);
}

static void enter_frame(struct explorer *explorer, struct path *path, unsigned level)
{
    const struct registers *registers = &explorer->thread->frames.items[level].registers;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
        if (registers_has(registers, number))
            path->cpu.general[number] = datum_of(registers->value[number]);
    }
    path->cpu.pc = registers->value[explorer->machine->pc];
    path->level = level;
    path->steps = 0;
    /* The C library asserts what the waker would have changed, such as a mutex's owner. */
    path->has_looped =
        explorer->level_limit && program_is_in_system_library(explorer->program, path->cpu.pc);
}

static void leave_frame(struct explorer *explorer)
{
    struct path *path = explorer->path;
    unsigned level = path->level + 1;
    /* What a signal handler returns to is not followed. */
    if (level < explorer->level_limit && explorer->thread->frames.items[level].is_return)
        enter_frame(explorer, path, level);
    else
        path->has_ended = true;
    explorer->found.reached = MAX(explorer->found.reached, level);
}

static void return_from_call(struct explorer *explorer)
{
    struct path *path = explorer->path;
    if (path->depth)
        path->cpu.pc = path->returns[--path->depth];
    else
        leave_frame(explorer);
}

static struct datum argument(const struct explorer *explorer, unsigned index)
{
    return explorer->path->cpu.general[explorer->emulator->first_arguments[index]];
}

static void copy_memory(struct explorer *explorer)
{
    struct datum to = argument(explorer, 0), from = argument(explorer, 1),
                 length = argument(explorer, 2);
    for (unsigned done = 0, part; datum_is_known(length) && done < MIN(length.number, COPY_LIMIT);
         done += part) {
        part = (unsigned)MIN(length.number - done, sizeof(uint64_t));
        struct datum value = load(explorer, datum_plus(from, done), part, false);
        store(explorer,
              &(struct memory_write){WRITE_STORE, datum_plus(to, done), part, .operand = value});
    }
}

static void call_function(struct explorer *explorer, uint64_t from, struct step *step)
{
    struct path *path = explorer->path;
    enum callee callee = program_callee(explorer->program, from, step);
    struct datum object = argument(explorer, 0), result = unknown;
    bool is_lock = datum_is(object, explorer->goal->lock->address);
    switch (callee) {
    case CALLEE_RUN:
        path->cpu.pc = step->target.number;
        path->has_ended |= !datum_is_known(step->target);
        return;
    case CALLEE_NEVER_RETURNS:
        path->has_ended = true;
        return;
    case CALLEE_COPIES:
        copy_memory(explorer);
        result = object;
        break;
    case CALLEE_ACQUIRES:
        if (is_lock || !datum_is_known(object))
            note_acquisition(explorer);
        break;
    case CALLEE_RELEASES:
        if (is_lock)
            note_release(explorer);
        break;
    case CALLEE_HARMLESS:
        break;
    }
    explorer->emulator->skip_function(&path->cpu);
    path->cpu.general[explorer->emulator->result] = result;
    if (!path->has_ended)
        return_from_call(explorer);
}

static void path_destroy(struct path *path)
{
    overlay_deinit(&path->overlay);
    free(path);
}

static bool fork_is_new(struct explorer *explorer)
{
    const struct path *path = explorer->path;
    const uint64_t key[] = {path->cpu.pc, path->level, path->is_waiting, path->has_looped,
                            hash_bytes(path->returns, path->depth * sizeof *path->returns)};
    uint32_t id = intern(&explorer->fork_ids, key, sizeof key, NULL);
    ARRAY_EXTEND_TO(&explorer->fork_visits, id + 1);
    if (explorer->fork_visits.items[id] == VISITS_OF_A_FORK)
        return false;
    explorer->fork_visits.items[id]++;
    return true;
}

static void add_path(struct explorer *explorer, uint64_t pc)
{
    if (explorer->waiting_paths.count >= PATH_LIMIT) {
        explorer->found.is_cut_short = true;
        return;
    }
    struct path *other = mem_copy(explorer->path, sizeof *other);
    other->overlay = overlay_copy(&explorer->path->overlay);
    other->cpu.pc = pc;
    ARRAY_PUSH(&explorer->waiting_paths, other);
}

static void fork_path(struct explorer *explorer, uint64_t target)
{
    explorer->path->steps = 0;
    if (fork_is_new(explorer))
        add_path(explorer, target);
    else
        explorer->path->has_ended = true;
}

/* What lies past the end of a table would lead anywhere, so its size must be known. */
static void fork_at_switch(struct explorer *explorer, uint64_t from, const struct step *step)
{
    explorer->path->steps = 0;
    bool is_followed = step->table_size <= SWITCH_LIMIT && fork_is_new(explorer);
    for (uint64_t i = 0, target;
         is_followed && (target = program_switch_target(explorer->program, from, step, i)); i++)
        add_path(explorer, target);
    explorer->path->has_ended = true;
}

/* A waiter is followed as it gets its lock, not as it fails to. */
static void note_syscall_result(const struct explorer *explorer, struct path *path)
{
    path->cpu.general[explorer->machine->syscall_result] = path->is_waiting ? datum_of(0) : unknown;
}

/* Returns whether it forked. */
static bool take_step(struct explorer *explorer)
{
    const struct memory_bus bus = {load, store, update, explorer};
    struct path *path = explorer->path;
    uint64_t from = path->cpu.pc;
    struct step step = program_step(explorer->program, &path->cpu, &bus);
    if (path->has_ended)
        return false;
    switch (step.kind) {
    case STEP_BRANCH:
        if (step.is_taken == ANSWER_UNKNOWN)
            fork_path(explorer, step.target.number);
        else if (step.is_taken == ANSWER_YES)
            path->cpu.pc = step.target.number;
        return step.is_taken == ANSWER_UNKNOWN;
    case STEP_CALL:
        /* A landing pad ends by passing the exception on, or by catching it. */
        if (!path->depth && argument(explorer, 0).symbol == SYMBOL_EXCEPTION) {
            leave_frame(explorer);
        } else if (path->depth == DEPTH_LIMIT) {
            path->has_ended = true;
        } else {
            path->returns[path->depth++] = path->cpu.pc;
            call_function(explorer, from, &step);
        }
        break;
    case STEP_JUMP:
        if (step.table_size) {
            fork_at_switch(explorer, from, &step);
            return true;
        }
        call_function(explorer, from, &step);
        break;
    case STEP_RETURN:
        return_from_call(explorer);
        break;
    case STEP_SYSCALL:
        note_syscall_result(explorer, path);
        break;
    case STEP_TRAP:
        path->has_ended = true;
        break;
    default:
        break;
    }
    return false;
}

/* Whether it is about to make the very call that the thread is in. */
static bool is_back_at_start(const struct explorer *explorer)
{
    const struct path *path = explorer->path;
    const struct registers *start = &explorer->thread->frames.items[path->level].registers;
    return !path->depth && path->cpu.pc == start->value[explorer->machine->pc];
}

static void run_to_fork(struct explorer *explorer, unsigned *steps_left)
{
    struct path *path = explorer->path;
    for (bool has_forked = false; !has_forked && !path->has_ended && *steps_left; --*steps_left) {
        unsigned level = path->level;
        has_forked = take_step(explorer);
        path->has_looped |=
            ++path->steps > STEPS_OF_A_WAIT || (path->level == level && is_back_at_start(explorer));
        path->has_ended |= path->steps > STEPS_OF_AN_ENDLESS_LOOP;
    }
}

/* The one that is nearest to the thread's outermost frame, and of those the latest. So calls that
 * go deep, as a panic does, come last. */
static struct path *take_next_path(struct explorer *explorer)
{
    struct path **paths = explorer->waiting_paths.items, **best = paths;
    ARRAY_FOR_EACH(path, &explorer->waiting_paths) {
        if ((*path)->depth + (*best)->level <= (*best)->depth + (*path)->level)
            best = path;
    }
    struct path *next = *best;
    explorer->waiting_paths.count--;
    memmove(best, best + 1,
            (explorer->waiting_paths.count - (size_t)(best - paths)) * sizeof(struct path *));
    return next;
}

static struct exploration explore(struct explorer *explorer, struct path *first)
{
    const struct exploration_goal *goal = explorer->goal;
    unsigned steps_left = goal->step_limit;
    ARRAY_PUSH(&explorer->waiting_paths, first);
    while (explorer->waiting_paths.count && steps_left &&
           !(goal->wants_only_attempt && explorer->found.attempts)) {
        explorer->path = take_next_path(explorer);
        run_to_fork(explorer, &steps_left);
        if (explorer->path->has_ended)
            path_destroy(explorer->path);
        else
            ARRAY_PUSH(&explorer->waiting_paths, explorer->path);
    }
    explorer->found.is_cut_short |= explorer->waiting_paths.count > 0;
    ARRAY_FOR_EACH(path, &explorer->waiting_paths)
        path_destroy(*path);
    ARRAY_DEINIT(&explorer->waiting_paths);
    ARRAY_DEINIT(&explorer->fork_visits);
    interner_deinit(&explorer->fork_ids);
    return explorer->found;
}

static struct path *begin(struct explorer *explorer, struct program *program,
                          const struct thread_view *thread, const struct exploration_goal *goal,
                          unsigned level)
{
    enum machine machine = program_machine(program);
    const struct view_frame *frames = thread->frames.items;
    unsigned sp = machine_info(machine)->sp;
    *explorer = (struct explorer){
        .program = program,
        .emulator = emulator_of(machine),
        .machine = machine_info(machine),
        .thread = thread,
        .goal = goal,
        .live_stack = frames[level].registers.value[sp] - (level ? 0 : arch_of(machine)->red_zone),
        .stack_end = frames[thread->frames.count - 1].registers.value[sp],
        .found = {NO_LEVEL, NO_LEVEL, NO_LEVEL, .reached = level},
    };
    struct path *path = mem_zalloc(1, sizeof *path);
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        path->cpu.general[number].symbol = SYMBOL_LOST;
    return path;
}

struct exploration explore_continuation(struct program *program, const struct thread_view *thread,
                                        const struct exploration_goal *goal)
{
    struct explorer explorer;
    struct path *path = begin(&explorer, program, thread, goal, 0);
    explorer.level_limit = (unsigned)MIN(thread->frames.count, goal->frame_limit);
    enter_frame(&explorer, path, 0);
    path->is_waiting = goal->is_waiter;
    if (thread->is_in_syscall)
        note_syscall_result(&explorer, path);
    return explore(&explorer, path);
}

struct exploration explore_landing_pad(struct program *program, const struct thread_view *thread,
                                       const struct exploration_goal *goal, unsigned level,
                                       uint64_t pad)
{
    struct explorer explorer;
    struct path *path = begin(&explorer, program, thread, goal, level);
    enter_frame(&explorer, path, level);
    path->cpu.pc = pad;
    path->cpu.general[explorer.emulator->exception] = (struct datum){.symbol = SYMBOL_EXCEPTION};
    path->cpu.general[explorer.emulator->selector] = datum_of(0); /* no catch clause matches */
    return explore(&explorer, path);
}
