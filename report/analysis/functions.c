#include "report/analysis/functions.h"

#include "base/text.h"
#include "report/analysis/hang.h"

bool function_is_startup_code(const char *name)
{
    static const char *const names[] = {
        "_start",
        "__libc_start_main",
        "__libc_start_main_impl",
        "__libc_start_call_main",
        "clone",
        "clone3",
        "__clone",
        "__clone3",
        "start_thread",
        "execute_native_thread_routine",
        "libc_start_main_stage2",
        "runtime.goexit",
        "runtime.goexit.abi0",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    /* Rust's, which carry their type parameters. */
    static const char *const prefixes[] = {
        "std::rt::lang_start",
        "std::panicking::try",
        "std::panicking::catch_unwind",
        "std::panic::catch_unwind",
        "std::thread::Builder::spawn_unchecked",
        "std::thread::lifecycle::spawn_unchecked",
        "core::ops::function::",
        "<&dyn core::ops::function::",
        "<alloc::boxed::Box<dyn core::ops::function::",
        "<core::panic::unwind_safe::AssertUnwindSafe",
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i]))
            return true;
    }
    return text_starts_with(name + (*name == '<'), "std::sys") &&
           (strstr(name, "__rust_begin_short_backtrace") || strstr(name, "::thread_start"));
}

uint32_t blocking_call_depth(const struct profile *profile, const struct profile_activity *activity)
{
    if (activity_is_running(activity))
        return 0;
    const struct profile_frame *own = hang_own_frame(profile, activity->stack);
    for (uint32_t depth = 0; depth < profile->stacks.items[activity->stack].frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, activity->stack, depth);
        /* After a tail call, the start-up code is the caller. */
        if (frame == own || profile_frame_is_marker(profile, frame) ||
            function_is_startup_code(profile_function_of(profile, frame)->name))
            return depth ? depth - 1 : 0;
    }
    return 0;
}

/* The running samples of a stack, or its blocked ones. */
struct stack_cost {
    const struct profile_activity *activity; /* of one of them */
    uint64_t count, on_cpu;
};

/* `credited` holds for each function the stack_cost that last credited it. */
static void credit_stack(const struct profile *profile, const struct stack_cost *stack,
                         uint32_t leaf_depth, struct function_cost *costs, const void **credited)
{
    const struct profile_activity *activity = stack->activity;
    uint64_t running = activity_is_running(activity) ? stack->count : 0;
    struct function_cost *leaf =
        &costs[profile_stack_frame(profile, activity->stack, leaf_depth)->function];
    leaf->self += stack->count;
    leaf->self_running += running;
    leaf->self_on_cpu += stack->on_cpu;
    if (!running && !leaf->syscall)
        leaf->syscall = activity->syscall;
    for (uint32_t depth = leaf_depth; depth < profile->stacks.items[activity->stack].frame_count;
         depth++) {
        uint32_t function = profile_stack_frame(profile, activity->stack, depth)->function;
        if (credited[function] == stack)
            continue;
        credited[function] = stack;
        costs[function].total += stack->count;
        costs[function].total_running += running;
        costs[function].total_on_cpu += stack->on_cpu;
    }
}

static struct function_cost *find_costs(const struct profile *profile, bool as_called)
{
    struct function_cost *costs = mem_zalloc(profile->functions.count + 1, sizeof *costs);
    for (uint32_t i = 0; i < profile->functions.count; i++)
        costs[i].function = i;
    size_t stack_count = 2 * profile->stacks.count;
    CLEANUP_FREE struct stack_cost *stacks = mem_zalloc(stack_count + 1, sizeof *stacks);
    ARRAY_FOR_EACH(bucket, &profile->buckets) {
        const struct profile_activity *activity = &bucket->activity;
        struct stack_cost *stack =
            &stacks[2 * (size_t)activity->stack + activity_is_running(activity)];
        if (!stack->activity || !stack->activity->syscall)
            stack->activity = activity;
        stack->count += bucket->count;
        stack->on_cpu += bucket->on_cpu;
    }
    CLEANUP_FREE const void **credited = mem_zalloc(profile->functions.count + 1, sizeof *credited);
    for (size_t index = 0; index < stack_count; index++) {
        const struct stack_cost *stack = &stacks[index];
        if (stack->count)
            credit_stack(profile, stack,
                         as_called ? blocking_call_depth(profile, stack->activity) : 0, costs,
                         credited);
    }
    return costs;
}

struct function_cost *function_costs(const struct profile *profile)
{
    return find_costs(profile, false);
}

struct function_cost *function_costs_as_called(const struct profile *profile)
{
    return find_costs(profile, true);
}

int function_cost_compare_self(const void *left_pointer, const void *right_pointer)
{
    const struct function_cost *left = left_pointer, *right = right_pointer;
    return left->self != right->self ? COMPARE(right->self, left->self)
                                     : COMPARE(left->function, right->function);
}

int function_cost_compare_total(const void *left_pointer, const void *right_pointer)
{
    const struct function_cost *left = left_pointer, *right = right_pointer;
    return left->total != right->total ? COMPARE(right->total, left->total)
                                       : function_cost_compare_self(left, right);
}
