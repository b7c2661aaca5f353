/* Puts Python's frames among the native ones. */
#pragma once

#include "sampler/inspect/runtime/python/binary.h"
#include "sampler/inspect/runtime/python/interpreter.h"
#include "sampler/inspect/runtime/runtime_ops.h"

struct weaver {
    const struct runtime_host *host;
    const struct python_binary *binary;
    const struct python_layout *layout;
};

struct stack_frame weave_frame(const struct weaver *weaver, const struct python_frame *frame);
/* Whether the native stack shows Python code being run. */
bool weave_is_evaluating(const struct weaver *weaver, const struct call_stack *native);
/* Frames of the same instant as the sample's native stack. */
void weave_together(const struct weaver *weaver, const struct runtime_sample *sample,
                    const struct python_frames *frames, struct frame_array *out);
/* Frames of another instant. They stand alone, and every native frame is hidden. */
void weave_apart(const struct weaver *weaver, const struct runtime_sample *sample,
                 const struct python_frames *frames, struct frame_array *out);
