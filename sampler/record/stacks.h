/* Gets the best stack that a snapshot can give. */
#pragma once

#include "sampler/record/pipeline.h"
#include "sampler/record/roster.h"

struct stack_builder;

/* Gets all the registers of a blocked thread by a stop, if that goes unseen, and counts the pause.
 */
typedef bool blocked_stopper(struct pipeline *pipeline, const struct target *process,
                             const struct snapshot *snapshot, struct registers *registers);

struct stack_builder *stack_builder_create(const struct settings *settings,
                                           struct pipeline *pipeline,
                                           blocked_stopper *stop_blocked);
void stack_builder_destroy(struct stack_builder *builder);

struct built_stack {
    struct call_stack native;
    struct call_stack woven; /* with the frames of the process's runtime, if it has one */
    struct runtime_hints hints;
};

/* process and thread are NULL when unknown. May add registers to a blocked snapshot. The stacks are
 * valid until the next call. */
struct built_stack stack_builder_build(struct stack_builder *builder,
                                       struct roster_process *process, struct roster_thread *thread,
                                       struct snapshot *snapshot, bool is_sample);
