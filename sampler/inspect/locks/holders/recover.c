#include "base/intern.h"
#include "sampler/arch/arch.h"
#include "sampler/inspect/locks/holders/thread_view.h"

enum { FRAME_LIMIT = 8, STEP_LIMIT = 20000, PLACE_LIMIT = 6000 };

/* Each value that is not known gets a symbol for where it arises. */
enum origin { ORIGIN_ENTRY, ORIGIN_INSTRUCTION, ORIGIN_JOIN, ORIGIN_COUNT };

static struct datum symbol_for(enum origin origin, uint64_t pc, unsigned number)
{
    return (struct datum){.symbol = 1 + (pc * ORIGIN_COUNT + origin) * GENERAL_REGISTERS + number};
}

/* The registers before one instruction, on every way to it. */
struct place {
    uint64_t pc;
    uint64_t predecessor;
    bool is_join, is_queued;
    struct datum general[GENERAL_REGISTERS];
};

struct flow {
    struct program *program;
    const struct emulator *emulator;
    uint64_t start, end; /* of the function */
    struct interner ids;
    ARRAY(struct place) places;
    ARRAY(uint32_t) queue;
};

/* What holds for one frame. */
struct summary {
    bool is_valid;
    uint64_t start;
    struct datum callee;
    struct datum general[GENERAL_REGISTERS]; /* as its call was made */
};

/* All other memory may have changed since. */
static struct datum load_constant(void *program, struct datum address, unsigned size,
                                  bool is_compared)
{
    (void)is_compared;
    return datum_is_known(address) && program_is_constant(program, address.number)
               ? program_load(program, address.number, size)
               : (struct datum){0};
}

static void ignore_store(void *context, const struct memory_write *write)
{
    (void)context;
    (void)write;
}

static void arrive(struct flow *flow, uint64_t from, uint64_t pc, const struct datum *general)
{
    bool changed;
    uint32_t id = intern(&flow->ids, &pc, sizeof pc, &changed);
    if (changed)
        ARRAY_PUSH(&flow->places, (struct place){pc, .predecessor = from});
    struct place *place = &flow->places.items[id];
    place->is_join |= place->predecessor != from;
    for (unsigned number = 0; number < flow->emulator->register_count; number++) {
        struct datum *kept = &place->general[number], value = general[number];
        if (place->is_join && memcmp(kept, &value, sizeof value) != 0)
            value = symbol_for(ORIGIN_JOIN, pc, number);
        changed |= memcmp(kept, &value, sizeof value) != 0;
        *kept = value;
    }
    if (changed && !place->is_queued)
        ARRAY_PUSH(&flow->queue, id);
    place->is_queued |= changed;
}

/* Through the stub of a PLT, whose jump may follow an instruction that marks a branch's target. */
static struct datum final_target(struct program *program, struct datum target,
                                 const struct memory_bus *bus)
{
    if (!datum_is_known(target))
        return target;
    struct cpu cpu = {.pc = target.number};
    struct step step = program_step(program, &cpu, bus);
    if (step.kind == STEP_NOTHING)
        step = program_step(program, &cpu, bus);
    bool is_stub = step.kind == STEP_JUMP && step.slot && datum_is_known(step.target);
    return is_stub ? step.target : target;
}

