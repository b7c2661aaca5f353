#include "sampler/inspect/locks/holders/paths.h"

#include "base/hash.h"
#include "base/intern.h"

#include <sys/param.h>

enum {
    PATH_LIMIT = 256,
    OVERLAY_LIMIT = 2048,
    COPY_LIMIT = 1024,
    SWITCH_LIMIT = 8,
    VISITS_OF_A_FORK = 3,
    STEPS_OF_A_WAIT = 1024, /* with no fork */
    STEPS_OF_AN_ENDLESS_LOOP = 4096,
    DEAD_STACK = 16 << 10,
};

struct explorer {
    struct program *program;
    const struct emulator *emulator;
    const struct machine_info *machine;
    const struct thread_view *thread;
    struct path_watcher *watcher;
    unsigned level_limit;
    uint64_t live_stack, stack_end; /* what is just below the first is left over from old calls */

    struct path *path; /* the one that runs */
    ARRAY(struct path *) waiting_paths;
    struct interner fork_ids;
    ARRAY(uint8_t) fork_visits;
};

static const struct datum unknown;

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
        (explorer->watcher->hides &&
         explorer->watcher->hides(explorer->watcher, explorer->path, address, size)))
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

struct datum path_load(const struct path *path, struct datum address, unsigned size)
{
    return load(path->explorer, address, size, false);
}

/* A pad that has put the exception away may call a function that takes no argument, with the
 * exception still in the register of the first. */
static void note_exception_is_kept(const struct explorer *explorer)
{
    struct path *path = explorer->path;
    struct datum *argument = &path->cpu.general[explorer->emulator->exception];
    if (path->has_exception_as_argument && argument->symbol == SYMBOL_EXCEPTION)
        argument->symbol = SYMBOL_LEFT_OVER;
    path->has_exception_as_argument = false;
}

static void look_for_kept_exception(const struct explorer *explorer)
{
    for (unsigned number = 0; number < explorer->emulator->register_count; number++) {
        if (number != explorer->emulator->exception &&
            explorer->path->cpu.general[number].symbol == SYMBOL_EXCEPTION)
            note_exception_is_kept(explorer);
    }
}

/* Other threads may change what is atomic at any time, so its old value is unknown. */
static struct datum update(void *context, const struct memory_write *write)
{
    struct explorer *explorer = context;
    struct path_watcher *watcher = explorer->watcher;
    struct path *path = explorer->path;
    struct datum old = datum_cut(unknown, write->size);
    if (write->operand.symbol == SYMBOL_EXCEPTION)
        note_exception_is_kept(explorer);
    if ((watcher->write && watcher->write(watcher, path, write, &old)) ||
        !datum_is_known(write->address))
        return old;
    bool replaces = write->kind != WRITE_ADD && write->kind != WRITE_OTHER;
    overlay_store(&path->overlay, write->address.number, write->size,
                  replaces ? write->operand : unknown);
    if (path->overlay.words.count > OVERLAY_LIMIT)
        path->has_ended = watcher->is_cut_short = true;
    return old;
}

static void store(void *context, const struct memory_write *write)
{
    update(context, write);
}

/* In a static program, it is taken to be the first few frames of a thread in a syscall. */
static bool is_in_c_library(const struct explorer *explorer, unsigned level)
{
    enum { FRAMES_OF_A_WAIT = 2 };
    const struct view_frame *frames = explorer->thread->frames.items;
    unsigned pc = explorer->machine->pc;
    return program_is_in_system_library(explorer->program, frames[level].registers.value[pc]) ||
           (level < FRAMES_OF_A_WAIT && explorer->thread->is_in_syscall &&
            !program_is_in_system_library(explorer->program, frames[0].registers.value[pc]));
}

static void enter_frame(struct explorer *explorer, struct path *path, unsigned level)
{
    const struct registers *registers = &explorer->thread->frames.items[level].registers;
    for (unsigned number = 0; number < explorer->emulator->register_count; number++) {
        if (registers_has(registers, number))
            path->cpu.general[number] = datum_of(registers->value[number]);
    }
    path->cpu.pc = registers->value[explorer->machine->pc];
    path->level = level;
    path->steps = 0;
    /* The C library asserts what the waker would have changed, such as a mutex's owner. */
    path->has_looped = explorer->level_limit && is_in_c_library(explorer, level);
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
    explorer->watcher->reached = MAX(explorer->watcher->reached, level);
}

