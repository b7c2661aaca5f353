#include "sampler/inspect/runtime/python/weave.h"

#include "base/text.h"
#include "sampler/target/space/code.h"

#define NO_PLACE SIZE_MAX

struct stack_frame weave_frame(const struct weaver *weaver, const struct python_frame *frame)
{
    struct python_code *code = frame->code;
    if (!code->has_frame || code->frame_offset != frame->offset) {
        code->frame = runtime_frame(
            weaver->host,
            &(struct runtime_frame_record){.function = code->name,
                                           .file = code->file,
                                           .line = code_line(weaver->layout, code, frame->offset),
                                           .declaration_line = code->first_line,
                                           .library = code->library_file});
        code->frame_offset = frame->offset;
        code->has_frame = true;
    }
    return code->frame;
}

/* A return address can lie just past its function. */
static uint64_t code_address(const struct call_stack *native, size_t index)
{
    const struct stack_frame *frame = &native->frames[index];
    return frame->address - (index && !(frame->flags & FRAME_INTERRUPTED));
}

static bool evaluates(const struct weaver *weaver, const struct call_stack *native, size_t index)
{
    return python_binary_evaluates_at(weaver->binary, code_address(native, index));
}

bool weave_is_evaluating(const struct weaver *weaver, const struct call_stack *native)
{
    for (size_t i = 0; i < native->frame_count; i++) {
        if (evaluates(weaver, native, i))
            return true;
    }
    return false;
}

/* From 3.12: the native frame in whose part of the stack a shim lies. */
static size_t place_by_shim(const struct weaver *weaver, const struct runtime_sample *sample,
                            size_t from, uint64_t shim)
{
    unsigned sp = machine_info(sample->snapshot->machine)->sp;
    size_t count = sample->native.frame_count;
    for (size_t i = from; sample->registers && i + 1 < count; i++) {
        if (sample->registers[i].value[sp] <= shim && shim < sample->registers[i + 1].value[sp])
            return python_binary_owns(weaver->binary, code_address(&sample->native, i)) ? i
                                                                                        : NO_PLACE;
    }
    return sample->native.end == STACK_WHOLE ? from : count;
}

static size_t next_evaluator(const struct weaver *weaver, const struct call_stack *native,
                             size_t from)
{
    while (from < native->frame_count && !evaluates(weaver, native, from))
        from++;
    return from;
}

/* Before 3.12 each entry has a call of the evaluator. The innermost call may have yet to link its
 * frame, or have unlinked it, so they are paired from the outside. */
static size_t first_paired_evaluator(const struct weaver *weaver, const struct call_stack *native,
                                     const struct python_frames *frames)
{
    size_t entries = 0, calls = 0, first = next_evaluator(weaver, native, 0);
    ARRAY_FOR_EACH(frame, frames)
        entries += frame->kind & CHAIN_ENTRY;
    for (size_t i = first; i < native->frame_count; i++)
        calls += evaluates(weaver, native, i);
    bool is_whole = native->end == STACK_WHOLE;
    if (is_whole && calls < entries)
        return NO_PLACE;
    return is_whole && calls == entries + 1 ? next_evaluator(weaver, native, first + 1) : first;
}

static bool is_scaffolding(const struct weaver *weaver, uint64_t address)
{
    static const char *const prefixes[] = {"libc.so", "libc-", "libpthread", "ld-musl"};
    const struct region *region = space_find_code(weaver->host->space, address, false).present;
    for (size_t i = 0; region && i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(text_base_name(region->mapping.path), prefixes[i]))
            return true;
    }
    return python_binary_owns(weaver->binary, address) ||
           (region && python_file_is_named_so(region->mapping.path));
}

static void add_native(const struct weaver *weaver, const struct call_stack *native, size_t start,
                       size_t end, bool hides_all, struct frame_array *out)
{
    for (size_t i = start; i < end; i++) {
        struct stack_frame frame = native->frames[i];
        if (hides_all || python_binary_owns(weaver->binary, code_address(native, i)))
            frame.flags |= FRAME_HIDDEN;
        ARRAY_PUSH(out, frame);
    }
}

void weave_together(const struct weaver *weaver, const struct runtime_sample *sample,
                    const struct python_frames *frames, struct frame_array *out)
{
    const struct call_stack *native = &sample->native;
    bool has_shims = weaver->layout->minor >= 12;
    size_t done = 0, place = 0;
    if (!has_shims)
        place = first_paired_evaluator(weaver, native, frames);
    for (size_t first = 0, last; first < frames->count; first = last + 1) {
        for (last = first;
             last + 1 < frames->count && !(frames->items[last].kind & (CHAIN_ENTRY | CHAIN_SHIM));)
            last++;
        if (has_shims)
            place = place_by_shim(weaver, sample, done, frames->items[last].address);
        else if (first)
            place = next_evaluator(weaver, native, place + (place < native->frame_count));
        /* The unwinder has skipped frames, so any order would be a guess. */
        if (place == NO_PLACE) {
            out->count = 0;
            weave_apart(weaver, sample, frames, out);
            return;
        }
        add_native(weaver, native, done, place, false, out);
        done = place;
        for (size_t i = first; i <= last; i++) {
            if (frames->items[i].code)
                ARRAY_PUSH(out, weave_frame(weaver, &frames->items[i]));
        }
    }
    /* What only starts the program or the thread says nothing. A program that embeds Python does.
     */
    bool only_starts = true;
    for (size_t i = done; i < native->frame_count && only_starts; i++)
        only_starts = is_scaffolding(weaver, code_address(native, i));
    add_native(weaver, native, done, native->frame_count, only_starts, out);
}

void weave_apart(const struct weaver *weaver, const struct runtime_sample *sample,
                 const struct python_frames *frames, struct frame_array *out)
{
    ARRAY_FOR_EACH(frame, frames) {
        if (frame->code)
            ARRAY_PUSH(out, weave_frame(weaver, frame));
    }
    add_native(weaver, &sample->native, 0, sample->native.frame_count, true, out);
}
