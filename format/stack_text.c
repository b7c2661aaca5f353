#include "format/stack_text.h"

#include "base/number.h"
#include "base/text.h"
#include "format/reader.h"

static const char *const end_names[STACK_END_COUNT] = {
    [STACK_WHOLE] = "whole",
    [STACK_END_UNKNOWN] = "unknown",
    [STACK_END_MAX_FRAMES] = "max-frames",
    [STACK_END_NO_RULES] = "no-rules",
    [STACK_END_NO_MAPPING] = "no-mapping",
    [STACK_END_NO_REGISTER] = "no-register",
    [STACK_END_COPY_CUT] = "copy-cut",
    [STACK_END_UNREADABLE] = "unreadable",
    [STACK_END_CORRUPT] = "corrupt",
    [STACK_END_NOT_STOPPED] = "not-stopped",
    [STACK_END_OTHER_TRACER] = "other-tracer",
    [STACK_END_MISSED] = "missed",
    [STACK_END_IN_KERNEL] = "in-kernel",
    [STACK_END_DENIED] = "denied",
};

const char *stack_end_name(enum stack_end end)
{
    return end_names[end];
}

/* Places count native frames only, so that they mean the same to a reader that knows no others. */
static void write_flagged(const struct call_stack *stack, enum frame_flag flag, const char *key,
                          struct buffer *out)
{
    size_t start = out->length;
    int64_t place = 0;
    for (size_t i = 0; i < stack->frame_count; i++) {
        if (stack->frames[i].flags & flag) {
            buffer_append_string(out, out->length == start ? key : ",");
            buffer_append_decimal(out, place);
        }
        place += !(stack->frames[i].flags & FRAME_RUNTIME);
    }
    if (out->length > start)
        buffer_append_char(out, ';');
}

static void write_runtime_frames(const struct call_stack *stack, struct buffer *out)
{
    size_t start = out->length;
    int64_t place = 0;
    for (size_t i = 0; i < stack->frame_count; i++) {
        if (!(stack->frames[i].flags & FRAME_RUNTIME)) {
            place++;
            continue;
        }
        buffer_append_string(out, out->length == start ? "f=" : ",");
        if (i == 0 || !(stack->frames[i - 1].flags & FRAME_RUNTIME)) {
            buffer_append_decimal(out, place);
            buffer_append_char(out, ':');
        }
        buffer_append_decimal(out, (int64_t)stack->frames[i].address);
    }
    if (out->length > start)
        buffer_append_char(out, ';');
}

void stack_write_shape(const struct call_stack *stack, struct buffer *out)
{
    size_t kernel_count = 0;
    while (kernel_count < stack->frame_count && stack->frames[kernel_count].flags & FRAME_KERNEL)
        kernel_count++;
    if (kernel_count) {
        buffer_append_string(out, "k=");
        buffer_append_decimal(out, (int64_t)kernel_count);
        buffer_append_char(out, ';');
    }
    write_flagged(stack, FRAME_INTERRUPTED, "i=", out);
    write_flagged(stack, FRAME_HIDDEN, "x=", out);
    write_runtime_frames(stack, out);
    if (stack->end > STACK_END_UNKNOWN) {
        buffer_append_string(out, "end=");
        buffer_append_string(out, stack_end_name(stack->end));
        buffer_append_char(out, ';');
    }
}

static void write_mark(const char *mark, char separator, struct buffer *out)
{
    buffer_append_string(out, mark);
    buffer_append_char(out, separator);
}

void stack_write_addresses(const struct call_stack *stack, char separator, struct buffer *out)
{
    size_t start = out->length;
    for (size_t i = 0; i < stack->frame_count; i++) {
        if (stack->frames[i].flags & FRAME_RUNTIME)
            continue;
        if (stack->frames[i].flags & FRAME_AFTER_GAP)
            write_mark("*", separator, out);
        if (stack->frames[i].flags & FRAME_GUESSED)
            write_mark("*+", separator, out);
        buffer_append_hex(out, stack->frames[i].address);
        buffer_append_char(out, separator);
    }
    if (stack->end != STACK_WHOLE)
        buffer_append_char(out, '*');
    else if (out->length > start)
        out->length--;
}

static bool ends_word(char character, char separator)
{
    return character == separator || character == '\t' || !character;
}

static struct error *refuse_word(const char *word, char separator)
{
    int length = 0;
    while (length < 40 && !ends_word(word[length], separator))
        length++;
    return error_create("\"%.*s\" in the stack is not a hex address, * or *+", length, word);
}