static void return_from_call(struct explorer *explorer)
{
    struct path *path = explorer->path;
    if (path->depth)
        path->cpu.pc = path->returns[--path->depth];
    else
        leave_frame(explorer);
}

struct datum path_argument(const struct path *path, unsigned index)
{
    return path->cpu.general[path->explorer->emulator->first_arguments[index]];
}

static void copy_memory(struct explorer *explorer)
{
    struct datum to = path_argument(explorer->path, 0), from = path_argument(explorer->path, 1),
                 length = path_argument(explorer->path, 2);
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
    struct path_watcher *watcher = explorer->watcher;
    enum callee callee = program_callee(explorer->program, from, step);
    if (callee == CALLEE_RUN && step->kind == STEP_CALL && watcher->enters &&
        !watcher->enters(watcher, path))
        callee = CALLEE_HARMLESS;
    if (callee == CALLEE_RUN || callee == CALLEE_NEVER_RETURNS) {
        path->cpu.pc = step->target.number;
        path->has_ended |= callee != CALLEE_RUN || !datum_is_known(step->target);
        return;
    }
    struct datum result = path_argument(path, 0);
    if (callee == CALLEE_COPIES)
        copy_memory(explorer);
    else
        result = watcher->call ? watcher->call(watcher, path, callee) : unknown;
    explorer->emulator->skip_function(&path->cpu);
    path->cpu.general[explorer->emulator->result] = result;
    if (!path->has_ended)
        return_from_call(explorer);
}

/* A landing pad ends by passing the exception on, or by catching it. A call that may or may not do
 * so counts as both. */
static void make_call(struct explorer *explorer, uint64_t from, struct step *step)
{
    struct path *path = explorer->path;
    uint64_t argument = path->depth ? 0 : path_argument(path, 0).symbol;
    if (argument == SYMBOL_LEFT_OVER)
        explorer->watcher->reached = MAX(explorer->watcher->reached, path->level + 1);
    if (argument == SYMBOL_EXCEPTION) {
        leave_frame(explorer);
    } else if (path->depth == PATH_DEPTH_LIMIT) {
        path->has_ended = true;
    } else {
        path->returns[path->depth++] = path->cpu.pc;
        call_function(explorer, from, step);
    }
}

static void path_destroy(struct path *path)
{
    overlay_deinit(&path->overlay);
    free(path);
}

