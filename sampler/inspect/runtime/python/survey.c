#include "sampler/inspect/runtime/python/survey.h"

#include "base/clock.h"

void survey_begin(struct python *python)
{
    if (python->survey)
        return;
    python->survey = mem_zalloc(1, sizeof *python->survey);
    interpreter_begin_look(&python->interpreter, clock_unix());
}

static void destroy_thread(struct surveyed_thread *thread)
{
    ARRAY_DEINIT(&thread->frames);
    ARRAY_DEINIT(&thread->claims);
    free(thread);
}

void survey_forget(struct python *python)
{
    if (!python->survey)
        return;
    HASH_DESTROY_ALL(python->survey->threads, destroy_thread);
    name_index_deinit(&python->survey->names);
    free(TAKE(python->survey));
}

static struct surveyed_thread *survey_thread(struct python *python,
                                             const struct python_thread *thread)
{
    struct python_heap *heap = &python->interpreter.heap;
    struct surveyed_thread *surveyed;
    HASH_FIND_INT(python->survey->threads, &thread->tid, surveyed);
    if (surveyed)
        return surveyed;
    surveyed = mem_zalloc(1, sizeof *surveyed);
    surveyed->tid = thread->tid;
    HASH_ADD_INT(python->survey->threads, tid, surveyed);
    const struct thread_state *state = &thread->state;
    if (state->address &&
        heap_word(heap, state->address, heap->layout->thread_ident) == state->ident)
        interpreter_read_frames(&python->interpreter, state->address, &surveyed->frames);
    return surveyed;
}

const struct python_frames *survey_frames(struct python *python, const struct python_thread *thread)
{
    return &survey_thread(python, thread)->frames;
}

const struct python_frames *survey_main_frames(struct python *python)
{
    return survey_frames(python, python_thread(python, python->host->target->pid));
}

const struct claim_array *survey_claims(struct python *python, const struct python_thread *thread)
{
    struct surveyed_thread *surveyed = survey_thread(python, thread);
    if (!surveyed->has_claims)
        claims_collect(&python->interpreter, &surveyed->frames, &surveyed->claims);
    surveyed->has_claims = true;
    return &surveyed->claims;
}

bool survey_name(struct python *python, const struct python_frames *frames, uint64_t object,
                 struct buffer *out)
{
    return object && name_object(&python->survey->names, &python->interpreter.heap, frames,
                                 survey_main_frames(python), object, out);
}