static struct error *parse_addresses(const char *at, char separator, struct frame_array *frames,
                                     enum stack_end *end)
{
    uint32_t flags = 0;
    for (frames->count = 0; *at;) {
        const char *word = at;
        uint64_t address;
        if (ends_word(*at, separator)) {
            at++;
            continue;
        }
        if (*at == '*') {
            flags |= at[1] == '+' ? FRAME_GUESSED : FRAME_AFTER_GAP;
            at += at[1] == '+' ? 2 : 1;
        } else if (scan_hex(&at, &address)) {
            if (frames->count == STACK_FRAME_LIMIT)
                return error_create("the stack has more than the limit of %d frames",
                                    STACK_FRAME_LIMIT);
            ARRAY_PUSH(frames, (struct stack_frame){address, flags});
            flags = 0;
        }
        if (!ends_word(*at, separator))
            return refuse_word(word, separator);
    }
    *end = flags ? STACK_END_UNKNOWN : STACK_WHOLE;
    return NULL;
}

static bool mark_kernel_frames(const char *value, struct frame_array *frames)
{
    uint64_t count;
    if (!scan_unsigned(&value, &count) || *value != ';' || count > frames->count)
        return false;
    for (size_t i = 0; i < count; i++)
        frames->items[i].flags |= FRAME_KERNEL;
    return true;
}

static bool mark_frames(const char *value, enum frame_flag flag, struct frame_array *frames)
{
    for (uint64_t index; scan_unsigned(&value, &index) && index < frames->count; value++) {
        frames->items[index].flags |= flag;
        if (*value != ',')
            return *value == ';';
    }
    return false;
}

static bool insert_runtime_frames(const char *value, struct frame_array *frames)
{
    CLEANUP_ARRAY struct frame_array native = *frames;
    *frames = (struct frame_array){0};
    size_t next = 0;
    uint64_t number;
    do {
        if (!scan_unsigned(&value, &number))
            return false;
        if (*value == ':') {
            if (number < next || number > native.count)
                return false;
            while (next < number)
                ARRAY_PUSH(frames, native.items[next++]);
        } else if (number < RUNTIME_FRAME_LIMIT && frames->count < STACK_FRAME_LIMIT) {
            ARRAY_PUSH(frames, (struct stack_frame){number, FRAME_RUNTIME});
        } else {
            return false;
        }
    } while (*value && strchr(":,", *value++));
    while (next < native.count)
        ARRAY_PUSH(frames, native.items[next++]);
    return value[-1] == ';';
}

static enum stack_end parse_end(const char *value)
{
    for (enum stack_end end = STACK_END_UNKNOWN; end < STACK_END_COUNT; end++) {
        if (text_starts_with(value, end_names[end]) && value[strlen(end_names[end])] == ';')
            return end;
    }
    return STACK_END_UNKNOWN;
}

/* Returns the item's value and moves past it, or returns NULL. */
static const char *take_item(const char **cursor, const char *key)
{
    const char *end = text_starts_with(*cursor, key) ? strchr(*cursor, ';') : NULL;
    if (!end)
        return NULL;
    const char *value = *cursor + strlen(key);
    *cursor = end + 1;
    return value;
}

struct error *stack_parse(const char *text, char separator, struct frame_array *storage,
                          struct call_stack *stack)
{
    const char *kernel = take_item(&text, "k=");
    const char *interrupted = take_item(&text, "i=");
    const char *hidden = take_item(&text, "x=");
    const char *runtime = take_item(&text, "f=");
    const char *end = take_item(&text, "end=");
    TRY(parse_addresses(text, separator, storage, &stack->end));
    if (kernel && !mark_kernel_frames(kernel, storage))
        return error_create("k= is not a number of frames of this stack");
    if (interrupted && !mark_frames(interrupted, FRAME_INTERRUPTED, storage))
        return error_create("i= is not a list of frames of this stack");
    if (hidden && !mark_frames(hidden, FRAME_HIDDEN, storage))
        return error_create("x= is not a list of frames of this stack");
    if (runtime && !insert_runtime_frames(runtime, storage))
        return error_create("f= is not a list of places in this stack and ids of frames");
    if (end)
        stack->end = parse_end(end);
    stack->frames = storage->items;
    stack->frame_count = storage->count;
    return NULL;
}