static bool fork_is_new(struct explorer *explorer)
{
    const struct path *path = explorer->path;
    const uint64_t key[] = {path->cpu.pc, path->level, path->phase, path->has_looped,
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
        explorer->watcher->is_cut_short = true;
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
    bool is_followed = (step->table.count <= SWITCH_LIMIT || explorer->watcher->risks_overrun) &&
                       fork_is_new(explorer);
    for (uint64_t i = 0, target; is_followed && i < SWITCH_LIMIT &&
                                 (target = program_switch_target(explorer->program, from, step, i));
         i++)
        add_path(explorer, target);
    explorer->path->has_ended = true;
}

static void end_syscall(const struct explorer *explorer, struct path *path, enum callee callee)
{
    struct path_watcher *watcher = explorer->watcher;
    path->cpu.general[explorer->machine->syscall_result] =
        watcher->call ? watcher->call(watcher, path, callee) : unknown;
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
    if (path->has_exception_as_argument)
        look_for_kept_exception(explorer);
    switch (step.kind) {
    case STEP_BRANCH:
        if (step.is_taken == ANSWER_UNKNOWN)
            fork_path(explorer, step.target.number);
        else if (step.is_taken == ANSWER_YES)
            path->cpu.pc = step.target.number;
        return step.is_taken == ANSWER_UNKNOWN;
    case STEP_CALL:
        make_call(explorer, from, &step);
        break;
    case STEP_JUMP:
        if (step.table.count) {
            fork_at_switch(explorer, from, &step);
            return true;
        }
        call_function(explorer, from, &step);
        break;
    case STEP_RETURN:
        return_from_call(explorer);
        break;
    case STEP_SYSCALL:
        end_syscall(explorer, path, CALLEE_SYSCALL);
        break;
    case STEP_UNKNOWN:
        /* The C library takes none of the program's locks on its own. */
        explorer->watcher->met_unknown |= !is_in_c_library(explorer, path->level);
        path->has_ended = true;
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
 * go deep, as a panic does, come last. Paths in a loop of waiting take turns instead, or the one
 * that stays in it would use up the visits of the fork that the others need to leave it. */
static struct path *take_next_path(struct explorer *explorer)
{
    struct path **paths = explorer->waiting_paths.items, **best = paths;
    ARRAY_FOR_EACH(path, &explorer->waiting_paths) {
        unsigned distance = (*path)->depth + (*best)->level,
                 least = (*best)->depth + (*path)->level;
        if (distance < least || (distance == least && !(*path)->has_looped))
            best = path;
    }
    struct path *next = *best;
    explorer->waiting_paths.count--;
    memmove(best, best + 1,
            (explorer->waiting_paths.count - (size_t)(best - paths)) * sizeof(struct path *));
    return next;
}

static void explore(struct explorer *explorer, struct path *first)
{
    unsigned steps_left = explorer->watcher->step_limit;
    ARRAY_PUSH(&explorer->waiting_paths, first);
    while (explorer->waiting_paths.count && steps_left && !explorer->watcher->is_done) {
        explorer->path = take_next_path(explorer);
        run_to_fork(explorer, &steps_left);
        if (explorer->path->has_ended)
            path_destroy(explorer->path);
        else
            ARRAY_PUSH(&explorer->waiting_paths, explorer->path);
    }
    explorer->watcher->is_cut_short |= explorer->waiting_paths.count > 0;
    ARRAY_FOR_EACH(path, &explorer->waiting_paths)
        path_destroy(*path);
    ARRAY_DEINIT(&explorer->waiting_paths);
    ARRAY_DEINIT(&explorer->fork_visits);
    interner_deinit(&explorer->fork_ids);
}

static struct path *begin(struct explorer *explorer, struct program *program,
                          const struct thread_view *thread, struct path_watcher *watcher,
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
        .watcher = watcher,
        .live_stack = frames[level].registers.value[sp] - (level ? 0 : arch_of(machine)->red_zone),
        .stack_end = frames[thread->frames.count - 1].registers.value[sp],

    };
    watcher->reached = level;
    struct path *path = mem_zalloc(1, sizeof *path);
    path->explorer = explorer;
    path->phase = watcher->first_phase;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        path->cpu.general[number].symbol = SYMBOL_LOST;
    return path;
}

void explore_continuation(struct program *program, const struct thread_view *thread,
                          struct path_watcher *watcher)
{
    struct explorer explorer;
    struct path *path = begin(&explorer, program, thread, watcher, 0);
    explorer.level_limit = (unsigned)MIN(thread->frames.count, watcher->frame_limit);
    enter_frame(&explorer, path, 0);
    if (thread->is_in_syscall)
        end_syscall(&explorer, path, CALLEE_OWN_SYSCALL);
    explore(&explorer, path);
}

void explore_landing_pad(struct program *program, const struct thread_view *thread,
                         struct path_watcher *watcher, unsigned level, uint64_t pad)
{
    struct explorer explorer;
    struct path *path = begin(&explorer, program, thread, watcher, level);
    enter_frame(&explorer, path, level);
    path->cpu.pc = pad;
    path->cpu.general[explorer.emulator->exception] = (struct datum){.symbol = SYMBOL_EXCEPTION};
    path->cpu.general[explorer.emulator->selector] = datum_of(0); /* no catch clause matches */
    path->has_exception_as_argument =
        explorer.emulator->exception == explorer.emulator->first_arguments[0];
    explore(&explorer, path);
}
