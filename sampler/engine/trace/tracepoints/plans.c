#include "sampler/engine/trace/tracepoints/plans.h"

#include "format/syscalls.h"
#include "sampler/engine/host/saved_registers.h"

static struct copy_step plan_step(const struct syscall_kind *kind, const struct argument_type *type,
                                  const struct trace_settings *trace)
{
    if (!type || (type->form == COPY_DATA && !trace->buffer_bytes))
        return (struct copy_step){.form = COPY_NOTHING};
    const struct syscall_row *row = kind->row;
    /* select and ppoll write back the time that is left. */
    bool is_changed =
        type->may_be_overwritten ||
        (type->form == COPY_BYTES && (row->shape == SHAPE_SELECT || row->shape == SHAPE_POLL)) ||
        (type->form == COPY_DESCRIPTOR && row->classes & CLASS_RENAMES_DESCRIPTORS);
    return (struct copy_step){(uint8_t)type->form, type->is_output, !is_changed, type->size};
}

static struct call_plan plan_call(const struct syscall_kind *kind,
                                  const struct trace_settings *trace)
{
    struct call_plan plan = {
        .is_wanted = kind->wanted,
        .spawns = kind->row->classes & CLASS_SPAWNS,
        .execs = syscall_kind_is(kind, "execve") || syscall_kind_is(kind, "execveat"),
        .moves_stack = syscall_kind_is(kind, "rt_sigreturn") || syscall_kind_is(kind, "sigreturn"),
        .maps_code = syscall_kind_is(kind, "mmap") || syscall_kind_is(kind, "mmap2"),
        .protects_code =
            syscall_kind_is(kind, "mprotect") || syscall_kind_is(kind, "pkey_mprotect"),
        .multiplexes = kind->row->reaction == MULTIPLEXES,
    };
    for (unsigned i = 0; i < kind->argument_count; i++) {
        plan.steps[i] = plan_step(kind, kind->arguments[i].type, trace);
        plan.has_outputs |= plan.steps[i].is_output;
    }
    plan.steps[RESULT_STEP] = plan_step(kind, kind->result, trace);
    plan.has_outputs |= plan.steps[RESULT_STEP].form != COPY_NOTHING;
    return plan;
}

/* Returns whether any of them is wanted. */
static bool plan_carried_calls(const struct syscall_table *table, enum machine machine,
                               const struct trace_settings *trace, struct call_plan *plans)
{
    bool is_any_wanted = false;
    for (unsigned i = 0; i < CARRIED_PLAN_COUNT; i++) {
        struct socket_call carried = socket_call_of(i);
        if (!carried.name)
            continue;
        plans[i] = plan_call(
            syscall_table_find(table, machine, syscall_number(machine, carried.name)), trace);
        plans[i].carried_count = (uint8_t)carried.argument_count;
        is_any_wanted |= plans[i].is_wanted;
    }
    return is_any_wanted;
}

static void plan_mode(const struct syscall_table *table, const struct trace_settings *trace,
                      enum call_mode mode, struct program_settings *settings)
{
    const struct saved_layout *layout = arch_saved_layout(mode == MODE_COMPAT);
    const struct machine_info *machine = machine_info(layout->machine);
    struct register_places *places = &settings->places[mode];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        places->arguments[i] = layout->places[machine->syscall_arguments[i]];
    places->sp = layout->places[machine->sp];
    places->pc = layout->places[machine->pc];
    settings->register_bytes = (uint32_t)(layout->word_count * sizeof(uint64_t));

    struct call_plan *plans = settings->plans[mode];
    for (int number = 0; number < PLAN_COUNT; number++)
        plans[number] = plan_call(syscall_table_find(table, layout->machine, number), trace);
    for (int number = 0; number < PLAN_COUNT; number++) {
        const struct call_plan *plan = &plans[number];
        bool is_wanted = plan->is_wanted;
        if (plan->multiplexes)
            is_wanted |=
                plan_carried_calls(table, layout->machine, trace, plans + FIRST_CARRIED_PLAN);
        settings->watches_entry[number] |= is_wanted;
        /* Whichever call makes an exec, it returns as execve. */
        settings->watches_exit[number] |=
            is_wanted || plan->execs || number == FORGOTTEN_PLAN ||
            (trace->syscall_stacks && (plan->maps_code || plan->protects_code));
    }
}

void plans_compile(const struct syscall_table *table, const struct trace_settings *trace,
                   struct program_settings *settings)
{
    settings->slower_than = trace->slower_than;
    settings->keeps_failed = trace->keeps_failed;
    settings->takes_stacks = trace->syscall_stacks;
    settings->data_limit = (uint32_t)trace->buffer_bytes;
    plan_mode(table, trace, MODE_NATIVE, settings);
    plan_mode(table, trace, MODE_COMPAT, settings);
}
