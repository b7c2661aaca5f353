#include "report/model/communication.h"

#include "base/text.h"

#include <ctype.h>

static bool is_library_module(const struct profile_module *module)
{
    static const char *const prefixes[] = {
        "libmpi.",  "libmpi_",  "libmpich", "libmpifort",  "libopen-pal", "libopen-rte",
        "mca_",     "libpmix.", "libucp.",  "libucs.",     "libuct.",     "libfabric.",
        "libnccl.", "librccl.", "libgloo",  "MPI.cpython", "MPI.openmpi", "MPI.mpich"};
    for (size_t i = 0; i < COUNT_OF(prefixes) && module->kind == MODULE_FILE; i++) {
        if (text_starts_with(module->name, prefixes[i]))
            return true;
    }
    return false;
}

/* The name by which a program knows the function, if it is one that programs call. */
static const char *public_name(const char *function)
{
    function += text_starts_with(function, "PMPI_");
    bool is_public = text_starts_with(function, "MPI_") || text_starts_with(function, "c10d::") ||
                     text_starts_with(function, "gloo::") ||
                     (text_starts_with(function, "nccl") && isupper((unsigned char)function[4]));
    return is_public ? function : NULL;
}

struct communication_call communication_call_find(const struct profile *profile, uint32_t stack)
{
    struct communication_call call = {0};
    const char *module_name = NULL;
    for (uint32_t depth = profile->stacks.items[stack].frame_count; depth--;) {
        const struct profile_frame *frame = profile_stack_frame(profile, stack, depth);
        const struct profile_function *function = profile_function_of(profile, frame);
        const struct profile_module *module = profile_module_of(profile, frame);
        const char *name = module->kind == MODULE_RUNTIME ? NULL : public_name(function->name);
        if (!name && !is_library_module(module))
            continue;
        if (!module_name) {
            module_name = module->name;
            call.depth = depth;
        }
        if (name)
            return (struct communication_call){name, call.depth, depth == call.depth};
        /* A tail call can take the public function off the stack. */
        if (!call.name && function->named)
            call.name = function->name;
    }
    call.name = call.name ? call.name : module_name;
    return call;
}

bool communication_is_collective(const char *name)
{
    static const char *const words[] = {"barrier", "reduce",   "bcast",      "broadcast",  "gather",
                                        "scatter", "alltoall", "scan",       "finalize",   "_init",
                                        "fence",   "comm_dup", "comm_split", "comm_create"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasestr(name, words[i]))
            return true;
    }
    return false;
}

void call_sites_deinit(struct call_sites *sites)
{
    interner_deinit(&sites->keys);
    ARRAY_DEINIT(&sites->by_stack);
}

/* The frames outside the library tell one call from another. A running interpreter's sample may
 * lack the native frames, and then has only those. */
static struct call_site find_site(struct call_sites *sites, const struct profile *profile,
                                  uint32_t index)
{
    const struct profile_stack *stack = &profile->stacks.items[index];
    const struct profile_frame *innermost = profile_stack_frame(profile, index, 0);
    struct communication_call call = communication_call_find(profile, index);
    uint32_t inside = call.name ? call.depth + 1 : 0;
    struct call_site site = {
        .is_known = true, .in_call = call.name, .is_whole = stack->end == STACK_WHOLE};
    for (uint32_t depth = 0; depth < stack->frame_count; depth++) {
        const struct profile_frame *frame = profile_stack_frame(profile, index, depth);
        /* Such a frame stands for those that could not be read. */
        site.is_whole &= profile_module_of(profile, frame)->kind != MODULE_RUNTIME || frame->file;
    }
    site.number = call.name || profile_module_of(profile, innermost)->kind == MODULE_RUNTIME
                      ? intern(&sites->keys, stack->frames + inside,
                               (stack->frame_count - inside) * sizeof *stack->frames, NULL)
                      : PROFILE_NONE;
    return site;
}

static struct call_site site_of(struct call_sites *sites, const struct profile *profile,
                                uint32_t stack)
{
    ARRAY_EXTEND_TO(&sites->by_stack, (size_t)stack + 1);
    if (!sites->by_stack.items[stack].is_known)
        sites->by_stack.items[stack] = find_site(sites, profile, stack);
    return sites->by_stack.items[stack];
}

void call_sites_follow(struct call_sites *sites, const struct profile *profile,
                       struct profile_thread *thread)
{
    struct profile_call *call = &thread->call;
    const struct profile_last_sample *last = &thread->last;
    struct call_site site = site_of(sites, profile, last->activity.stack);
    struct call_site before = call->since ? site_of(sites, profile, call->stack) : site;
    /* A stack that is not whole does not show that a running thread is, or was, elsewhere. */
    if (!site.is_whole && before.is_whole && activity_is_running(&last->activity))
        return;
    bool goes_on = site.number != PROFILE_NONE &&
                   (site.number == before.number || (site.is_whole && !before.is_whole));
    if (!call->since || !goes_on)
        *call = (struct profile_call){.since = last->time};
    if (site.in_call || !call->samples)
        call->stack = last->activity.stack;
    call->samples += site.in_call;
}
