#include "report/model/builder_parts.h"

#include "base/text.h"

static struct error *add_runtime(struct builder *builder, const struct runtime_record *runtime,
                                 struct record_place *place)
{
    TRY(tasks_process(builder, runtime->pid, &place->process));
    builder->profile->processes.items[place->process].runtime = (struct runtime_record){
        runtime->pid, builder_string(builder, runtime->language),
        builder_string(builder, runtime->version), builder_string(builder, runtime->problem)};
    return NULL;
}

static struct error *add_frame(struct builder *builder, const struct runtime_frame_record *frame)
{
    if (frame->id >= RUNTIME_FRAME_LIMIT)
        return error_create("a frame's id is past the limit of %d", RUNTIME_FRAME_LIMIT);
    ARRAY_EXTEND_TO(&builder->code.runtime_frames, (size_t)frame->id + 1);
    struct runtime_frame_record *kept = &builder->code.runtime_frames.items[frame->id];
    if (kept->function)
        return error_create("frame %u is defined twice", frame->id);
    *kept = *frame;
    kept->language = builder_string(builder, frame->language);
    kept->function = builder_string(builder, frame->function);
    kept->file = builder_string(builder, frame->file);
    /* An importer's frames have their binary in place of a language. */
    if (recording_is_imported(builder_recording(builder))) {
        uint32_t module =
            catalog_module(&builder->catalog, MODULE_RUNTIME, kept->language, "", 0, 0);
        builder->profile->modules.items[module].kind =
            text_starts_with(kept->language, "[kernel") ? MODULE_KERNEL : MODULE_NAMED;
    }
    return NULL;
}

struct error *runtimes_add(struct builder *builder, const struct record *record,
                           struct record_place *place)
{
    if (record->kind == RECORD_RUNTIME)
        return add_runtime(builder, &record->runtime, place);
    if (record->kind == RECORD_RUNTIME_FRAME)
        return add_frame(builder, &record->runtime_frame);
    return tasks_describe_thread(builder, &record->runtime_thread, place);
}
