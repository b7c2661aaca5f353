#include "sampler/inspect/runtime/names.h"

/* A target can make up names without end. */
enum { FRAME_LIMIT = RUNTIME_FRAME_LIMIT / 2, TEXT_LIMIT = 64 << 20 };

void runtime_names_deinit(struct runtime_names *names)
{
    interner_deinit(&names->strings);
    interner_deinit(&names->keys);
    ARRAY_DEINIT(&names->frames);
}

static const char *keep_text(struct runtime_names *names, const char *text)
{
    if (!text)
        return NULL;
    bool added;
    uint32_t id = intern(&names->strings, text, strlen(text), &added);
    names->text_size += added ? strlen(text) : 0;
    return names->strings.entries.items[id].bytes;
}

uint32_t runtime_names_find(struct runtime_names *names, const struct runtime_frame_record *frame)
{
    struct runtime_frame_record kept = *frame;
    if (names->frames.count >= FRAME_LIMIT || names->text_size >= TEXT_LIMIT)
        kept = (struct runtime_frame_record){.language = frame->language,
                                             .function = "[too many names]"};
    kept.function = keep_text(names, kept.function ? kept.function : "[unknown]");
    kept.file = keep_text(names, kept.file);
    const uint64_t key[] = {(uintptr_t)kept.language, (uintptr_t)kept.function,
                            (uintptr_t)kept.file, (uint64_t)kept.line << 32 | kept.declaration_line,
                            (uint64_t)kept.inlined << 1 | kept.library};
    bool added;
    kept.id = intern(&names->keys, key, sizeof key, &added);
    if (added)
        ARRAY_PUSH(&names->frames, (struct named_runtime_frame){kept, false});
    return kept.id;
}

void runtime_names_send(struct runtime_names *names, uint32_t id)
{
    struct named_runtime_frame *frame = &names->frames.items[id];
    if (frame->sent)
        return;
    frame->sent = true;
    names->sink.accept(names->sink.context,
                       &(struct record){RECORD_RUNTIME_FRAME, .runtime_frame = frame->record});
}

void runtime_names_forget_sent(struct runtime_names *names)
{
    ARRAY_FOR_EACH(frame, &names->frames)
        frame->sent = false;
}