/* False if the function has a way on that cannot be followed. */
static bool visit(struct flow *flow, uint32_t id, uint64_t return_address, struct summary *summary)
{
    const struct memory_bus bus = {load_constant, ignore_store, NULL, flow->program};
    struct place *place = &flow->places.items[id];
    uint64_t pc = place->pc;
    struct cpu cpu = {.pc = pc};
    place->is_queued = false;
    memcpy(cpu.general, place->general, sizeof cpu.general);
    struct step step = program_step(flow->program, &cpu, &bus);
    if (cpu.pc == return_address && (step.kind == STEP_CALL || step.kind == STEP_SYSCALL)) {
        summary->is_valid = true;
        summary->callee = final_target(flow->program, step.target, &bus);
        memcpy(summary->general, place->general, sizeof summary->general);
    }
    if (step.kind == STEP_CALL)
        flow->emulator->skip_function(&cpu);
    for (unsigned number = 0; number < flow->emulator->register_count; number++) {
        if (!datum_is_known(cpu.general[number]) && !cpu.general[number].symbol)
            cpu.general[number] = symbol_for(ORIGIN_INSTRUCTION, pc, number);
    }
    bool is_inside = pc >= flow->start && pc < flow->end;
    bool jumps = step.kind == STEP_JUMP || step.kind == STEP_BRANCH;
    if (jumps && !step.slot && !datum_is_known(step.target)) {
        uint64_t count = 0;
        for (uint64_t target; count < PLACE_LIMIT &&
                              (target = program_switch_target(flow->program, pc, &step, count));
             count++)
            arrive(flow, pc, target, cpu.general);
        return count || !is_inside;
    }
    /* A jump out of the function may be to its cold part, which comes back. */
    if (jumps && !step.slot)
        arrive(flow, pc, step.target.number, cpu.general);
    if (step.kind == STEP_UNKNOWN)
        return !is_inside;
    if (step.kind == STEP_TRAP)
        return cpu.pc != pc || !is_inside;
    if (step.kind != STEP_JUMP && step.kind != STEP_RETURN && cpu.pc != flow->end)
        arrive(flow, pc, cpu.pc, cpu.general);
    return true;
}

/* `given` has the registers that the function starts with, as far as they are known. */
static struct summary summarize(struct program *program, uint64_t return_address,
                                const struct registers *given)
{
    struct flow flow = {program, .emulator = emulator_of(program_machine(program))};
    if (!program_function(program, return_address - 1, &flow.start, &flow.end))
        return (struct summary){0};
    struct summary summary = {.start = flow.start};
    struct datum first[GENERAL_REGISTERS];
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        first[number] = registers_has(given, number) ? datum_of(given->value[number])
                                                     : symbol_for(ORIGIN_ENTRY, 0, number);
    arrive(&flow, 0, flow.start, first);
    bool is_whole = true;
    for (size_t done = 0; is_whole && done < flow.queue.count; done++)
        is_whole = done < STEP_LIMIT && flow.places.count < PLACE_LIMIT &&
                   visit(&flow, flow.queue.items[done], return_address, &summary);
    summary.is_valid &= is_whole;
    interner_deinit(&flow.ids);
    ARRAY_DEINIT(&flow.places);
    ARRAY_DEINIT(&flow.queue);
    return summary;
}

/* Many threads are in the same calls. */
static struct summary summary_at(struct program *program, uint64_t return_address)
{
    struct summary **kept = &program_call_notes(program, return_address)->summary;
    if (!*kept) {
        struct summary summary = summarize(program, return_address, &(struct registers){0});
        *kept = mem_copy(&summary, sizeof summary);
    }
    return **kept;
}

/* The symbols of one frame whose values are known. */
struct solution {
    struct summary summary;
    unsigned count;
    struct {
        uint64_t symbol, number;
    } bound[4 * GENERAL_REGISTERS];
};

static struct datum solve(const struct solution *solution, struct datum value)
{
    for (unsigned i = 0; value.symbol && i < solution->count; i++) {
        if (solution->bound[i].symbol == value.symbol)
            return datum_of(solution->bound[i].number + value.number);
    }
    return value;
}

static void equate(struct solution *solution, struct datum value, struct datum actual)
{
    if (datum_is_known(actual) && solve(solution, value).symbol &&
        value.symbol < FIRST_RESERVED_SYMBOL && solution->count < COUNT_OF(solution->bound)) {
        solution->bound[solution->count].symbol = value.symbol;
        solution->bound[solution->count++].number = actual.number - value.number;
    }
}

static void equate_registers(struct solution *solution, const struct registers *registers,
                             uint64_t unchanged, const struct emulator *emulator)
{
    for (unsigned number = 0; solution->summary.is_valid && number < emulator->register_count;
         number++) {
        if ((registers->known & unchanged) >> number & 1)
            equate(solution, solution->summary.general[number], datum_of(registers->value[number]));
    }
}

