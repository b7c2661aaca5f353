/* What the threads of a process are doing, read as it is needed and shared by the waits that are
 * explained together. */
#pragma once

#include "sampler/inspect/runtime/python/claims.h"
#include "sampler/inspect/runtime/python/naming.h"
#include "sampler/inspect/runtime/python/state.h"

struct surveyed_thread {
    pid_t tid;
    struct python_frames frames;
    bool has_claims;
    struct claim_array claims;
    UT_hash_handle hh;
};

struct survey {
    struct surveyed_thread *threads;
    struct name_index names;
};

/* Begins one unless there is one. Its frames last until it is forgotten. */
void survey_begin(struct python *python);
void survey_forget(struct python *python);

const struct python_frames *survey_frames(struct python *python,
                                          const struct python_thread *thread);
const struct python_frames *survey_main_frames(struct python *python);
const struct claim_array *survey_claims(struct python *python, const struct python_thread *thread);
bool survey_name(struct python *python, const struct python_frames *frames, uint64_t object,
                 struct buffer *out);