/* A function starts with the registers that its caller had, unless a tail call came between. */
static void link_frames(struct solution *callee, struct solution *caller,
                        const struct emulator *emulator)
{
    if (!callee->summary.is_valid || !caller->summary.is_valid ||
        !datum_is(solve(caller, caller->summary.callee), callee->summary.start))
        return;
    for (unsigned number = 0; number < emulator->register_count; number++) {
        struct datum inner = symbol_for(ORIGIN_ENTRY, 0, number),
                     outer = caller->summary.general[number];
        if (emulator->call_clobbers >> number & 1)
            continue;
        equate(callee, inner, solve(caller, outer));
        equate(caller, outer, solve(callee, inner));
    }
}

void thread_view_recover_registers(struct thread_view *view, struct program *program)
{
    const struct machine_info *machine = machine_info(program_machine(program));
    const uint64_t saved = arch_of(program_machine(program))->callee_saved;
    const struct emulator *emulator = emulator_of(program_machine(program));
    struct view_frame *frames = view->frames.items;
    if (!view->is_in_syscall || !view->frames.count || (frames[0].registers.known & saved) == saved)
        return;
    CLEANUP_FREE struct solution *solutions = mem_zalloc(FRAME_LIMIT, sizeof *solutions);
    size_t count = 0;
    for (; count < view->frames.count && count < FRAME_LIMIT && (!count || frames[count].is_return);
         count++) {
        const struct registers *registers = &frames[count].registers;
        struct solution *solution = &solutions[count];
        solution->summary = summary_at(program, registers->value[machine->pc]);
        uint64_t unchanged =
            count ? saved | UINT64_C(1) << machine->sp : ~emulator->syscall_clobbers;
        equate_registers(solution, registers, unchanged, emulator);
        /* The first argument is kept apart where the result takes its register. */
        if (!count && solution->summary.is_valid &&
            registers_has(registers, machine->syscall_arguments[0]))
            equate(solution, solution->summary.general[emulator->first_arguments[0]],
                   datum_of(registers->value[machine->syscall_arguments[0]]));
    }
    for (size_t i = 0; i + 1 < count; i++)
        link_frames(&solutions[i], &solutions[i + 1], emulator);
    for (size_t i = count - 1; i > 0; i--)
        link_frames(&solutions[i - 1], &solutions[i], emulator);
    for (size_t i = 0; i < count; i++) {
        for (unsigned number = 0; solutions[i].summary.is_valid && number < GENERAL_REGISTERS;
             number++) {
            struct datum value = solve(&solutions[i], solutions[i].summary.general[number]);
            if ((saved & ~frames[i].registers.known) >> number & 1 && datum_is_known(value))
                registers_set(&frames[i].registers, number, value.number);
        }
    }
}

bool syscall_refutes_caller(struct program *program, const struct registers *leaf,
                            const struct registers *caller)
{
    const struct machine_info *machine = machine_info(program_machine(program));
    const struct emulator *emulator = emulator_of(program_machine(program));
    struct solution call = {.summary = summary_at(program, caller->value[machine->pc])};
    equate_registers(&call, caller, UINT64_C(1) << machine->sp, emulator);
    struct registers given = {0};
    for (unsigned number = 0; number < emulator->register_count; number++) {
        struct datum value = solve(&call, call.summary.general[number]);
        if (datum_is_known(value) && !(emulator->call_clobbers >> number & 1))
            registers_set(&given, number, value.number);
    }
    struct summary syscall = summarize(program, leaf->value[machine->pc], &given);
    if (!call.summary.is_valid || !syscall.is_valid ||
        !datum_is(call.summary.callee, syscall.start))
        return false;
    for (unsigned i = 0; i < SYSCALL_ARGUMENT_COUNT; i++) {
        unsigned kept_in = machine->syscall_arguments[i];
        struct datum argument = syscall.general[i ? kept_in : emulator->first_arguments[0]];
        if (registers_has(leaf, kept_in) && datum_is_known(argument) &&
            argument.number != leaf->value[kept_in])
            return true;
    }
    return false;
}
